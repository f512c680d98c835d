/* Joins a GPU's late activities to the calls that caused them, writes their rows, and counts what never
 * came. Part of the timeline, which tells it who made each call. */
#pragma once
#include "base/event.h"
#include "store/spans.h"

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

/* Set `writer`, `process` and `origin_ns`, and leave the rest zero. */
typedef struct gh_launches {
    gh_span_writer *writer;
    int32_t process;
    int64_t origin_ns;

    gh_launch_counts counts;
    gh_launch_call *calls, *overdue;
    gh_launch_node *nodes;
    int64_t call_count, node_count, unfinished_count;
    struct {
        int64_t id, line_count; /* the id is 0 unless the last activity but for lines made a kernel's row */
    } last_kernel;
} gh_launches;

/* Takes API_CALL, LAUNCHED, COST and GRAPH_NODE. False when host memory runs out. */
bool gh_launches_add_event(gh_launches *launches, gh_launch_trail *trail, gh_owner owner,
                           const gh_event *event);
/* Leaves out what has no known call and started before the capture. */
void gh_launches_add_activity(gh_launches *launches, const gh_activity *activity, int64_t capture_start_ns);

void gh_launches_clear(gh_launches *launches);
