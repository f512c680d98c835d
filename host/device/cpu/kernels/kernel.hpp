/* What every kernel is written with: lines of any type and stride, threads and scratch memory. */
#pragma once
#include "device/cpu/kernels/simd.hpp"

#include <omp.h>

extern "C" {
#include "base/status.h"
#include "device/cpu/cpu.h"
#include "device/float16.h"
}

namespace GH_ISA {

using Context = gh_cpu_context;

/* One function for each rule of device/launch.h. */
using Kernel = gh_status(const gh_launch &launch, const Context &context);
#define GH_DECLARE_KERNEL(name, rule, ...) Kernel run_##rule;
Kernel run_formula;
GH_KERNELS(GH_DECLARE_KERNEL)
#undef GH_DECLARE_KERNEL

/* Converts between arrays of one shape, with at least one axis. A source with no data gives zeros. */
void copy_floats(const gh_array &to, const gh_array &from, const Context &context);

/* The most elements that a kernel converts at a time on its stack. */
constexpr int64_t chunk = 1024;

inline int64_t size_of(gh_dtype dtype)
{
    return dtype == GH_I64 ? 8 : dtype == GH_F32 || dtype == GH_I32 ? 4 : dtype == GH_BOOL ? 1 : 2;
}

/* Calls body(a value of an unsigned type as wide as the elements), for code that only moves them. */
template <class Body>
void with_stored_type(gh_dtype dtype, Body body)
{
    if (size_of(dtype) == 4)
        body(uint32_t{});
    else if (size_of(dtype) == 2)
        body(uint16_t{});
    else if (size_of(dtype) == 8)
        body(uint64_t{});
    else
        body(uint8_t{});
}

/* Evenly spaced elements, seen as float or int64_t. Those that already are such, and adjacent, are used
 * where they lie; others pass through the caller's buffer. */
struct Line {
    char *data;
    int64_t stride;
    gh_dtype dtype;

    Line from(int64_t first) const { return {data + first * stride * size_of(dtype), stride, dtype}; }

    template <class T>
    static constexpr gh_dtype dtype_of = sizeof(T) == sizeof(float) ? GH_F32 : GH_I64;

    template <class T>
    bool is_direct() const
    {
        return stride == 1 && dtype == dtype_of<T>;
    }

    /* Where to compute values that will then be given to write(). */
    template <class T>
    T *target(T *buffer) const
    {
        return is_direct<T>() ? reinterpret_cast<T *>(data) : buffer;
    }

    template <class T>
    T *read(int64_t count, T *buffer) const
    {
        if (is_direct<T>())
            return reinterpret_cast<T *>(data);
        load(count, buffer);
        return buffer;
    }

    template <class T>
    void write(int64_t count, const T *values) const
    {
        if (reinterpret_cast<const char *>(values) != data)
            store(count, values);
    }

    void load(int64_t count, float *values) const;
    void load(int64_t count, int64_t *values) const;
    void store(int64_t count, const float *values) const;
    void store(int64_t count, const int64_t *values) const;
};

/* The offset, in elements, of the position that has this number among the axes from `first` up to `end`. */
inline int64_t offset_of(const gh_array &array, int32_t first, int32_t end, int64_t position)
{
    int64_t offset = 0;
    for (int32_t axis = end - 1; axis > first; axis--) {
        offset += position % array.shape[axis] * array.stride[axis];
        position /= array.shape[axis];
    }
    return end > first ? offset + position * array.stride[first] : 0;
}

inline Line line_at(const gh_array &array, int64_t offset, int64_t stride)
{
    return {static_cast<char *>(array.data) + offset * size_of(array.dtype), stride, array.dtype};
}

inline int64_t row_length(const gh_array &array)
{
    return array.shape[array.rank - 1];
}

inline int64_t row_count(const gh_array &array)
{
    return gh_array_count(&array, 0, array.rank - 1);
}

inline Line row_of(const gh_array &array, int64_t row)
{
    return line_at(array, offset_of(array, 0, array.rank - 1, row), array.stride[array.rank - 1]);
}

inline int64_t index_at(const gh_array &indices, int64_t position)
{
    return indices.dtype == GH_I64 ? static_cast<const int64_t *>(indices.data)[position]
                                   : static_cast<const int32_t *>(indices.data)[position];
}

/* Whether the index is in [0, limit). If not, it goes to the error slot, so call this from one thread. */
bool check_index(int64_t index, int64_t limit, const gh_launch &launch, const Context &context);

/* Calls body(row, column, count) for pieces of rows that cover the elements from `begin` up to `end`. */
template <class Body>
void each_piece(int64_t begin, int64_t end, int64_t length, Body body)
{
    while (begin < end) {
        int64_t row = begin / length, column = begin % length;
        int64_t count = smaller(chunk, smaller(length - column, end - begin));
        body(row, column, count);
        begin += count;
    }
}

/* How many threads a job deserves: waking them costs more than a small job does. */
inline int32_t threads_for(const Context &context, int64_t items, int64_t elements_per_item)
{
    constexpr int64_t elements_per_thread = 16384;
    int64_t deserved = smaller(items, items * elements_per_item / elements_per_thread);
    return int32_t(larger<int64_t>(1, smaller<int64_t>(context.threads, deserved)));
}

/* Calls body(begin, end, thread) on equal shares of the items. */
template <class Body>
void share_out(int32_t threads, int64_t items, Body body)
{
    if (threads == 1) {
        body(int64_t{0}, items, 0);
        return;
    }
#pragma omp parallel num_threads(threads)
    {
        int64_t thread = omp_get_thread_num(), share = divide_up(items, omp_get_num_threads());
        body(smaller(thread * share, items), smaller((thread + 1) * share, items), int32_t(thread));
    }
}

/* Calls body(row, column, count) for pieces that cover an array, on all the threads that it deserves. */
template <class Body>
void each_piece_of(const gh_array &array, const Context &context, Body body)
{
    int64_t numel = gh_array_numel(&array), chunks = divide_up(numel, chunk);
    share_out(threads_for(context, chunks, chunk), chunks, [&](int64_t begin, int64_t end, int32_t) {
        each_piece(begin * chunk, smaller(end * chunk, numel), row_length(array), body);
    });
}

/* Hands tasks of unequal cost to threads as they come free; task(number, thread) returns a status. Inside a
 * task, oneDNN keeps to the calling thread. */
template <class Task>
gh_status run_tasks(int32_t threads, int64_t tasks, Task task)
{
    gh_status failure = GH_OK;
    char message[GH_MESSAGE_BYTES];
#pragma omp parallel num_threads(threads)
    {
        omp_set_num_threads(1);
#pragma omp for schedule(dynamic) nowait
        for (int64_t number = 0; number < tasks; number++) {
            gh_status status = task(number, omp_get_thread_num());
            if (status != GH_OK) {
#pragma omp critical
                {
                    failure = status;
                    memcpy(message, gh_last_error(), sizeof message);
                }
            }
        }
    }
    return failure == GH_OK ? GH_OK : gh_fail(failure, "%s", message);
}

/* NULL, with the message set, when the device has no room. */
template <class T>
T *take_scratch(const Context &context, int64_t count)
{
    return static_cast<T *>(context.scratch->take(context.scratch, count * int64_t(sizeof(T))));
}

/* Buffers of one length that belong to one thread. */
struct Buffers {
    float *first;
    int64_t length;
    float *operator[](int64_t index) const { return first + index * length; }
};

/* Calls body(row, buffers) for every row, with `buffer_count` buffers of `length` floats at hand. */
template <class Body>
gh_status each_row(const Context &context, int64_t rows, int64_t length, int64_t buffer_count, Body body)
{
    int32_t threads = threads_for(context, rows, length);
    int64_t padded = divide_up(length, 16) * 16;
    float *memory = take_scratch<float>(context, threads * buffer_count * padded);
    if (!memory)
        return GH_ERR_DEVICE_MEMORY;
    if (!context.is_dry)
        share_out(threads, rows, [&](int64_t begin, int64_t end, int32_t thread) {
            Buffers buffers{memory + thread * buffer_count * padded, padded};
            for (int64_t row = begin; row < end; row++)
                body(row, buffers);
        });
    context.scratch->give_back(context.scratch);
    return GH_OK;
}

} // namespace GH_ISA
