// Copies and memsets. Each waits just as much as "API synchronization behavior" in NVIDIA's manual promises.
#include "address_space.hpp"
#include "capture.hpp"

#include <cstring>

using namespace fake;

namespace {

enum class Side { host, device, either };

// One end of a copy.
struct End {
    char *start;
    Side side;

    End(const void *host) : start(static_cast<char *>(const_cast<void *>(host))), side(Side::host) {}
    End(CUdeviceptr address, Side side = Side::device) : start(to_pointer(address)), side(side) {}

    MemoryKind checked_kind(size_t size_bytes) const
    {
        void *address = start;
        const Allocation *allocation = find_allocation(start);
        if (!start || (!allocation && side == Side::device))
            refuse(CUDA_ERROR_INVALID_VALUE, "%p is not in a live allocation", address);
        if (!allocation)
            return MemoryKind::pageable;
        if (side == Side::host && allocation->kind == MemoryKind::device)
            refuse(CUDA_ERROR_INVALID_VALUE, "%p is device memory, where host memory is expected", address);
        if (!allocation->holds(start, size_bytes))
            refuse(CUDA_ERROR_INVALID_VALUE, "%zu bytes at %p pass the end of an allocation of %zu",
                   size_bytes, address, allocation->size_bytes);
        return allocation->kind;
    }
};

// How a call is ordered: in a stream, or as the functions without one are.
struct Order {
    CUstream stream;
    bool is_async;

    Order() : stream(nullptr), is_async(false) {}
    Order(CUstream stream) : stream(stream), is_async(true) {}
};

char *opened(char *start, size_t size_bytes, MemoryKind kind)
{
    if (kind == MemoryKind::pageable)
        return start;
    const Allocation *allocation = find_allocation(start);
    if (!allocation)
        refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "a copy or memset uses %p, which has been freed",
               static_cast<void *>(start));
    open_device_range(*allocation, start, size_bytes);
    return start;
}

std::shared_ptr<Work> describe_transfer(CUgraphNodeType type, End to, size_t size_bytes, Order order)
{
    auto work = std::make_shared<Work>();
    work->type = type;
    work->size_bytes = size_bytes;
    work->is_async = order.is_async;
    work->destination = to.checked_kind(size_bytes);
    return work;
}

void copy_bytes(End to, End from, size_t size_bytes, Order order = {})
{
    std::shared_ptr<Stream> stream = stream_of(order.stream);
    if (!order.is_async)
        forbid_unsafe_call();
    if (size_bytes == 0)
        return;
    std::shared_ptr<Work> work = describe_transfer(CU_GRAPH_NODE_TYPE_MEMCPY, to, size_bytes, order);
    MemoryKind destination = work->destination, source = work->source = from.checked_kind(size_bytes);
    bool is_captured = takes_capture(*stream), is_upload = destination == MemoryKind::device;

    std::shared_ptr<std::vector<char>> staged;
    if (source == MemoryKind::pageable && is_upload && !is_captured) {
        if (!order.is_async)
            wait_for_stream(*stream);
        staged = std::make_shared<std::vector<char>>(from.start, from.start + size_bytes);
    }
    work->run = [=] {
        memmove(opened(to.start, size_bytes, destination),
                staged ? staged->data() : opened(from.start, size_bytes, source), size_bytes);
    };
    submit(*stream, work);

    bool must_wait =
        is_upload ? source == MemoryKind::pinned && !order.is_async
                  : destination == MemoryKind::pageable || source != MemoryKind::device || !order.is_async;
    if (must_wait && !is_captured)
        wait_for_stream(*stream);
}

template <class Element>
void fill_elements(CUdeviceptr address, Element value, size_t count, Order order = {})
{
    std::shared_ptr<Stream> stream = stream_of(order.stream);
    if (address % sizeof value || count > SIZE_MAX / sizeof value)
        refuse(CUDA_ERROR_INVALID_VALUE, "%#llx is not aligned to %zu bytes, or %zu elements are too many",
               address, sizeof value, count);
    if (count == 0)
        return;
    size_t size_bytes = count * sizeof value;
    std::shared_ptr<Work> work = describe_transfer(CU_GRAPH_NODE_TYPE_MEMSET, address, size_bytes, order);
    work->fill_value = value;
    work->run = [=, kind = work->destination] {
        char *start = opened(to_pointer(address), size_bytes, kind);
        memcpy(start, &value, sizeof value);
        for (size_t done = sizeof value; done < size_bytes; done *= 2)
            memcpy(start + done, start, std::min(done, size_bytes - done));
    };
    submit(*stream, work);
    if (!order.is_async && work->destination == MemoryKind::pinned)
        wait_for_stream(*stream);
}

} // namespace

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size_bytes)
{
    return CALL(cuMemcpy, to, from, size_bytes)(Needs::context, [&] {
        copy_bytes({to, Side::either}, {from, Side::either}, size_bytes);
    });
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size_bytes, CUstream stream)
{
    return CALL(cuMemcpyAsync, to, from, size_bytes, stream)(Needs::context, [&] {
        copy_bytes({to, Side::either}, {from, Side::either}, size_bytes, stream);
    });
}

#define COPIES(direction, To, From)                                                                          \
    CUresult cuMemcpy##direction##_v2(To to, From from, size_t size_bytes)                                   \
    {                                                                                                        \
        return CALL(cuMemcpy##direction##_v2, to, from,                                                      \
                    size_bytes)(Needs::context, [&] { copy_bytes(to, from, size_bytes); });                  \
    }                                                                                                        \
    CUresult cuMemcpy##direction##Async_v2(To to, From from, size_t size_bytes, CUstream stream)             \
    {                                                                                                        \
        return CALL(cuMemcpy##direction##Async_v2, to, from, size_bytes,                                     \
                    stream)(Needs::context, [&] { copy_bytes(to, from, size_bytes, stream); });              \
    }
COPIES(HtoD, CUdeviceptr, const void *)
COPIES(DtoH, void *, CUdeviceptr)
COPIES(DtoD, CUdeviceptr, CUdeviceptr)

#define MEMSETS(bits)                                                                                        \
    CUresult cuMemsetD##bits##_v2(CUdeviceptr address, uint##bits##_t value, size_t count)                   \
    {                                                                                                        \
        return CALL(cuMemsetD##bits##_v2, address, value,                                                    \
                    count)(Needs::context, [&] { fill_elements(address, value, count); });                   \
    }                                                                                                        \
    CUresult cuMemsetD##bits##Async(CUdeviceptr address, uint##bits##_t value, size_t count,                 \
                                    CUstream stream)                                                         \
    {                                                                                                        \
        return CALL(cuMemsetD##bits##Async, address, value, count,                                           \
                    stream)(Needs::context, [&] { fill_elements(address, value, count, stream); });          \
    }
MEMSETS(8)
MEMSETS(16)
MEMSETS(32)
