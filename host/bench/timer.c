#include "bindings/timer.h"

#include "base/status.h"
#include "bindings/stream.h"

#include <stdlib.h>

struct gh_timer {
    gh_device *device; /* kept open by the events */
    gh_device_event *start, *end;
};

gh_status gh_timer_start(gh_device *device, gh_timer **out)
{
    *out = NULL;
    gh_timer *timer = calloc(1, sizeof *timer);
    if (!timer)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a timer");
    timer->device = device;

    gh_status status = gh_device_synchronize(device);
    if (status == GH_OK)
        status = gh_event_create(device, &timer->start);
    if (status == GH_OK)
        status = gh_event_create(device, &timer->end);
    if (status == GH_OK)
        status = gh_event_record(timer->start, gh_stream_current(device));
    if (status == GH_OK)
        *out = timer;
    else
        gh_timer_destroy(timer);
    return status;
}

gh_status gh_timer_read(gh_timer *timer, int64_t *elapsed_ns)
{
    GH_TRY(gh_stream_join_all(timer->device));
    GH_TRY(gh_event_record(timer->end, gh_stream_current(timer->device)));
    GH_TRY(gh_device_synchronize(timer->device));
    return gh_event_elapsed(timer->start, timer->end, elapsed_ns);
}

void gh_timer_destroy(gh_timer *timer)
{
    if (!timer)
        return;
    gh_event_release(timer->start);
    gh_event_release(timer->end);
    free(timer);
}
