#include "trace/domains.h"

#include "trace/thread_log.h"

/* The position of the domain's innermost range, counted from 1; 0 if it has none. */
static size_t innermost_of(const gh_thread_log *log, gh_name domain)
{
    size_t position = log->domains.count;
    while (position > 0 && log->domains.items[position - 1].domain != domain)
        position--;
    return position;
}

/* A push and a pop record first and change the stack after: recording may announce the stack as it was. */

static inline int32_t push(gh_name domain, gh_name name, bool is_torch, int64_t sequence)
{
    gh_thread_log *log = gh_thread_log_current();
    if (!log || !GH_LIST_GROW(log->open_ranges) || !GH_LIST_GROW(log->domains))
        return -1;
    size_t outer = innermost_of(log, domain);
    int32_t level = outer ? log->domains.items[outer - 1].level + 1 : 0;
    if (sequence < 0)
        gh_thread_log_record(log, GH_EVENT_RANGE_PUSH, name);
    else if (gh_recorder_is_capturing())
        gh_record(&(gh_event){.time_ns = gh_clock_ns(),
                              .kind = GH_EVENT_TORCH_OP,
                              .name = name,
                              .torch_op = {.sequence = sequence}});
    log->open_ranges.items[log->open_ranges.count++] = name;
    log->domains.items[log->domains.count++] = (gh_domain_level){domain, level, is_torch};
    return level;
}

int32_t gh_domain_push(gh_name domain, gh_name name)
{
    return push(domain, name, false, -1);
}

int32_t gh_domain_push_torch(gh_name name, int64_t sequence)
{
    return push(0, name, true, sequence);
}

bool gh_domain_is_in_torch(void)
{
    const gh_thread_log *log = gh_thread_log_current();
    for (size_t i = 0; log && i < log->domains.count; i++)
        if (log->domains.items[i].is_torch)
            return true;
    return false;
}

int32_t gh_domain_pop(gh_name domain)
{
    gh_thread_log *log = gh_thread_log_current();
    size_t position = log ? innermost_of(log, domain) : 0;
    if (position == 0)
        return -1;
    int32_t level = log->domains.items[position - 1].level;
    size_t above = log->domains.count - position;
    if (above == 0)
        gh_thread_log_record(log, GH_EVENT_RANGE_POP, 0);
    else if (gh_recorder_is_capturing())
        gh_record(
            &(gh_event){.time_ns = gh_clock_ns(), .kind = GH_EVENT_RANGE_POP_BELOW, .above = (int64_t)above});
    for (; position < log->domains.count; position++) {
        log->open_ranges.items[position - 1] = log->open_ranges.items[position];
        log->domains.items[position - 1] = log->domains.items[position];
    }
    log->open_ranges.count--;
    log->domains.count--;
    return level;
}
