#include "bindings/timer.h"

#include "base/status.h"
#include "tensor/device.h"

#include <stdlib.h>

struct gh_timer {
    gh_device *device;
    gh_backend_event *start, *end;
};

gh_status gh_timer_start(gh_device *device, gh_timer **out)
{
    *out = NULL;
    gh_timer *timer = calloc(1, sizeof *timer);
    if (!timer)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a timer");
    timer->device = gh_device_retain(device);

    const gh_backend *backend = device->backend;
    gh_status status = backend->event_create(device->state, &timer->start);
    if (status == GH_OK)
        status = backend->event_create(device->state, &timer->end);
    if (status == GH_OK)
        status = gh_device_synchronize(device);
    if (status == GH_OK)
        status = backend->event_record(device->state, timer->start, device->stream->handle);
    if (status == GH_OK)
        *out = timer;
    else
        gh_timer_destroy(timer);
    return status;
}

gh_status gh_timer_read(gh_timer *timer, int64_t *elapsed_ns)
{
    gh_device *device = timer->device;
    GH_TRY(device->backend->event_record(device->state, timer->end, device->stream->handle));
    GH_TRY(gh_device_synchronize(device));
    return device->backend->event_elapsed(device->state, timer->start, timer->end, elapsed_ns);
}

void gh_timer_destroy(gh_timer *timer)
{
    if (!timer)
        return;
    timer->device->backend->event_destroy(timer->device->state, timer->start);
    timer->device->backend->event_destroy(timer->device->state, timer->end);
    gh_device_release(timer->device);
    free(timer);
}
