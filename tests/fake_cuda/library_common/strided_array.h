// Memory seen through dimensions and strides: a cuBLASLt matrix, a cuDNN tensor or a workspace.
#pragma once
#include "number_format.h"

#include <cstddef>
#include <vector>

namespace fake_library {

using Shape = std::vector<int64_t>;
using Values = std::vector<float>; // packed, the last axis fastest

int64_t element_count(const Shape &dims);
Shape packed_strides(const Shape &dims);

// Where the `index`th element in packed order lies, counting over the first `axes` axes only.
int64_t offset_of(int64_t index, const Shape &dims, const Shape &strides, size_t axes);

// Dimensions are positive and strides, in elements, are not negative.
struct StridedArray {
    char *start = nullptr;
    Format format = Format::f32;
    Shape dims, strides;

    static StridedArray of_bytes(void *start, int64_t size_bytes);

    // From the first element to the end of the last, or INT64_MAX if that would overflow.
    int64_t span_bytes() const;
    bool is_on_device() const;
    bool is_aligned_to(int64_t alignment_bytes) const;

    // These are exact: arrays may interleave without sharing a byte.
    bool overlaps(const StridedArray &other) const;
    bool overlaps_itself() const;

    StridedArray slice(size_t axis, int64_t first, int64_t count) const;
    Values load() const;
    void store(const float *values) const;
};

} // namespace fake_library
