/* Puts one process's events in order of time. Each thread's come in order, but in batches of their own. */
#pragma once
#include "base/event.h"
#include "base/list.h"

typedef struct gh_ordered {
    int64_t time_ns; /* no earlier than that of what must stay before it */
    uint32_t position;
    int32_t thread;
    bool is_activity;
    union {
        gh_event event;
        gh_activity activity;
    };
} gh_ordered;

/* All zero is an empty one; free `held.items` to clear it. */
typedef struct gh_time_order {
    GH_LIST(gh_ordered) held;
} gh_time_order;

typedef void gh_ordered_taker(void *context, const gh_ordered *item);

/* If too much is held, the older half goes to `take` first. False when host memory runs out. */
bool gh_time_order_add(gh_time_order *order, gh_ordered item, gh_ordered_taker *take, void *context);

/* Gives `take` all that is no later than this. */
void gh_time_order_release(gh_time_order *order, int64_t until_ns, gh_ordered_taker *take, void *context);
