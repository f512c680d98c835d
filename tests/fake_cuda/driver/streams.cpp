// Making, destroying and waiting for streams.
#include "capture.hpp"

#include <algorithm>

namespace fake {
namespace {

Handles<CUstream, Stream> stream_handles("stream");

CUstream create_stream(unsigned flags, int priority)
{
    check_flags(flags, CU_STREAM_NON_BLOCKING);
    auto stream = std::make_shared<Stream>();
    stream->flags = flags;
    stream->priority = std::clamp(priority, greatest_stream_priority, 0);
    stream->context->streams.push_back(stream);
    return stream_handles.add(stream);
}

std::shared_ptr<Stream> stream_to_wait_for(CUstream handle)
{
    std::shared_ptr<Stream> stream = stream_of(handle);
    forbid_capture_of(*stream);
    forbid_unsafe_call();
    return stream;
}

} // namespace

std::shared_ptr<Stream> stream_of(CUstream handle)
{
    if (handle == CU_STREAM_PER_THREAD) // NOLINT(performance-no-int-to-ptr)
        refuse(CUDA_ERROR_NOT_SUPPORTED, "per-thread default streams are not imitated");
    if (handle && handle != CU_STREAM_LEGACY) // NOLINT(performance-no-int-to-ptr)
        return stream_handles.get(handle);
    current_context().check_health();
    return current_context().streams[0];
}

} // namespace fake

using namespace fake;

CUresult cuStreamCreate(CUstream *handle, unsigned flags)
{
    return CALL(cuStreamCreate, handle, flags)(Needs::context,
                                               [&] { output(handle) = create_stream(flags, 0); });
}

CUresult cuStreamCreateWithPriority(CUstream *handle, unsigned flags, int priority)
{
    return CALL(cuStreamCreateWithPriority, handle, flags,
                priority)(Needs::context, [&] { output(handle) = create_stream(flags, priority); });
}

// Work that is queued still runs.
CUresult cuStreamDestroy_v2(CUstream handle)
{
    return CALL(cuStreamDestroy_v2, handle)(Needs::driver, [&] {
        std::shared_ptr<Stream> stream = stream_handles.get(handle);
        abandon_capture_begun_in(*stream);
        stream->is_destroyed = true;
        stream_handles.remove(handle);
    });
}

CUresult cuStreamSynchronize(CUstream handle)
{
    return CALL(cuStreamSynchronize, handle)(Needs::driver,
                                             [&] { wait_for_stream(*stream_to_wait_for(handle)); });
}

CUresult cuStreamQuery(CUstream handle)
{
    return CALL(cuStreamQuery, handle)(Needs::driver, [&] {
        std::shared_ptr<Stream> stream = stream_to_wait_for(handle);
        poll(stream->end(), stream->was_polled);
    });
}

CUresult cuStreamGetFlags(CUstream handle, unsigned *flags)
{
    return CALL(cuStreamGetFlags, handle, flags)(Needs::driver,
                                                 [&] { output(flags) = stream_of(handle)->flags; });
}

CUresult cuStreamGetPriority(CUstream handle, int *priority)
{
    return CALL(cuStreamGetPriority, handle,
                priority)(Needs::driver, [&] { output(priority) = stream_of(handle)->priority; });
}

CUresult cuStreamGetId(CUstream handle, unsigned long long *id)
{
    return CALL(cuStreamGetId, handle, id)(Needs::driver, [&] { output(id) = stream_of(handle)->id; });
}

CUresult cuStreamGetCtx(CUstream handle, CUcontext *context)
{
    return CALL(cuStreamGetCtx, handle,
                context)(Needs::driver, [&] { output(context) = stream_of(handle)->context->handle(); });
}

uint32_t fake_stream_id(CUstream handle)
{
    std::lock_guard lock(driver_lock());
    if (!handle)
        return bound_context() && bound_context()->is_active ? bound_context()->streams[0]->id : 0;
    std::shared_ptr<Stream> stream = stream_handles.find(handle);
    return stream ? stream->id : 0;
}
