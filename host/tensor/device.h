/* An open device: a back end, its stream and the memory cached for it. */
#pragma once
#include "device/backend.h"
#include "tensor/free_tree.h"

typedef struct gh_stream {
    gh_backend_stream *handle;
    /* A freed block may be reused at once only by work that is queued after it, so pools are per stream.
     * Small blocks have their own, lest one long-lived scalar split a large segment. */
    gh_block *small_pool, *large_pool;
} gh_stream;

struct gh_device {
    const gh_backend *backend;
    gh_backend_state *state;
    int64_t references;
    gh_device_info info;
    gh_name name;
    gh_stream default_stream;
    gh_stream *stream; /* where work goes */
    gh_fault fault;    /* met while waiting for another reason, and not yet reported */

    gh_segment *segments;
    gh_memory_stats memory;
    int64_t most_allocated_bytes; /* a peak that is never reset */
};

/* gh_device_open, for any back end. */
gh_status gh_device_create(const gh_backend *backend, int32_t index, int32_t threads, gh_device **out);
gh_device *gh_device_retain(gh_device *device);

/* Waits for all queued work, and keeps a bad index for gh_device_synchronize to report. */
gh_status gh_device_wait(gh_device *device);
