/* One thread's events on their way to a sink, with one producer and one consumer. */
#pragma once
#include "base/event.h"

#include <stdatomic.h>

enum { GH_RING_EVENTS = 1 << 10 };

typedef struct gh_ring {
    atomic_size_t written, read; /* counts, which never wrap */
    int64_t stall_ns;            /* that the producer has spent on emptying the ring */
    gh_event events[];
} gh_ring;

static inline size_t gh_ring_bytes(size_t capacity)
{
    return sizeof(gh_ring) + capacity * sizeof(gh_event);
}

/* For the producer, which passes its own count. */
static inline bool gh_ring_is_full(gh_ring *ring, size_t written)
{
    return written - atomic_load_explicit(&ring->read, memory_order_acquire) == GH_RING_EVENTS;
}

/* How many of the events from `first` up to `end` lie in a row. */
static inline size_t gh_ring_run(size_t capacity, size_t first, size_t end)
{
    size_t until_wrap = capacity - first % capacity;
    return end - first < until_wrap ? end - first : until_wrap;
}
