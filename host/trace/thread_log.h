/* Private to the recorder: what it keeps for each recording thread. */
#pragma once
#include "base/list.h"
#include "trace/recorder.h"

typedef struct gh_domain_level {
    gh_name domain;
    int32_t level; /* among the open ranges of that domain, from 0 */
    bool is_torch;
} gh_domain_level;

typedef struct gh_thread_log {
    struct gh_thread_log *next; /* guarded by the recorder's lock */
    int32_t thread;
    atomic_bool retired; /* the thread has ended */

    /* Made by the first event. The owner produces, and whoever holds the recorder's lock consumes. */
    gh_ring *ring;

    /* The owner's alone. */
    GH_LIST(gh_name) open_ranges;
    GH_LIST(gh_domain_level) domains; /* of open_ranges, in a process that pushes by domain */
    unsigned announced_capture;       /* the capture that has been told of open_ranges */
} gh_thread_log;

/* The calling thread's log, or NULL when host memory runs out. */
gh_thread_log *gh_thread_log_current(void);
/* The same with its ring made, or NULL. */
gh_thread_log *gh_thread_log_writable(void);

/* Records a push or a pop, if a capture is running. Usually the ring has room and the capture knows of this
 * thread. The event then goes straight into the ring, without the union that these kinds do not use. */
static inline void gh_thread_log_record(gh_thread_log *log, gh_event_kind kind, gh_name name)
{
    unsigned capture = atomic_load_explicit(&gh_recorder_capture, memory_order_acquire);
    /* Making the ring is no part of the thread's first range. */
    if (capture != 0 && !log->ring)
        gh_thread_log_writable();
    gh_ring *ring = log->ring;
    if (capture == 0 || !ring)
        return;
    int64_t time_ns = gh_clock_ns();
    size_t written = atomic_load_explicit(&ring->written, memory_order_relaxed);
    if (capture != log->announced_capture || gh_ring_is_full(ring, written)) {
        gh_record(&(gh_event){.time_ns = time_ns, .kind = kind, .name = name});
        return;
    }
    gh_event *event = &ring->events[written % GH_RING_EVENTS];
    event->time_ns = time_ns;
    event->kind = kind;
    event->stack = 0;
    event->name = name;
    atomic_store_explicit(&ring->written, written + 1, memory_order_release);
}
