/* What the recorder produces and a sink consumes. */
#pragma once
#include "bindings/base.h"

#include <stddef.h>

typedef enum gh_event_kind {
    GH_EVENT_CAPTURE_BEGIN,
    GH_EVENT_CAPTURE_END,
    GH_EVENT_RANGE_PUSH,
    GH_EVENT_RANGE_POP,
    GH_EVENT_RANGE_START,
    GH_EVENT_RANGE_END,
    GH_EVENT_MARK,
    GH_EVENT_OP_BEGIN,
    GH_EVENT_OP_END,
    GH_EVENT_KERNEL, /* ran on the recording thread, from time_ns to kernel.end_ns */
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

typedef struct gh_event {
    int64_t time_ns; /* gh_clock_ns() */
    gh_event_kind kind;
    gh_name name; /* for memory events, the device */
    union {
        int64_t range_id; /* RANGE_START and RANGE_END */
        struct {
            int64_t id, forward_id;
            gh_name shapes, source;
        } op;
        gh_cost op_cost;
        struct {
            int64_t end_ns;
            gh_cost cost;
            int32_t device, stream;
        } kernel;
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

/* Where events go. Calls never overlap. A thread's events arrive in order, and those of a capture arrive
 * between its CAPTURE_BEGIN and CAPTURE_END; a straggler from another thread may come after. */
typedef struct gh_sink {
    void *context;
    gh_status (*write)(void *context, int32_t thread, const gh_event *events, size_t count);
    /* Makes everything written durable, with spans still open counted up to now_ns. */
    gh_status (*commit)(void *context, int64_t now_ns);
} gh_sink;
