// Allocating, freeing and asking about memory.
#include "address_space.hpp"
#include "capture.hpp"

using namespace fake;

namespace {

constexpr size_t max_pinned_bytes = size_t(64) << 30;

size_t free_device_bytes()
{
    return total_memory_bytes() - current_context().allocated_bytes;
}

char *allocate_checked(MemoryKind kind, size_t size_bytes)
{
    forbid_unsafe_call();
    if (size_bytes == 0)
        refuse(CUDA_ERROR_INVALID_VALUE, "the size is 0");
    size_t limit_bytes = kind == MemoryKind::device ? free_device_bytes() : max_pinned_bytes;
    if (size_bytes > limit_bytes)
        refuse(CUDA_ERROR_OUT_OF_MEMORY, "%zu bytes were asked for and %zu are free", size_bytes,
               limit_bytes);
    return allocate(current_context(), kind, size_bytes).start;
}

// Like the real driver, this first waits for the whole context.
void free_checked(void *start, MemoryKind kind, bool is_registered)
{
    if (!start && !is_registered)
        return;
    forbid_unsafe_call();
    const Allocation *allocation = find_allocation(start);
    if (!allocation || allocation->start != start || allocation->kind != kind ||
        allocation->is_registered != is_registered)
        refuse(is_registered ? CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED : CUDA_ERROR_INVALID_VALUE,
               "%p is not the start of a live allocation of this kind", start);
    wait_for_context(*allocation->context);
    free_allocation(*allocation);
}

template <class T>
void put(void *data, T value)
{
    output(static_cast<T *>(data)) = value;
}

void get_pointer_attribute(void *data, CUpointer_attribute attribute, CUdeviceptr address)
{
    const Allocation *allocation = find_allocation(to_pointer(address));
    if (!allocation)
        answer(CUDA_ERROR_INVALID_VALUE); // This is how programs recognise pageable memory.
    bool is_device = allocation->kind == MemoryKind::device;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        return put(data, allocation->context->handle());
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        return put<unsigned>(data, is_device ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        return put(data, address);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        if (is_device)
            refuse(CUDA_ERROR_INVALID_VALUE, "device memory has no host address");
        return put<void *>(data, to_pointer(address));
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        return put(data, 0u);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        return put(data, allocation->context->device);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        return put(data, CUdeviceptr(allocation->start));
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        return put(data, allocation->size_bytes);
    default:
        refuse(CUDA_ERROR_NOT_SUPPORTED, "pointer attribute %d is not imitated", attribute);
    }
}

} // namespace

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size_bytes)
{
    return CALL(cuMemAlloc_v2, address, size_bytes)(Needs::context, [&] {
        output(address) = CUdeviceptr(allocate_checked(MemoryKind::device, size_bytes));
    });
}

CUresult cuMemFree_v2(CUdeviceptr address)
{
    return CALL(cuMemFree_v2, address)(Needs::context,
                                       [&] { free_checked(to_pointer(address), MemoryKind::device, false); });
}

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes)
{
    return CALL(cuMemGetInfo_v2, free_bytes, total_bytes)(Needs::context, [&] {
        output(free_bytes) = free_device_bytes();
        output(total_bytes) = total_memory_bytes();
    });
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *start, size_t *size_bytes, CUdeviceptr address)
{
    return CALL(cuMemGetAddressRange_v2, start, size_bytes, address)(Needs::context, [&] {
        const Allocation *allocation = find_allocation(to_pointer(address));
        if (!allocation)
            answer(CUDA_ERROR_NOT_FOUND);
        if (start)
            *start = CUdeviceptr(allocation->start);
        if (size_bytes)
            *size_bytes = allocation->size_bytes;
    });
}

CUresult cuMemAllocHost_v2(void **start, size_t size_bytes)
{
    return CALL(cuMemAllocHost_v2, start, size_bytes)(
        Needs::context, [&] { output(start) = allocate_checked(MemoryKind::pinned, size_bytes); });
}

CUresult cuMemHostAlloc(void **start, size_t size_bytes, unsigned flags)
{
    return CALL(cuMemHostAlloc, start, size_bytes, flags)(Needs::context, [&] {
        check_flags(flags,
                    CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED);
        output(start) = allocate_checked(MemoryKind::pinned, size_bytes);
    });
}

CUresult cuMemFreeHost(void *start)
{
    return CALL(cuMemFreeHost, start)(Needs::context,
                                      [&] { free_checked(start, MemoryKind::pinned, false); });
}

CUresult cuMemHostRegister_v2(void *start, size_t size_bytes, unsigned flags)
{
    return CALL(cuMemHostRegister_v2, start, size_bytes, flags)(Needs::context, [&] {
        check_flags(flags, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP |
                               CU_MEMHOSTREGISTER_READ_ONLY);
        forbid_unsafe_call();
        if (!start || size_bytes == 0)
            refuse(CUDA_ERROR_INVALID_VALUE, "the range is empty");
        register_host_memory(current_context(), start, size_bytes);
    });
}

CUresult cuMemHostUnregister(void *start)
{
    return CALL(cuMemHostUnregister, start)(Needs::context,
                                            [&] { free_checked(start, MemoryKind::pinned, true); });
}

// With unified addressing all pinned memory is mapped, at its host address.
CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *address, void *pinned, unsigned flags)
{
    return CALL(cuMemHostGetDevicePointer_v2, address, pinned, flags)(Needs::context, [&] {
        check_flags(flags, 0);
        const Allocation *allocation = find_allocation(pinned);
        if (!allocation || allocation->kind != MemoryKind::pinned)
            refuse(CUDA_ERROR_INVALID_VALUE, "%p is not pinned memory", pinned);
        output(address) = CUdeviceptr(pinned);
    });
}

CUresult cuPointerGetAttribute(void *data, CUpointer_attribute attribute, CUdeviceptr address)
{
    return CALL(cuPointerGetAttribute, data, attribute,
                address)(Needs::driver, [&] { get_pointer_attribute(data, attribute, address); });
}

CUresult fake_check_may_allocate()
{
    std::lock_guard lock(driver_lock());
    try {
        require_initialised();
        current_context().check_health();
        forbid_unsafe_call();
        return CUDA_SUCCESS;
    } catch (const Refusal &refusal) {
        return refusal.result;
    }
}
