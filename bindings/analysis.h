/* What each device did with its time, from one ordered pass over a run file (docs/reference/analyses.md). */
#pragma once
#include "bindings/query.h"

typedef struct gh_usage gh_usage;

enum { GH_WORK_COMPUTE, GH_WORK_COMMUNICATION, GH_WORK_COPY, GH_WORK_MEMSET, GH_WORK_KINDS };

/* Idle time is that within the windows in which the device ran nothing. The rest is of selected work. */
typedef struct gh_device_usage {
    int64_t device;
    int64_t kernel_count, kernel_ns, busy_ns, idle_ns;
    int64_t compute_ns, copy_ns, copy_overlap_ns, communication_ns, communication_overlap_ns;
    int64_t gap_count;
    int64_t edge_idle_ns;    /* before the device's first work and after its last */
    int64_t long_idle_ns;    /* otherwise, in gaps of a millisecond or more */
    int64_t starved_idle_ns; /* otherwise, in gaps whose next work had not been launched when they began */
    int64_t starved_count;
    int64_t prompt_count; /* kernels that were launched on an idle device */
    int64_t queued_count; /* kernels that were launched behind work on their stream */
    /* Medians, to within 1%; 0 if there is nothing to take one of. */
    int64_t median_kernel_ns, launch_latency_ns, queue_ns;
} gh_device_usage;

typedef struct gh_gap {
    int64_t device, start_ns, end_ns;
    int64_t previous_key, next_key; /* of the work on either side; 0 for none */
    bool was_queued;                /* the next work had been launched before the gap began */
} gh_gap;

typedef struct gh_usage_result {
    bool is_ordered; /* if not, the pass stopped early and the rest means nothing */
    int64_t window_ns;
    gh_device_usage all; /* only the medians */
    int32_t device_count, gap_count;
    const gh_device_usage *devices;
    const gh_gap *gaps; /* the longest, in no order */
} gh_usage_result;

/* Runs two queries to their ends, with the columns of sql/usage_windows.sql and sql/usage_work.sql. If
 * `selects_by_time`, work that was launched within the windows counts as selected. The caller owns *out. */
gh_status gh_usage_measure(gh_query *windows, gh_query *work_query, int32_t max_gaps, bool selects_by_time,
                           gh_usage **out);
const gh_usage_result *gh_usage_result_of(const gh_usage *usage);
/* Accepts NULL. */
void gh_usage_destroy(gh_usage *usage);
