/* Private to the recorder: what it keeps for each recording thread. */
#pragma once
#include "base/event.h"
#include "base/list.h"
#include "base/ring.h"

#include <semaphore.h>
#include <stdatomic.h>

typedef struct gh_domain_level {
    gh_name domain;
    int32_t level; /* among the open ranges of that domain, from 0 */
} gh_domain_level;

typedef struct gh_thread_log {
    struct gh_thread_log *next; /* guarded by the recorder's lock */
    int32_t thread;
    atomic_bool retired; /* the thread has ended */

    /* Made by the first event. The owner produces, and whoever holds the recorder's lock consumes. */
    gh_ring *ring;
    atomic_bool wants_room; /* the consumer clears it, and posts has_room */
    sem_t has_room;

    /* The owner's alone. */
    GH_LIST(gh_name) open_ranges;
    GH_LIST(gh_domain_level) domains; /* of open_ranges, in a process that pushes by domain */
    unsigned announced_capture;       /* the capture that has been told of open_ranges */
} gh_thread_log;

/* The calling thread's log, or NULL when host memory runs out. */
gh_thread_log *gh_thread_log_current(void);
/* The same with its ring in place, or NULL. */
gh_thread_log *gh_thread_log_writable(void);
