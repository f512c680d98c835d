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

/* Both record first and change the stack after: recording may announce the stack as it was. */

int32_t gh_domain_push(gh_name domain, gh_name name)
{
    gh_thread_log *log = gh_thread_log_current();
    if (!log || !GH_LIST_GROW(log->open_ranges) || !GH_LIST_GROW(log->domains))
        return -1;
    size_t outer = innermost_of(log, domain);
    int32_t level = outer ? log->domains.items[outer - 1].level + 1 : 0;
    /* Making the ring is no part of the thread's first range. */
    if (gh_recorder_is_capturing() && (log->ring || gh_thread_log_writable()))
        gh_record(&(gh_event){.time_ns = gh_clock_ns(), .kind = GH_EVENT_RANGE_PUSH, .name = name});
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
    if (gh_recorder_is_capturing())
        gh_record(&(gh_event){.time_ns = gh_clock_ns(),
                              .kind = above ? GH_EVENT_RANGE_POP_BELOW : GH_EVENT_RANGE_POP,
                              .above = (int64_t)above});
    for (; place < log->domains.count; place++) {
        log->open_ranges.items[place - 1] = log->open_ranges.items[place];
        log->domains.items[place - 1] = log->domains.items[place];
    }
    log->open_ranges.count--;
    log->domains.count--;
    return level;
}
