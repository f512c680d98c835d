#include "strided_array.h"

#include "tests/fake_cuda/library_work.h"

#include <algorithm>

namespace fake_library {
namespace {

// An array as contiguous runs of equal length, in order of address.
struct Runs {
    std::vector<uintptr_t> starts;
    uintptr_t length_bytes;
};

Runs runs_of(const StridedArray &array)
{
    const int64_t element_bytes = size_bytes_of(array.format);
    Shape outer = array.dims;
    int64_t length = 1;
    for (size_t axis = 0; axis < outer.size() && length == 1; axis++)
        if (array.strides[axis] == 1)
            std::swap(length, outer[axis]);

    Runs runs{std::vector<uintptr_t>(element_count(outer)), static_cast<uintptr_t>(length * element_bytes)};
    for (size_t i = 0; i < runs.starts.size(); i++)
        runs.starts[i] = reinterpret_cast<uintptr_t>(array.start) +
                         offset_of(i, outer, array.strides, outer.size()) * element_bytes;
    std::sort(runs.starts.begin(), runs.starts.end());
    return runs;
}

// Whether each axis steps over all that those with smaller strides reach.
bool axes_nest(const StridedArray &array)
{
    std::vector<std::pair<int64_t, int64_t>> axes;
    for (size_t axis = 0; axis < array.dims.size(); axis++)
        if (array.dims[axis] > 1)
            axes.emplace_back(array.strides[axis], array.dims[axis]);
    std::sort(axes.begin(), axes.end());
    int64_t span = 1;
    for (auto [stride, size] : axes) {
        if (stride < span)
            return false;
        span += (size - 1) * stride;
    }
    return true;
}

char *row_start(const StridedArray &array, int64_t row)
{
    return array.start +
           offset_of(row, array.dims, array.strides, array.dims.size() - 1) * size_bytes_of(array.format);
}

} // namespace

int64_t element_count(const Shape &dims)
{
    int64_t count = 1;
    for (const int64_t dim : dims)
        count *= dim;
    return count;
}

Shape packed_strides(const Shape &dims)
{
    Shape strides(dims.size(), 1);
    for (size_t axis = dims.size() - 1; axis > 0; axis--)
        strides[axis - 1] = strides[axis] * dims[axis];
    return strides;
}

int64_t offset_of(int64_t index, const Shape &dims, const Shape &strides, size_t axes)
{
    int64_t offset = 0;
    while (axes-- > 0) {
        offset += index % dims[axes] * strides[axes];
        index /= dims[axes];
    }
    return offset;
}

StridedArray StridedArray::of_bytes(void *start, int64_t size_bytes)
{
    return {static_cast<char *>(start), Format::boolean, {size_bytes}, {1}};
}

int64_t StridedArray::span_bytes() const
{
    int64_t span = 1, reach = 0;
    for (size_t axis = 0; axis < dims.size(); axis++)
        if (__builtin_mul_overflow(dims[axis] - 1, strides[axis], &reach) ||
            __builtin_add_overflow(span, reach, &span))
            return INT64_MAX;
    return __builtin_mul_overflow(span, size_bytes_of(format), &span) ? INT64_MAX : span;
}

bool StridedArray::is_on_device() const
{
    return start && fake_is_device_range(start, span_bytes());
}

bool StridedArray::is_aligned_to(int64_t alignment_bytes) const
{
    return reinterpret_cast<uintptr_t>(start) % alignment_bytes == 0;
}

bool StridedArray::overlaps(const StridedArray &other) const
{
    if (start + span_bytes() <= other.start || other.start + other.span_bytes() <= start)
        return false;
    const Runs ours = runs_of(*this), theirs = runs_of(other);
    for (size_t i = 0, j = 0; i < ours.starts.size() && j < theirs.starts.size();) {
        if (ours.starts[i] + ours.length_bytes <= theirs.starts[j])
            i++;
        else if (theirs.starts[j] + theirs.length_bytes <= ours.starts[i])
            j++;
        else
            return true;
    }
    return false;
}

bool StridedArray::overlaps_itself() const
{
    if (axes_nest(*this))
        return false;
    const Runs runs = runs_of(*this);
    for (size_t i = 1; i < runs.starts.size(); i++)
        if (runs.starts[i - 1] + runs.length_bytes > runs.starts[i])
            return true;
    return false;
}

StridedArray StridedArray::slice(size_t axis, int64_t first, int64_t count) const
{
    StridedArray part = *this;
    part.start += first * strides[axis] * size_bytes_of(format);
    part.dims[axis] = count;
    return part;
}

Values StridedArray::load() const
{
    const int64_t count = element_count(dims), length = dims.back();
    Values values(count);
    for (int64_t row = 0; row < count / length; row++)
        gather(format, row_start(*this, row), strides.back(), length, &values[row * length]);
    return values;
}

void StridedArray::store(const float *values) const
{
    const int64_t count = element_count(dims), length = dims.back();
    for (int64_t row = 0; row < count / length; row++)
        scatter(format, values + row * length, length, row_start(*this, row), strides.back());
}

} // namespace fake_library
