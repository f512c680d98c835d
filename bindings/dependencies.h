/* What waited for what in a trace, its critical path, and its replay with other durations
 * (docs/reference/predictions.md). Add each run file, join their collectives, finish, and then ask. */
#pragma once
#include "bindings/query.h"

typedef struct gh_dependencies gh_dependencies;

/* What a stretch of time was spent on. */
enum {
    GH_TIME_KERNEL,
    GH_TIME_TRANSFER,
    GH_TIME_PAGEABLE_COPY,
    GH_TIME_HOST_COLLECTIVE, /* of gloo or MPI */
    GH_TIME_HOST,            /* the host's own code. Without spans, its site is that of the next call */
    GH_TIME_LONG_HOST,       /* without spans, a millisecond or more of that, or of a call */
    GH_TIME_CALL,
    GH_TIME_LAUNCH,    /* a call that queues work */
    GH_TIME_WAIT,      /* from the end of work to the end of the call that waited for it */
    GH_TIME_LAST_WAIT, /* the same, if the process launches nothing after it */
    GH_TIME_FULL_QUEUE,
    GH_TIME_WAKE,        /* from a thread to a collective on the host, and back */
    GH_TIME_LATENCY,     /* from a launch to its work */
    GH_TIME_STREAM_GAP,  /* from work to the work that waited for it */
    GH_TIME_UNEXPLAINED, /* either of those two, if it is so long that untraced work must have been in the way
                          */
    GH_TIME_OUTSIDE,     /* before the first event of a thread or a stream, and after the last of all. Without
                            spans, also before the first work and after the last */
};

/* All the time of one use, site and name. Ids are the run file's, and 0 for none. */
typedef struct gh_time_label {
    int32_t use, file; /* files count from 1 */
    int64_t process, site_id, name_id;
    int64_t count, total_ns; /* for a wait, the time for which it held the host up */
} gh_time_label;

/* A wait for work on another stream, or of the host. Keys are those of work_details; a call's is its id. */
typedef struct gh_wait {
    int64_t call_id, waiter_key; /* each 0 for none */
    int64_t awaited_key;
    int64_t held_ns;
    int32_t call_label, waiter_label, awaited_label; /* -1 for none */
    bool is_known;                                   /* otherwise it is inferred */
} gh_wait;

typedef struct gh_path_piece {
    int64_t start_ns, end_ns;
    int32_t label;
} gh_path_piece;

/* Queries with the columns of lua/gpuhost/report/dependencies/NAME.sql. Those from `ops` on may be NULL. */
typedef struct gh_dependency_source {
    gh_query *names, *calls, *syncs, *work, *ops, *ranges, *host_collectives, *computing_sites;
    int64_t start_ns, end_ns; /* of the file's captures */
    int64_t offset_ns;        /* added to all its times */
} gh_dependency_source;

gh_status gh_dependencies_create(gh_dependencies **out);
/* Accepts NULL. */
void gh_dependencies_destroy(gh_dependencies *graph);

gh_status gh_dependencies_add(gh_dependencies *graph, const gh_dependency_source *source);
/* Makes calls one collective, which begins to move data when the last has started. `members` has a file for
 * each, and a kernel's id or the negative key of a collective on the host. */
gh_status gh_dependencies_join(gh_dependencies *graph, const int64_t *members, int32_t count);

typedef struct gh_dependency_summary {
    int64_t start_ns, end_ns;
    int32_t label_count, wait_count;
    const gh_time_label *labels; /* they last as long as the graph */
    const gh_wait *waits;
} gh_dependency_summary;

gh_status gh_dependencies_finish(gh_dependencies *graph, gh_dependency_summary *summary);

/* The critical path within windows, given as starts and ends in order. If `follows_work`, each window has a
 * path of its own, which goes on until the work launched in it has ended. The pieces last until the next
 * call. */
gh_status gh_dependencies_path(gh_dependencies *graph, const int64_t *windows, int32_t window_count,
                               bool follows_work, const gh_path_piece **pieces, int32_t *count);

/* Neighbouring kernels whose labels are of one group form a chain, which fused takes as long as its longest.
 * The launches of the others go too, with the host's time before each. */
typedef struct gh_fusion_sums {
    int64_t chain_count, kernel_count, kernel_ns, saved_ns;
} gh_fusion_sums;

/* `groups` has a number for each label, or 0 for none. `sums` is indexed by those numbers. */
void gh_dependencies_chains(const gh_dependencies *graph, const int32_t *groups, gh_fusion_sums *sums);

/* The length of the trace if each label's times were multiplied by its scale, and the chains of `groups`,
 * which may be NULL, were fused. A negative scale removes a wait. */
gh_status gh_dependencies_replay(const gh_dependencies *graph, const double *scales, const int32_t *groups,
                                 double *length_ns);
