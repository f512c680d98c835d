#include "bindings/stream.h"

#include "base/status.h"
#include "tensor/device.h"

struct gh_device_event {
    gh_device *device;
    gh_backend_event *handle;
    bool is_recorded;
};

gh_status gh_stream_create(gh_device *device, gh_stream **out)
{
    *out = NULL;
    GH_TRY(gh_device_require_no_capture(device, "make a stream"));
    int32_t number = 1;
    while (number < device->stream_count && device->streams[number].is_owned)
        number++;
    if (number == GH_MAX_STREAMS)
        return gh_fail(GH_ERR_DEVICE_MEMORY, "a device has at most %d streams at a time", GH_MAX_STREAMS);
    if (number == device->stream_count)
        GH_TRY(gh_device_add_stream(device));
    *out = &device->streams[number];
    (*out)->is_owned = true;
    gh_device_retain(device);
    return GH_OK;
}

void gh_stream_release(gh_stream *stream)
{
    stream->is_owned = false;
    gh_device_release(stream->device);
}

gh_stream *gh_stream_current(gh_device *device)
{
    return device->stream;
}

gh_status gh_stream_select(gh_stream *stream)
{
    gh_device *device = stream->device;
    if (stream == device->stream)
        return GH_OK;
    GH_TRY(gh_device_require_no_capture(device, "change streams"));
    device->stream = stream;
    device->pool = &stream->pool;
    return GH_OK;
}

void *gh_stream_handle(const gh_stream *stream)
{
    return stream->handle;
}

static gh_status require_recorded(const gh_device_event *event)
{
    GH_TRY(gh_device_require_no_capture(event->device, "use an event"));
    return event->is_recorded ? GH_OK : gh_fail(GH_ERR_STATE, "the event has not been recorded");
}

static gh_status require_same_device(const gh_device *a, const gh_device *b)
{
    if (a != b)
        return gh_fail(GH_ERR_ARGUMENT, "they belong to different devices, %s and %s", gh_name_text(a->name),
                       gh_name_text(b->name));
    return GH_OK;
}

gh_status gh_stream_wait(gh_stream *stream, gh_device_event *event)
{
    GH_TRY(require_recorded(event));
    GH_TRY(require_same_device(stream->device, event->device));
    return stream->device->backend->stream_wait(stream->device->state, stream->handle, event->handle);
}

gh_status gh_stream_join_all(gh_device *device)
{
    gh_device_event *event;
    GH_TRY(gh_event_create(device, &event));
    gh_status status = GH_OK;
    for (int32_t i = 0; i < device->stream_count && status == GH_OK; i++) {
        if (&device->streams[i] == device->stream)
            continue;
        status = gh_event_record(event, &device->streams[i]);
        if (status == GH_OK)
            status = gh_stream_wait(device->stream, event);
    }
    gh_event_release(event);
    return status;
}

gh_status gh_stream_synchronize(gh_stream *stream)
{
    GH_TRY(gh_device_wait(stream->device, stream));
    return gh_device_report_fault(stream->device);
}

gh_status gh_event_create(gh_device *device, gh_device_event **out)
{
    *out = NULL;
    GH_TRY(gh_device_require_no_capture(device, "use an event"));
    gh_device_event *event = calloc(1, sizeof *event);
    if (!event)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for an event");
    if (device->spare_events.count > 0) {
        event->handle = device->spare_events.items[--device->spare_events.count];
    } else {
        gh_status status = device->backend->event_create(device->state, &event->handle);
        if (status != GH_OK) {
            free(event);
            return status;
        }
    }
    event->device = gh_device_retain(device);
    *out = event;
    return GH_OK;
}

void gh_event_release(gh_device_event *event)
{
    if (!event)
        return;
    (void)GH_LIST_APPEND(event->device->spare_events, event->handle); /* Else the driver keeps it. */
    gh_device_release(event->device);
    free(event);
}

gh_status gh_event_record(gh_device_event *event, gh_stream *stream)
{
    gh_device *device = event->device;
    GH_TRY(gh_device_require_no_capture(device, "use an event"));
    GH_TRY(require_same_device(device, stream->device));
    GH_TRY(device->backend->event_record(device->state, event->handle, stream->handle));
    event->is_recorded = true;
    return GH_OK;
}

gh_status gh_event_query(gh_device_event *event, bool *has_happened)
{
    GH_TRY(require_recorded(event));
    return event->device->backend->event_query(event->device->state, event->handle, has_happened);
}

gh_status gh_event_synchronize(gh_device_event *event)
{
    GH_TRY(require_recorded(event));
    return event->device->backend->event_synchronize(event->device->state, event->handle);
}

gh_status gh_event_elapsed(gh_device_event *start, gh_device_event *end, int64_t *elapsed_ns)
{
    GH_TRY(require_same_device(start->device, end->device));
    GH_TRY(gh_event_synchronize(start));
    GH_TRY(gh_event_synchronize(end));
    return end->device->backend->event_elapsed(end->device->state, start->handle, end->handle, elapsed_ns);
}
