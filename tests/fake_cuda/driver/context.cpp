#include "context.hpp"

#include "address_space.hpp"
#include "capture.hpp"

namespace fake {
namespace {

constexpr int max_context_depth = 64;
thread_local Context *context_stack[max_context_depth];
thread_local int context_depth;

Context *all_contexts()
{
    static auto *contexts = new Context[max_devices];
    return contexts;
}

Context &primary_context(CUdevice device)
{
    check_device(device);
    return all_contexts()[device];
}

Context &context_of(CUcontext handle)
{
    for (int device = 0; device < max_devices; device++)
        if (all_contexts()[device].handle() == handle)
            return all_contexts()[device];
    refuse(CUDA_ERROR_INVALID_CONTEXT, "%p is not a context", static_cast<void *>(handle));
}

void push_context(Context &context)
{
    if (context_depth == max_context_depth)
        refuse(CUDA_ERROR_OUT_OF_MEMORY, "%d contexts were pushed and never popped", context_depth);
    context_stack[context_depth++] = &context;
}

void activate(Context &context, CUdevice device)
{
    context.device = device;
    context.is_active = true;
    push_context(context);
    context.streams = {std::make_shared<Stream>()};
    context.streams[0]->is_legacy = true;
    context_depth--;
}

// A sticky error stays: it needs a new process.
void destroy(Context &context)
{
    abandon_captures(context);
    drain_streams(context);
    free_allocations(context);
    context.streams.clear();
    context.is_active = false;
    context.life++;
}

void synchronize(Context &context)
{
    forbid_any_capture(context);
    wait_for_context(context);
}

} // namespace

void Context::check_health() const
{
    if (sticky_error != CUDA_SUCCESS)
        answer(sticky_error);
}

Context *bound_context()
{
    return context_depth ? context_stack[context_depth - 1] : nullptr;
}

Context &current_context()
{
    Context *context = bound_context();
    if (!context)
        refuse(CUDA_ERROR_INVALID_CONTEXT, "no context is current on this thread");
    if (!context->is_active)
        refuse(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the current context has been released or reset");
    return *context;
}

void Resource::check_is_current(const char *noun) const
{
    if (context != &current_context())
        refuse(CUDA_ERROR_INVALID_HANDLE, "the %s belongs to device %d, whose context is not current", noun,
               context->device);
}

uintptr_t next_handle_value()
{
    static uintptr_t last = 0xfa4e000000000000; // No such address can be read.
    return last += 16;
}

} // namespace fake

using namespace fake;

CUresult cuDevicePrimaryCtxRetain(CUcontext *handle, CUdevice device)
{
    return CALL(cuDevicePrimaryCtxRetain, handle, device)(Needs::driver, [&] {
        Context &context = primary_context(device);
        context.check_health();
        output(handle) = context.handle();
        if (!context.is_active)
            activate(context, device);
        context.retain_count++;
    });
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    return CALL(cuDevicePrimaryCtxRelease_v2, device)(Needs::driver, [&] {
        Context &context = primary_context(device);
        if (context.retain_count == 0)
            refuse(CUDA_ERROR_INVALID_CONTEXT, "the primary context is not retained");
        if (--context.retain_count == 0)
            destroy(context);
    });
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device)
{
    return CALL(cuDevicePrimaryCtxReset_v2, device)(Needs::driver, [&] { destroy(primary_context(device)); });
}

CUresult cuDevicePrimaryCtxSetFlags_v2(CUdevice device, unsigned flags)
{
    return CALL(cuDevicePrimaryCtxSetFlags_v2, device, flags)(Needs::driver, [&] {
        check_flags(flags, CU_CTX_FLAGS_MASK);
        primary_context(device).flags = flags;
    });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *is_active)
{
    return CALL(cuDevicePrimaryCtxGetState, device, flags, is_active)(Needs::driver, [&] {
        output(flags) = primary_context(device).flags;
        output(is_active) = primary_context(device).is_active;
    });
}

CUresult cuCtxSetCurrent(CUcontext handle)
{
    return CALL(cuCtxSetCurrent, handle)(Needs::driver, [&] {
        Context *context = handle ? &context_of(handle) : nullptr;
        context_depth -= context_depth > 0;
        if (context)
            push_context(*context);
    });
}

CUresult cuCtxGetCurrent(CUcontext *handle)
{
    return CALL(cuCtxGetCurrent, handle)(
        Needs::driver, [&] { output(handle) = bound_context() ? bound_context()->handle() : nullptr; });
}

CUresult cuCtxPushCurrent_v2(CUcontext handle)
{
    return CALL(cuCtxPushCurrent_v2, handle)(Needs::driver, [&] { push_context(context_of(handle)); });
}

CUresult cuCtxPopCurrent_v2(CUcontext *handle)
{
    return CALL(cuCtxPopCurrent_v2, handle)(Needs::driver, [&] {
        if (!bound_context())
            refuse(CUDA_ERROR_INVALID_CONTEXT, "no context is current on this thread");
        if (handle)
            *handle = bound_context()->handle();
        context_depth--;
    });
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    return CALL(cuCtxGetDevice, device)(Needs::driver, [&] { output(device) = current_context().device; });
}

CUresult cuCtxGetFlags(unsigned *flags)
{
    return CALL(cuCtxGetFlags, flags)(Needs::context, [&] { output(flags) = current_context().flags; });
}

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest)
{
    return CALL(cuCtxGetStreamPriorityRange, least, greatest)(Needs::context, [&] {
        if (least)
            *least = 0;
        if (greatest)
            *greatest = greatest_stream_priority;
    });
}

CUresult cuCtxSynchronize()
{
    return CALL_WITH(cuCtxSynchronize, nullptr)(Needs::context, [] { synchronize(current_context()); });
}

// These two only signal a tool.
CUresult cuProfilerStart()
{
    return CALL_WITH(cuProfilerStart, nullptr)(Needs::context, [] {});
}

CUresult cuProfilerStop()
{
    return CALL_WITH(cuProfilerStop, nullptr)(Needs::context, [] {});
}
