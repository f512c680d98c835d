// Device and pinned memory. Each allocation starts as NaN, lies between guards, and is never given out again.
//
// Device memory is mapped with no access. Work opens the pieces that it touches, and the end of the driver
// call closes them, so the cost follows what is used and not what is allocated.
#pragma once
#include "context.hpp"

namespace fake {

struct Allocation {
    char *start;
    size_t size_bytes;
    MemoryKind kind;
    Context *context;
    bool is_registered = false; // the program's own memory, pinned in place

    bool holds(const void *address, size_t count) const
    {
        size_t offset = uintptr_t(address) - uintptr_t(start);
        return offset < size_bytes && count <= size_bytes - offset;
    }
};

inline char *to_pointer(CUdeviceptr address)
{
    return reinterpret_cast<char *>(address); // NOLINT(performance-no-int-to-ptr)
}

const Allocation &allocate(Context &context, MemoryKind kind, size_t size_bytes);
void register_host_memory(Context &context, void *start, size_t size_bytes);
void free_allocation(const Allocation &allocation);
void free_allocations(Context &context);

// The live allocation that holds the address, or NULL.
const Allocation *find_allocation(const void *address);

void open_device_range(const Allocation &allocation, const char *start, size_t size_bytes);

// While a library's kernel runs, fake_is_device_range also opens what it is asked about.
void open_ranges_that_are_checked(bool opens);

// An open allocation whose neighbouring bytes, too close for a guard page, have been written; or NULL.
const Allocation *find_overrun();

void close_device_memory();

} // namespace fake
