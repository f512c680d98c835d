/* The device interface: one table of functions for each kind of device.
 *
 * It is asynchronous. A copy, a launch or an event record is only queued on a stream, in order; the host
 * may not touch device memory, nor a download's target, until it has synchronised. */
#pragma once
#include "bindings/kernel.h"
#include "device/launch.h"
#include "device/ptx/ptx.h"

#include <stddef.h>

typedef struct gh_backend_state gh_backend_state;
typedef struct gh_backend_stream gh_backend_stream;
typedef struct gh_backend_event gh_backend_event;
typedef struct gh_backend_graph gh_backend_graph;
typedef struct gh_backend_function gh_backend_function;
typedef struct gh_backend_node gh_backend_node;

/* Every allocation is aligned to this; cuBLASLt asks for no less. */
enum { GH_ALIGNMENT_BYTES = 256 };

/* Working memory for one launch, from the stream's pool and released when `launch` returns; stream order
 * makes that safe. */
typedef struct gh_scratch {
    /* Returns NULL, with the message set, when there is none. */
    void *(*take)(struct gh_scratch *self, int64_t size_bytes);
    /* The same, for memory whose size a library chooses. It does not count as allocated, so that a peak
     * depends on the shapes alone, and not on the library's version. */
    void *(*take_for_library)(struct gh_scratch *self, int64_t size_bytes);
    /* Releases early what was taken last. */
    void (*give_back)(struct gh_scratch *self);
    /* Returns what the allocator has cached to the system, if it may wait for the device. */
    void (*make_room)(struct gh_scratch *self);
    /* What follows is not the launch's own work, and is shown under this name until a call with NULL. */
    void (*set_aside)(const char *name);
} gh_scratch;

/* A launch of a user's kernel. */
typedef struct gh_function_launch {
    gh_backend_function *function;
    gh_launch_shape shape;
    void **arguments; /* the address of each */
    int32_t argument_count;
    const void *arguments_end;

    /* The rest is for a device that checks kernels. */
    gh_ptx_reach reach;
    bool is_counted;
    int64_t sample_blocks;
} gh_function_launch;

typedef struct gh_backend {
    const char *kind;
    /* Kernels finish inside `launch`, in host memory: the dispatcher times them and checks the error slot
     * at once. Otherwise their times come from the device's own collector. */
    bool runs_on_host;
    /* It computes nothing and holds no values, so it has no `download`, and its kernels have no times. */
    bool is_dry;
    /* A dry device that stands for a GPU, whose graphs take their scratch memory when they are captured. */
    bool is_dry_gpu;

    /* Fills in the model, details, threads and capacity. It may keep `info`, to update the notes in it. */
    gh_status (*open)(int32_t index, int32_t threads, gh_device_info *info, gh_backend_state **out);
    void (*close)(gh_backend_state *state);

    /* Only the caching allocator calls these, and it synchronises before it frees. */
    gh_status (*allocate)(gh_backend_state *state, int64_t size_bytes, void **out);
    void (*deallocate)(gh_backend_state *state, void *memory, int64_t size_bytes);

    /* The host memory is free for other use when this returns. */
    gh_status (*upload)(gh_backend_state *state, gh_backend_stream *stream, void *device_memory,
                        const void *host_memory, size_t size_bytes);
    /* The next call after it is stream_synchronize, for the same stream. */
    gh_status (*download)(gh_backend_state *state, gh_backend_stream *stream, void *host_memory,
                          const void *device_memory, size_t size_bytes);
    gh_status (*launch)(gh_backend_state *state, gh_backend_stream *stream, const gh_launch *launch,
                        gh_scratch *scratch);

    /* Users' kernels. In a graph's capture, a launch also gives the node that it became. */
    gh_status (*function_load)(gh_backend_state *state, const gh_function_spec *spec,
                               gh_backend_function **out);
    void (*function_unload)(gh_backend_state *state, gh_backend_function *function);
    gh_status (*function_launch)(gh_backend_state *state, gh_backend_stream *stream,
                                 const gh_function_launch *launch, gh_backend_node **node);
    /* Where a variable of the function's module lies in device memory. *memory is NULL if there is none. */
    gh_status (*function_variable)(gh_backend_state *state, gh_backend_function *function, const char *symbol,
                                   void **memory, size_t *size_bytes);
    /* Optional. Whether the device runs PTX on the host, and so needs to know what a launch may reach. */
    bool (*checks_kernels)(void);
    /* Optional. As gh_function_counts. */
    const gh_line_counts *(*function_counts)(const gh_backend_function *function, int32_t *count);

    gh_status (*stream_create)(gh_backend_state *state, gh_backend_stream **out);
    void (*stream_destroy)(gh_backend_state *state, gh_backend_stream *stream);
    /* Waits for the stream, or with NULL for all the device's work, then moves the error slot into *fault. */
    gh_status (*stream_synchronize)(gh_backend_state *state, gh_backend_stream *stream, gh_fault *fault);
    /* Holds the stream's later work back until the event, as last recorded, has happened. */
    gh_status (*stream_wait)(gh_backend_state *state, gh_backend_stream *stream, gh_backend_event *event);

    gh_status (*event_create)(gh_backend_state *state, gh_backend_event **out);
    /* Accepts NULL. */
    void (*event_destroy)(gh_backend_state *state, gh_backend_event *event);
    gh_status (*event_record)(gh_backend_state *state, gh_backend_event *event, gh_backend_stream *stream);
    gh_status (*event_query)(gh_backend_state *state, gh_backend_event *event, bool *has_happened);
    gh_status (*event_synchronize)(gh_backend_state *state, gh_backend_event *event);
    /* Both events must have happened. */
    gh_status (*event_elapsed)(gh_backend_state *state, gh_backend_event *start, gh_backend_event *end,
                               int64_t *elapsed_ns);

    /* The rest is for devices that do not run on the host. */

    /* Around a capture of the recorder, with the device idle. If its work cannot be timed, the device says
     * why in its info. */
    void (*trace_begin)(gh_backend_state *state);
    void (*trace_end)(gh_backend_state *state);

    /* Until graph_end, launches on the stream become nodes and nothing may wait. With `numbers_nodes`,
     * the records of replays name the nodes by their order. */
    gh_status (*graph_begin)(gh_backend_state *state, gh_backend_stream *stream, bool numbers_nodes);
    /* How many nodes have been numbered since graph_begin. */
    int32_t (*graph_node_count)(gh_backend_state *state);
    /* Always ends the capture. With a NULL `out`, it discards what was captured. Even after a failure,
     * a graph in *out must be destroyed. */
    gh_status (*graph_end)(gh_backend_state *state, gh_backend_stream *stream, gh_backend_graph **out);
    gh_status (*graph_launch)(gh_backend_state *state, gh_backend_stream *stream, gh_backend_graph *graph);
    /* Launches of the graph that are already queued stay as they were. */
    gh_status (*graph_update)(gh_backend_state *state, gh_backend_graph *graph, gh_backend_node *node,
                              const gh_function_launch *launch);
    void (*graph_destroy)(gh_backend_state *state, gh_backend_graph *graph);
} gh_backend;

/* The back end of that kind in this build, or NULL. */
const gh_backend *gh_backend_find(const char *kind);
