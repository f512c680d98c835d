/* What the recorder produces and a sink consumes. */
#pragma once
#include "base/stack.h"
#include "bindings/base.h"

#include <stddef.h>
#include <string.h>

typedef enum gh_event_kind {
    GH_EVENT_CAPTURE_BEGIN,
    GH_EVENT_CAPTURE_END,
    GH_EVENT_RANGE_PUSH,
    GH_EVENT_RANGE_POP,
    GH_EVENT_RANGE_POP_BELOW, /* ends a range under others, which are of other NVTX domains and stay open */
    GH_EVENT_RANGE_START,
    GH_EVENT_RANGE_END,
    GH_EVENT_MARK,
    GH_EVENT_OP_BEGIN,
    GH_EVENT_OP_END,
    GH_EVENT_TORCH_OP,      /* an operator of a recorded PyTorch program begins; a pop ends it */
    GH_EVENT_KERNEL,        /* ran on the recording thread, from time_ns to kernel.end_ns */
    GH_EVENT_API_CALL,      /* a call into a GPU's API begins; its activities come later */
    GH_EVENT_LAUNCHED,      /* that call has queued work, for which activities are now awaited */
    GH_EVENT_COST,          /* of the work queued since the last COST, or since the operator began */
    GH_EVENT_GRAPH_NODE,    /* the next node of the graph that the thread is about to launch */
    GH_EVENT_LINE_ACCESSES, /* of the LINE that follows */
    GH_EVENT_LINE,          /* what the thread's last KERNEL did on one line of the file `name` */
    GH_EVENT_ALLOCATE,
    GH_EVENT_FREE,
    GH_EVENT_LIVE, /* an allocation older than the capture that is about to begin */
    GH_EVENT_METRIC,
} gh_event_kind;

/* Stands for a cost that nobody knows. */
enum { GH_UNKNOWN = -1 };

typedef struct gh_cost {
    int64_t flops, bytes;
} gh_cost;

typedef struct gh_access_counts {
    int64_t sectors, ideal_sectors, wavefronts, ideal_wavefronts;
} gh_access_counts;

typedef struct gh_event {
    int64_t time_ns; /* gh_clock_ns() */
    gh_event_kind kind : 32 - GH_STACK_ID_BITS;
    /* OP_BEGIN, KERNEL, API_CALL, LAUNCHED and GRAPH_NODE. With 0, it is that of the operator around. */
    gh_stack_id stack : GH_STACK_ID_BITS;
    gh_name name; /* for memory events, the device; for OP_END, the type of its products, if it has any */
    union {
        int64_t range_id; /* RANGE_START and RANGE_END */
        int64_t above;    /* RANGE_POP_BELOW: how many stay open */
        struct {
            int64_t id, forward_id;
            gh_name shapes, source;
        } op;
        struct {
            int64_t sequence; /* as in base/torch_names.h */
            gh_name shapes;
        } torch_op;
        gh_cost cost; /* OP_END, COST and GRAPH_NODE */
        struct {
            int64_t end_ns; /* 0 in a dry run, whose kernels have no times */
            gh_cost cost;
            int32_t stream;
            int32_t graph_node; /* counted from 1; 0 outside graphs */
        } kernel;
        gh_access_counts accesses; /* LINE_ACCESSES */
        struct {
            int64_t number, instructions, divergent_branches;
        } line;
        struct {
            uint32_t correlation;
            int32_t activities; /* LAUNCHED: how many */
            bool is_kernel;     /* LAUNCHED: rather than a copy or a graph */
            bool is_graph;      /* API_CALL: it launches the nodes just listed */
        } call;
        struct {
            int64_t id, address, size_bytes;
            int64_t live_bytes; /* the device's total after this event */
        } memory;
        struct {
            double value;
            int64_t step;
        } metric;
        struct {
            int64_t dropped;  /* events lost during the capture */
            int64_t stall_ns; /* time that recording threads spent on full buffers */
        } capture_end;
    };
} gh_event;

typedef enum gh_activity_kind {
    GH_ACTIVITY_KERNEL,
    GH_ACTIVITY_TRANSFER, /* a copy or a memset */
    GH_ACTIVITY_API_CALL,
    GH_ACTIVITY_OVERHEAD,
    GH_ACTIVITY_DROPPED,    /* `amount` records were thrown away at their source */
    GH_ACTIVITY_CLOCK_STEP, /* the source's clock jumped by `amount` nanoseconds */
    GH_ACTIVITY_UNFINISHED, /* a kernel or a transfer that was still to run when its program exited */
    GH_ACTIVITY_FAILURE,    /* the source has stopped for good, and `name` says why */
    GH_ACTIVITY_LINE,       /* what the KERNEL just before did on one line of the file `name` */
} gh_activity_kind;

#define GH_RANGE_SEPARATOR "\x1f"

/* The name of a module's range is this mark, the module's class, the mark again, and the label that is shown.
 */
#define GH_MODULE_MARK '\x1d'

/* The label within a module's name; any other name whole. */
static inline const char *gh_module_label(const char *name)
{
    const char *mark = name[0] == GH_MODULE_MARK ? strchr(name + 1, GH_MODULE_MARK) : NULL;
    return mark ? mark + 1 : name;
}

/* What a GPU's collector reports: late, in any order, and tied to its API_CALL by the correlation id. */
typedef struct gh_activity {
    gh_activity_kind kind;
    gh_name name;
    union {
        struct {
            int64_t start_ns, end_ns; /* on the clock of events */
            int64_t amount;           /* a transfer's bytes, or a kernel's shared memory */
            int64_t graph_node;       /* the driver's id; 0 outside graphs */
            int32_t thread, device, stream;
            int32_t grid[3], block[3], registers;
            int32_t node_order; /* among the GRAPH_NODE events of its launch, or GH_UNKNOWN */
        };
        struct {
            int32_t number;
            gh_name text; /* 0 if the run's sources have it */
            int64_t instructions, divergent_branches;
            gh_access_counts accesses;
        } line;
    };
    uint32_t correlation;
    /* For a graph whose nodes were not listed: the ranges pushed during its capture that were open around the
     * node, outermost first, each followed by GH_RANGE_SEPARATOR. Operators among them have GH_OPERATOR_MARK.
     */
    gh_name node_ranges;
    bool is_timed;
    bool is_pageable; /* a copy from or to host memory that is not pinned */
} gh_activity;

/* Where events go. Calls never overlap. A thread's events arrive in order, and those of a capture arrive
 * between its CAPTURE_BEGIN and CAPTURE_END; a straggler from another thread may come after. */
typedef struct gh_sink {
    void *context;
    gh_status (*write)(void *context, int32_t thread, const gh_event *events, size_t count);
    /* Each activity comes after the API_CALL that caused it, and before the CAPTURE_END. */
    gh_status (*write_activities)(void *context, const gh_activity *activities, size_t count);
    /* Makes everything written durable, with spans still open counted up to now_ns. */
    gh_status (*commit)(void *context, int64_t now_ns);
} gh_sink;
