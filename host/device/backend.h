/* The device interface: one table of functions for each kind of device.
 *
 * It is asynchronous. A copy, a launch or an event record is only queued on a stream, in order; the host
 * may not touch device memory, nor a copy's host memory, until it has synchronised. */
#pragma once
#include "device/launch.h"

#include <stddef.h>

typedef struct gh_backend_state gh_backend_state;
typedef struct gh_backend_stream gh_backend_stream;
typedef struct gh_backend_event gh_backend_event;

/* Every allocation is aligned to this; cuBLASLt asks for no less. */
enum { GH_ALIGNMENT_BYTES = 256 };

/* The error slot: the first index that a kernel found out of range, and skipped. */
typedef struct gh_fault {
    bool occurred;
    int64_t index, limit;
    gh_origin origin;
} gh_fault;

/* Working memory for one launch, from the stream's pool and released when `launch` returns; stream order
 * makes that safe. Returns NULL, with the message set, when there is none. */
typedef struct gh_scratch {
    void *(*take)(struct gh_scratch *self, int64_t size_bytes);
} gh_scratch;

typedef struct gh_backend {
    const char *kind;
    /* Kernels finish inside `launch`, in host memory: the dispatcher times them and checks the error slot
     * at once. Otherwise their times come from the device's own collector. */
    bool runs_on_host;

    /* Fills in the model, details, threads and capacity. */
    gh_status (*open)(int32_t index, int32_t threads, gh_device_info *info, gh_backend_state **out);
    void (*close)(gh_backend_state *state);

    /* Only the caching allocator calls these, and it synchronises before it frees. */
    gh_status (*allocate)(gh_backend_state *state, int64_t size_bytes, void **out);
    void (*deallocate)(gh_backend_state *state, void *memory, int64_t size_bytes);

    gh_status (*upload)(gh_backend_state *state, gh_backend_stream *stream, void *device_memory,
                        const void *host_memory, size_t size_bytes);
    gh_status (*download)(gh_backend_state *state, gh_backend_stream *stream, void *host_memory,
                          const void *device_memory, size_t size_bytes);
    gh_status (*launch)(gh_backend_state *state, gh_backend_stream *stream, const gh_launch *launch,
                        gh_scratch *scratch);

    gh_status (*stream_create)(gh_backend_state *state, gh_backend_stream **out);
    void (*stream_destroy)(gh_backend_state *state, gh_backend_stream *stream);
    /* Waits for the stream, then moves the error slot into *fault. */
    gh_status (*stream_synchronize)(gh_backend_state *state, gh_backend_stream *stream, gh_fault *fault);

    gh_status (*event_create)(gh_backend_state *state, gh_backend_event **out);
    /* Accepts NULL. */
    void (*event_destroy)(gh_backend_state *state, gh_backend_event *event);
    gh_status (*event_record)(gh_backend_state *state, gh_backend_event *event, gh_backend_stream *stream);
    /* Both events must have happened. */
    gh_status (*event_elapsed)(gh_backend_state *state, gh_backend_event *start, gh_backend_event *end,
                               int64_t *elapsed_ns);
} gh_backend;

/* The back end of that kind in this build, or NULL. */
const gh_backend *gh_backend_find(const char *kind);
