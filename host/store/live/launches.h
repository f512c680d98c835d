/* Joins a GPU's late activities to the calls that caused them, writes their rows, and counts what never
 * came. Part of the timeline, which tells it who made each call. */
#pragma once
#include "base/event.h"
#include "store/run_file.h"

/* The innermost operator, range and site around something, and its stack; GH_NULL for none. */
typedef struct gh_owner {
    int64_t op_id, range_id, site_id, stack_id;
} gh_owner;

/* What one thread has launched lately. All zero is a thread that has launched nothing. */
typedef struct gh_launch_trail {
    uint32_t last_kernel;           /* its correlation id */
    int32_t kernel_count;           /* since the last COST */
    int64_t first_node, node_count; /* listed for the next graph launch */
} gh_launch_trail;

/* Of one capture. */
typedef struct gh_launch_counts {
    int64_t launched; /* kernels, copies and memsets that were queued */
    int64_t recorded; /* those of them whose activity came */
    int64_t untimed;  /* activities that came without times, and are in no table */
    int64_t dropped, clock_step_ns;
} gh_launch_counts;

typedef struct gh_launch_call gh_launch_call;
typedef struct gh_launch_node gh_launch_node;

/* Fill in the first five, and leave the rest zero. */
typedef struct gh_launches {
    gh_run_file *file;
    int32_t process;
    int64_t origin_ns;
    struct gh_timeline *timeline;
    int64_t (*site_below)(struct gh_timeline *timeline, int64_t site_id, gh_name node_ranges);

    gh_launch_counts counts;
    gh_launch_call *calls, *overdue;
    gh_launch_node *nodes;
    int64_t call_count, node_count;
} gh_launches;

/* Takes API_CALL, LAUNCHED, COST and GRAPH_NODE. False when host memory runs out. */
bool gh_launches_add_event(gh_launches *launches, gh_launch_trail *trail, gh_owner owner,
                           const gh_event *event);
/* Leaves out what has no known call and started before the capture. */
void gh_launches_add_activity(gh_launches *launches, const gh_activity *activity, int64_t capture_start_ns);

void gh_launches_clear(gh_launches *launches);
