/* Ranges, marks and metrics: what a program says about itself. */
#include "base/status.h"
#include "bindings/trace.h"
#include "trace/nvtx.h"
#include "trace/thread_log.h"

static atomic_int_least64_t last_range_id;

static void tell_listener(gh_event_kind kind, gh_name name)
{
    if (gh_thread_listener)
        gh_thread_listener->hear(gh_thread_listener, &(gh_event){.kind = kind, .name = name});
}

static void record_if_capturing(gh_event_kind kind, gh_name name, int64_t range_id)
{
    tell_listener(kind, name);
    if (gh_recorder_is_capturing())
        gh_record(&(gh_event){.time_ns = gh_clock_ns(), .kind = kind, .name = name, .range_id = range_id});
}

/* Push and pop record first and change the stack after: recording may announce the stack as it was. */

gh_status gh_range_push(gh_name name)
{
    gh_thread_log *log = gh_thread_log_current();
    if (!log || !GH_LIST_GROW(log->open_ranges))
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for range '%s'", gh_name_text(name));
    tell_listener(GH_EVENT_RANGE_PUSH, name);
    gh_thread_log_record(log, GH_EVENT_RANGE_PUSH, name);
    log->open_ranges.items[log->open_ranges.count++] = name;
    gh_nvtx_push(name);
    return GH_OK;
}

gh_status gh_range_pop(void)
{
    gh_thread_log *log = gh_thread_log_current();
    if (!log || log->open_ranges.count == 0)
        return gh_fail(GH_ERR_STATE, "pop without a matching push");
    gh_nvtx_pop();
    tell_listener(GH_EVENT_RANGE_POP, 0);
    gh_thread_log_record(log, GH_EVENT_RANGE_POP, 0);
    log->open_ranges.count--;
    return GH_OK;
}

const gh_name *gh_open_ranges(size_t *count)
{
    const gh_thread_log *log = gh_thread_log_current();
    *count = log ? log->open_ranges.count : 0;
    return log ? log->open_ranges.items : NULL;
}

int64_t gh_range_start(gh_name name)
{
    int64_t id = atomic_fetch_add(&last_range_id, 1) + 1;
    record_if_capturing(GH_EVENT_RANGE_START, name, id);
    gh_nvtx_start(name, id);
    return id;
}

void gh_range_end(int64_t id)
{
    gh_nvtx_end(id);
    record_if_capturing(GH_EVENT_RANGE_END, 0, id);
}

void gh_mark(gh_name name)
{
    record_if_capturing(GH_EVENT_MARK, name, 0);
    gh_nvtx_mark(name);
}

void gh_metric(gh_name name, double value, int64_t step)
{
    gh_record(&(gh_event){
        .time_ns = gh_clock_ns(), .kind = GH_EVENT_METRIC, .name = name, .metric = {value, step}});
}
