// The element formats of the fake libraries. All arithmetic is on floats, so integers are exact up to 2^24.
#pragma once
#include <cstdint>

namespace fake_library {

enum class Format : uint8_t { f32, tf32, bf16, f16, i32, i64, boolean };

int64_t size_bytes_of(Format format);
const char *name_of(Format format);

// Replaces each value by what the format would hold: the nearest, ties to even, or for integers the
// truncated.
void round_to(Format format, float *values, int64_t count);

// Convert between packed floats and elements that lie `stride` elements apart, at any alignment.
void gather(Format format, const char *elements, int64_t stride, int64_t count, float *values);
void scatter(Format format, const float *values, int64_t count, char *elements, int64_t stride);

} // namespace fake_library
