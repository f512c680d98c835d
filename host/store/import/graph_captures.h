/* Gives a replayed graph's kernels the ranges and operators of its capture, which may be in another trace. */
#pragma once
#include "store/import/stage_events.h"
#include "store/spans.h"

/* The ranges and operators that were around a launch within its graph capture. Unlike a site, a chain belongs
 * to no run file. 0 is the empty one. */
typedef uint32_t gh_chain;

typedef struct gh_captured_launch {
    gh_chain chain;
    gh_name kernel; /* 0 unless the trace names it */
} gh_captured_launch;

typedef struct gh_graph_capture {
    int64_t process; /* GH_NULL if it is of another trace */
    int64_t end_ns;  /* INT64_MAX while it lasts */
    int64_t site_id; /* around its beginning */
    GH_LIST(gh_captured_launch) launches;
    bool lacks_names;
} gh_graph_capture;

struct gh_graph_captures {
    GH_LIST(gh_graph_capture) all;
    size_t open_count;
    gh_intern_table chains; /* of gh_site */
    gh_intern_table nodes;  /* of process and node */
    GH_LIST(gh_chain) node_chains;
    gh_intern_table replays; /* of what decides a match */
    GH_LIST(gh_chain *) matches;
    bool out_of_memory;
};

/* Makes those so far another trace's, which any process may replay at any time. */
void gh_graph_captures_begin_trace(gh_graph_captures *captures);

/* Tells of every API call, in order of time. Returns whether a graph capture is open in its process. */
bool gh_graph_captures_note_call(gh_graph_captures *captures, const gh_span_writer *writer,
                                 const gh_host_event *call, int64_t process, int64_t site_id);
/* The same for the making of a node. */
void gh_graph_captures_note_node(gh_graph_captures *captures, const gh_span_writer *writer, int64_t process,
                                 int64_t node, int64_t site_id);
/* 0 if the node is unknown. */
gh_chain gh_graph_captures_node(gh_graph_captures *captures, int64_t process, int64_t node);

/* graph_matching.c: the chain of each kernel among a replay's events, in their order; or NULL. It is valid
 * until the captures are destroyed. */
const gh_chain *gh_graph_captures_match(gh_graph_captures *captures, int64_t process, int64_t launch_ns,
                                        const gh_device_event *events, size_t count);

/* The innermost site of a chain, whose parent_id is the rest of the chain; or NULL. */
const gh_site *gh_chain_head(const gh_graph_captures *captures, gh_chain chain);
gh_chain gh_chain_extend(gh_graph_captures *captures, gh_chain outer, gh_site site);
/* The site of a replayed kernel: its chain, below what is around the replay. */
int64_t gh_chain_graft(const gh_graph_captures *captures, gh_span_writer *writer, gh_chain chain,
                       int64_t replay_site_id);

enum { GH_MAX_CHAIN_DEPTH = 256 };

static inline bool gh_is_kernel_launch(const char *call)
{
    return strstr(call, "Launch") && (strstr(call, "Kernel") || strcmp(call, "cudaLaunch") == 0);
}
