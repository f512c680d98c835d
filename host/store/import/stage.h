/* What the parts of an import share. stage.c fills a stage's tables, stage_tables.c turns their rows into
 * events, and stage_write.c has the rest write the run file. */
#pragma once
#include "store/import/stage_events.h"
#include "store/spans.h"

#include <sqlite3.h>

/* GH_OK if `result`, from a call on `db`, is no error. */
gh_status gh_stage_check(sqlite3 *db, int result);

/* stage_tables.c */
gh_status gh_stage_each_row(sqlite3 *db, const char *sql,
                            gh_status (*visit)(void *context, sqlite3_stmt *row), void *context);
gh_status gh_stage_load_tables(sqlite3 *db, gh_staged_events *events);

/* A call that may have launched work, and what was around it. */
typedef struct gh_launcher {
    int64_t correlation, process, call_id, start_ns;
    gh_owner owner;
    gh_name name;
} gh_launcher;

/* The kernel launches of one graph capture. */
typedef struct gh_graph_capture {
    int64_t process, end_ns; /* end_ns is GH_NULL while it lasts */
    int64_t site_id;         /* around its beginning */
    GH_LIST(int64_t) launch_sites;
} gh_graph_capture;

typedef struct gh_importer {
    gh_staged_events *events;
    gh_span_writer writer;
    gh_sorter *launchers; /* by correlation and start */
    GH_LIST(gh_graph_capture) graphs;
    GH_LIST(gh_host_event) captures;
    int64_t first_ns, last_ns; /* first_ns > last_ns until there is an event */
    int64_t untimed, peak_bytes;
} gh_importer;

/* stage_write.c: makes the trace at least this long. */
void gh_importer_extend(gh_importer *in, int64_t start_ns, int64_t end_ns);

/* stage_host.c, and then stage_device.c */
gh_status gh_importer_write_host(gh_importer *in);
gh_status gh_importer_write_device(gh_importer *in);

/* stage_graphs.c: tells of every call, in order of time. */
void gh_importer_note_call(gh_importer *in, const gh_launcher *call);
/* The one graph capture that a call can have replayed, given how many kernels it ran; or NULL. */
const gh_graph_capture *gh_importer_replayed(const gh_importer *in, const gh_launcher *call,
                                             size_t kernel_count);
/* The site of a replay's kernel: what was around it within the graph capture, below what is around the
 * replay. */
int64_t gh_importer_graft(gh_importer *in, const gh_graph_capture *graph, size_t kernel,
                          int64_t replay_site_id);

/* stage_memory.c: allocations that have not been released. All zero is none. */
typedef struct gh_live_memory {
    struct gh_live_block **buckets;
    size_t bucket_count, count;
    GH_LIST(int64_t) device_bytes;
    gh_intern_table devices;
    int64_t last_id, live_bytes;
} gh_live_memory;

/* Takes events in order of time. True if it counts towards live_bytes, as the CPU's do not beside a GPU's. */
bool gh_live_memory_add(gh_live_memory *memory, gh_importer *in, const gh_host_event *event, gh_owner owner);
void gh_live_memory_clear(gh_live_memory *memory);
