#include "bench/kernel_sum.h"

#include "base/status.h"
#include "bindings/trace.h"
#include "trace/recorder.h"

static gh_status add_events(void *context, int32_t thread, const gh_event *events, size_t count)
{
    gh_kernel_sum *sum = context;
    for (const gh_event *event = events; event < events + count; event++) {
        if (event->kind == GH_EVENT_LAUNCHED)
            sum->awaited += event->call.activities;
        if (event->kind == GH_EVENT_KERNEL) {
            sum->time_ns += event->kernel.end_ns - event->time_ns;
            sum->kernels++;
        }
    }
    return GH_OK;
}

static gh_status add_activities(void *context, const gh_activity *activities, size_t count)
{
    gh_kernel_sum *sum = context;
    for (const gh_activity *activity = activities; activity < activities + count; activity++) {
        bool is_kernel = activity->kind == GH_ACTIVITY_KERNEL;
        sum->awaited -= activity->is_timed && (is_kernel || activity->kind == GH_ACTIVITY_TRANSFER);
        if (is_kernel && activity->is_timed) {
            sum->time_ns += activity->end_ns - activity->start_ns;
            sum->kernels++;
        }
    }
    return GH_OK;
}

gh_status gh_kernel_sum_begin(gh_device *device, gh_kernel_sum *sum)
{
    *sum = (gh_kernel_sum){0};
    if (!device->backend->runs_on_host) {
        device->backend->trace_begin(device->state);
        if (device->info.untimed_reason[0]) {
            device->backend->trace_end(device->state);
            return gh_fail(GH_ERR_DEVICE, "kernel times need CUPTI: %s", device->info.untimed_reason);
        }
    }
    gh_recorder_divert(&(gh_sink){sum, add_events, add_activities, NULL});
    gh_status status = gh_capture_start();
    if (status != GH_OK) {
        gh_recorder_divert(NULL);
        if (!device->backend->runs_on_host)
            device->backend->trace_end(device->state);
    }
    return status;
}

gh_status gh_kernel_sum_end(gh_device *device)
{
    if (!device->backend->runs_on_host)
        device->backend->trace_end(device->state);
    gh_status status = gh_capture_stop();
    gh_recorder_divert(NULL);
    return status;
}
