/* An open device: a back end, its streams and the memory cached for them. */
#pragma once
#include "base/event.h"
#include "base/list.h"
#include "bindings/graph.h"
#include "bindings/stream.h"
#include "device/backend.h"
#include "tensor/free_tree.h"

enum { GH_MAX_STREAMS = 64 };

/* Free blocks. One may be reused at once only by work that is queued after its release, so each stream has a
 * pool; a graph has one that nothing else draws on. Small blocks are kept apart, lest one long-lived scalar
 * split a large segment. */
typedef struct gh_pool {
    gh_block *small_blocks, *large_blocks;
    gh_stream *stream; /* NULL: a graph's */
    int64_t reserved_bytes;
    bool is_abandoned; /* its graph is gone, and it goes with its last segment */
} gh_pool;

/* A released stream waits, with its pool, to be handed out again. */
struct gh_stream {
    gh_device *device;
    gh_backend_stream *handle;
    int32_t number; /* 0 is the default stream */
    bool is_owned;
    gh_pool pool;
    gh_backend_event *fence; /* the allocator's, made at first need */
};

struct gh_device {
    const gh_backend *backend;
    gh_backend_state *state;
    int64_t references;
    gh_device_info info;
    gh_device_modes modes;
    gh_name name;
    gh_fault fault; /* met while waiting for another reason, and not yet reported */
    bool is_traced;
    bool poisons_memory; /* GPUHOST_POISON_MEMORY */
    gh_tally *tally;
    bool has_lent_memory;
    gh_function *functions; /* users' kernels */

    gh_stream streams[GH_MAX_STREAMS];
    int32_t stream_count;
    gh_stream *stream;   /* where work goes */
    gh_graph *capturing; /* where it goes instead */
    gh_pool *pool;       /* where memory comes from: the stream's or the graph's */

    /* What finalizers left for a moment at which the driver may be called. */
    GH_LIST(gh_backend_event *) spare_events;
    GH_LIST(gh_backend_graph *) dead_graphs;

    gh_segment *segments;
    /* Released blocks that other streams may still use: those behind the streams' fences, and the rest. */
    gh_block *fenced_blocks, *unfenced_blocks;
    uint64_t fenced_streams;
    int64_t graph_bytes; /* reserved by live graphs */
    gh_memory_stats memory;
};

/* gh_device_open, for any back end. */
gh_status gh_device_create(const gh_backend *backend, int32_t index, int32_t threads, gh_device **out);
gh_device *gh_device_retain(gh_device *device);

/* Adds a launch to the tally, if one is kept. */
void gh_device_add_to_tally(const gh_device *device, gh_cost cost, bool is_product);

/* Makes the device's next stream. */
gh_status gh_device_add_stream(gh_device *device);

/* Waits for a stream, or with NULL for all, and keeps a bad index for gh_device_report_fault. */
gh_status gh_device_wait(gh_device *device, gh_stream *stream);
gh_status gh_device_report_fault(gh_device *device);

/* Fails while a graph is being captured. `action` completes "cannot ...". */
gh_status gh_device_require_no_capture(const gh_device *device, const char *action);
