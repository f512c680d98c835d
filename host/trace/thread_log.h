/* Private to the recorder: what it keeps for each recording thread. */
#pragma once
#include "base/event.h"
#include "base/list.h"

#include <stdatomic.h>

enum { GH_RING_EVENTS = 1 << 15 };

typedef struct gh_thread_log {
    struct gh_thread_log *next; /* guarded by the recorder's lock */
    int32_t thread;
    atomic_bool retired; /* the thread has ended */

    /* One producer, the owner; one consumer, whoever holds the recorder's lock. */
    atomic_size_t written, read;
    gh_event *ring; /* allocated by the first event */

    /* The owner's alone. */
    GH_LIST(gh_name) open_ranges;
    unsigned announced_capture; /* the capture that has been told of open_ranges */
} gh_thread_log;

/* The calling thread's log, or NULL when host memory runs out. */
gh_thread_log *gh_thread_log_current(void);
