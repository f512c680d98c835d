/* Streams and events. Work goes to a device's current stream, and two streams are in no order unless one
 * waits for the other. The CPU finishes everything at once, which is one of the orders allowed. */
#pragma once
#include "bindings/device.h"

typedef struct gh_stream gh_stream;
typedef struct gh_device_event gh_device_event;

/* The caller owns *out. Releasing never calls a driver, and leaves the stream's queued work to finish. */
gh_status gh_stream_create(gh_device *device, gh_stream **out);
void gh_stream_release(gh_stream *stream);

/* The caller gets no ownership. */
gh_stream *gh_stream_current(gh_device *device);
gh_status gh_stream_select(gh_stream *stream);

/* The driver's own handle, a CUstream; NULL on the CPU. */
void *gh_stream_handle(const gh_stream *stream);

/* Holds the stream's later work back until the event has happened. The host does not wait. */
gh_status gh_stream_wait(gh_stream *stream, gh_device_event *event);
/* Likewise holds the current stream back until all that is queued on the others is done. */
gh_status gh_stream_join_all(gh_device *device);
/* Waits for the stream, then reports the first bad index that a kernel met, if any. */
gh_status gh_stream_synchronize(gh_stream *stream);

/* The caller owns *out. Releasing never calls a driver, and accepts NULL. */
gh_status gh_event_create(gh_device *device, gh_device_event **out);
void gh_event_release(gh_device_event *event);

gh_status gh_event_record(gh_device_event *event, gh_stream *stream);
/* These three need events that have been recorded. The last two wait for them. */
gh_status gh_event_query(gh_device_event *event, bool *has_happened);
gh_status gh_event_synchronize(gh_device_event *event);
gh_status gh_event_elapsed(gh_device_event *start, gh_device_event *end, int64_t *elapsed_ns);
