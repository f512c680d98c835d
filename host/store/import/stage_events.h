/* Another tool's events on their way to a run file. A reader adds them in any order, and they wait on disk.
 * Unknown numbers are GH_NULL, and unknown names 0. */
#pragma once
#include "base/intern.h"
#include "base/stack.h"
#include "bindings/import.h"
#include "store/import/sorter.h"
#include "store/run_file.h"

/* Far beyond any real time, and small enough for differences to fit. */
#define GH_TIME_LIMIT_NS ((INT64_C(1) << 62) - 1)

typedef enum gh_host_kind {
    GH_HOST_FRAME, /* a call of a Python function; `stack` has that one frame */
    GH_HOST_RANGE,
    GH_HOST_INTERVAL, /* a start/end range */
    GH_HOST_STEP,     /* one that owns the launches that nothing else does */
    GH_HOST_OP,
    GH_HOST_CALL,
    GH_HOST_MARK,
    GH_HOST_OVERHEAD,
    GH_HOST_MEMORY,
    GH_HOST_NODE, /* a graph's node is made; `correlation` is its id */
    GH_HOST_CAPTURE,
} gh_host_kind;

typedef struct gh_host_event {
    int64_t start_ns, end_ns;
    /* A call's, or that of an operator that runs kernels without one. For memory, the GPU's number. */
    int64_t correlation;
    union {
        struct {
            int64_t flops, bytes; /* as the trace gives them; its signature's come first */
            int64_t sequence; /* PyTorch's number of an autograd node, which each thread counts by itself */
        } op;
        gh_name kernel; /* that a call launches, if the trace says */
        struct {
            int64_t address, total_bytes;
            int64_t bytes; /* negative for a release */
        } memory;
    };
    uint32_t thread; /* from gh_staged_events_thread */
    gh_name name, source;
    uint32_t signature; /* from gh_staged_events_signature, or 0 */
    gh_stack_id stack;
    uint16_t forward_thread; /* a backward operator: PyTorch's own number of its forward's thread; or 0 */
    uint8_t kind;
    bool is_gpu : 1;     /* memory */
    bool is_of_nvtx : 1; /* an operator of emit_nvtx, which has no forward_thread even if it is a backward one
                          */
    bool is_end_lost : 1; /* it ended, but nothing says when */
    bool is_foreign : 1;  /* of a category that is not PyTorch's */
} gh_host_event;

/* A kernel or a transfer. It belongs to the call of the same process and correlation. */
typedef struct gh_device_event {
    int64_t start_ns, end_ns, process, correlation;
    int64_t device, stream, graph_node, bytes, flops, registers, shared_bytes;
    int64_t index; /* in the trace; filled in when the event is added */
    gh_name name, grid, block, details;
    gh_name merged;      /* as in gh_thread_id */
    gh_name range_names; /* as gh_site_find_chain takes them */
    bool is_kernel;
    bool is_process_a_guess; /* another's call will do, if that process has none */
} gh_device_event;

typedef struct gh_thread_id {
    int64_t process, thread;
    int64_t merged; /* the label of its trace, as a gh_name, if several were merged */
} gh_thread_id;

struct gh_staged_events {
    gh_sorter *host, *device;
    gh_intern_table threads;     /* of gh_thread_id */
    GH_LIST(bool) has_own_range; /* by thread, less 1; as in store/waits.h */
    gh_intern_table signature_keys;
    GH_LIST(gh_signature) signatures;
    int64_t device_count;
    int64_t origin_ns; /* taken off every time */
    bool has_memory, has_gpu_memory;
    bool keeps_foreign;
    gh_name gpu_kind; /* for the names of GPUs' memory */
    char folder[];
};

gh_status gh_staged_events_thread(gh_staged_events *events, gh_thread_id id, uint32_t *thread);
/* The number of a span's name, shapes and details, from 1; 0 when host memory runs out. */
uint32_t gh_staged_events_signature(gh_staged_events *events, gh_name name, gh_name shapes, gh_name details);
gh_status gh_staged_events_add_host(gh_staged_events *events, const gh_host_event *event);
gh_status gh_staged_events_add_device(gh_staged_events *events, gh_device_event *event);
