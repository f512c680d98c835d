#include "capture.hpp"
#include "event.hpp"

#include <chrono>

namespace fake {

void enqueue_record(Stream &stream, Event &event)
{
    auto time_ns = std::make_shared<uint64_t>();
    auto stamp = std::make_shared<Work>();
    stamp->type = CU_GRAPH_NODE_TYPE_EVENT_RECORD;
    stamp->run = [time_ns] {
        *time_ns = std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
    };
    enqueue(stream, stamp);
    event.latest = {stream.end(), time_ns, false, nullptr, {}};
}

namespace {

Handles<CUevent, Event> event_handles("event");

void record_event(CUevent event_handle, CUstream stream_handle, unsigned flags)
{
    check_flags(flags, CU_EVENT_RECORD_EXTERNAL);
    std::shared_ptr<Event> event = event_handles.get(event_handle);
    std::shared_ptr<Stream> stream = stream_of(stream_handle);
    if (event->context != stream->context)
        refuse(CUDA_ERROR_INVALID_HANDLE, "the event and the stream belong to different contexts");
    if (!takes_capture(*stream)) {
        if (flags)
            refuse(CUDA_ERROR_ILLEGAL_STATE, "the external flag is for streams in capture");
        enqueue_record(*stream, *event);
    } else if (flags) {
        capture_node(*stream, {CU_GRAPH_NODE_TYPE_EVENT_RECORD, nullptr, event, {}});
    } else {
        event->latest = {{}, nullptr, false, stream->capture, stream->capture_tips};
    }
}

void wait_in_stream(Stream &stream, const std::shared_ptr<Event> &event, unsigned flags)
{
    check_flags(flags, CU_EVENT_WAIT_EXTERNAL);
    const Recording &latest = event->latest;
    bool is_capturing = takes_capture(stream);
    if (flags && !is_capturing)
        refuse(CUDA_ERROR_ILLEGAL_STATE, "the external flag is for streams in capture");
    if (flags)
        capture_node(stream, {CU_GRAPH_NODE_TYPE_WAIT_EVENT, nullptr, event, {}});
    else if (latest.capture)
        join_capture(stream, latest.capture, latest.capture_tips);
    else if (!is_capturing)
        enqueue(stream, nullptr, {latest.mark});
    else if (latest.mark.stream)
        stream.capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
                                   "a stream in capture waits for an event recorded outside it");
}

std::shared_ptr<Event> uncaptured_event(CUevent handle)
{
    std::shared_ptr<Event> event = event_handles.get(handle);
    if (event->latest.capture)
        event->latest.capture->invalidate(CUDA_ERROR_CAPTURED_EVENT,
                                          "the event was last recorded in a capture");
    return event;
}

float elapsed_ms(CUevent start, CUevent end)
{
    std::shared_ptr<Event> events[] = {uncaptured_event(start), uncaptured_event(end)};
    for (const auto &event : events) {
        if (event->flags & CU_EVENT_DISABLE_TIMING)
            refuse(CUDA_ERROR_INVALID_HANDLE, "an event was created without timing");
        if (!event->latest.time_ns)
            refuse(CUDA_ERROR_INVALID_HANDLE, "an event has never been recorded");
    }
    if (!events[0]->latest.mark.is_reached() || !events[1]->latest.mark.is_reached())
        answer(CUDA_ERROR_NOT_READY);
    return float(double(int64_t(*events[1]->latest.time_ns - *events[0]->latest.time_ns)) / 1e6);
}

} // namespace
} // namespace fake

using namespace fake;

CUresult cuEventCreate(CUevent *handle, unsigned flags)
{
    return CALL(cuEventCreate, handle, flags)(Needs::context, [&] {
        check_flags(flags, CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING);
        auto event = std::make_shared<Event>();
        event->flags = flags;
        output(handle) = event_handles.add(event);
    });
}

CUresult cuEventDestroy_v2(CUevent handle)
{
    return CALL(cuEventDestroy_v2, handle)(Needs::driver, [&] {
        event_handles.get(handle);
        event_handles.remove(handle);
    });
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    return CALL(cuEventRecord, event, stream)(Needs::driver, [&] { record_event(event, stream, 0); });
}

CUresult cuEventRecordWithFlags(CUevent event, CUstream stream, unsigned flags)
{
    return CALL(cuEventRecordWithFlags, event, stream, flags)(Needs::driver,
                                                              [&] { record_event(event, stream, flags); });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
    return CALL(cuStreamWaitEvent, stream, event, flags)(
        Needs::driver, [&] { wait_in_stream(*stream_of(stream), event_handles.get(event), flags); });
}

CUresult cuEventQuery(CUevent handle)
{
    return CALL(cuEventQuery, handle)(Needs::driver, [&] {
        std::shared_ptr<Event> event = uncaptured_event(handle);
        forbid_unsafe_call();
        poll(event->latest.mark, event->latest.was_polled);
    });
}

CUresult cuEventSynchronize(CUevent handle)
{
    return CALL(cuEventSynchronize, handle)(Needs::driver, [&] {
        std::shared_ptr<Event> event = uncaptured_event(handle);
        forbid_unsafe_call();
        wait_for(event->latest.mark);
    });
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end)
{
    return CALL(cuEventElapsedTime, milliseconds, start,
                end)(Needs::driver, [&] { output(milliseconds) = elapsed_ms(start, end); });
}

#if CUDA_VERSION >= 12080
CUresult cuEventElapsedTime_v2(float *milliseconds, CUevent start, CUevent end)
{
    return CALL(cuEventElapsedTime_v2, milliseconds, start, end)(Needs::driver, [&] {
        require_driver(12080);
        output(milliseconds) = elapsed_ms(start, end);
    });
}
#endif
