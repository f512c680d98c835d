#pragma once
#include <cstdint>

namespace fake_library {

// c[m, n] = a[m, k] * b[k, n], all packed and row-major, accumulated in f32. Every CPU gives the same bits.
void dense_product(int64_t m, int64_t n, int64_t k, const float *a, const float *b, float *c);

} // namespace fake_library
