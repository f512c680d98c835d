#include "trace/domains.h"

#include "trace/recorder.h"
#include "trace/thread_log.h"

/* The place of the domain's innermost range, counted from 1; 0 if it has none. */
static size_t innermost_of(const gh_thread_log *log, gh_name domain)
{
    size_t place = log->domains.count;
    while (place > 0 && log->domains.items[place - 1].domain != domain)
        place--;
    return place;
}

/* Mostly the ring has room and the capture knows of this thread. The event is then written in place, and
 * without the union that these kinds do not use. */
static inline void record_now(gh_thread_log *log, gh_event_kind kind, gh_name name)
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
    gh_event *event = &ring->events[written & (ring->capacity - 1)];
    event->time_ns = time_ns;
    event->kind = kind;
    event->stack = 0;
    event->name = name;
    atomic_store_explicit(&ring->written, written + 1, memory_order_release);
}

/* Both record first and change the stack after: recording may announce the stack as it was. */

int32_t gh_domain_push(gh_name domain, gh_name name)
{
    gh_thread_log *log = gh_thread_log_current();
    if (!log || !GH_LIST_GROW(log->open_ranges) || !GH_LIST_GROW(log->domains))
        return -1;
    size_t outer = innermost_of(log, domain);
    int32_t level = outer ? log->domains.items[outer - 1].level + 1 : 0;
    record_now(log, GH_EVENT_RANGE_PUSH, name);
    log->open_ranges.items[log->open_ranges.count++] = name;
    log->domains.items[log->domains.count++] = (gh_domain_level){domain, level};
    return level;
}

int32_t gh_domain_pop(gh_name domain)
{
    gh_thread_log *log = gh_thread_log_current();
    size_t place = log ? innermost_of(log, domain) : 0;
    if (place == 0)
        return -1;
    int32_t level = log->domains.items[place - 1].level;
    size_t above = log->domains.count - place;
    if (above == 0)
        record_now(log, GH_EVENT_RANGE_POP, 0);
    else if (gh_recorder_is_capturing())
        gh_record(
            &(gh_event){.time_ns = gh_clock_ns(), .kind = GH_EVENT_RANGE_POP_BELOW, .above = (int64_t)above});
    for (; place < log->domains.count; place++) {
        log->open_ranges.items[place - 1] = log->open_ranges.items[place];
        log->domains.items[place - 1] = log->domains.items[place];
    }
    log->open_ranges.count--;
    log->domains.count--;
    return level;
}
