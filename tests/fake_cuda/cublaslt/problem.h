// The product that a set of descriptors asks for: D = alpha * op(A) * op(B) + beta * C + bias.
#pragma once
#include "descriptors.h"
#include "tests/fake_cuda/library_common/strided_array.h"

namespace fake_cublaslt {

struct Problem {
    int64_t batches, m, n, k;
    // Each is [batch, column, row] after any transpose, so that column-major memory is read in order.
    // Only the bias, which repeats in every column, has an address yet.
    StridedArray a, b, c, d, bias;
    bool has_bias;
    Format multiplied_as; // what A and B are rounded to
    std::string variant;  // such as "bf16_f32_tn_bias", for kernel names
    uint64_t fingerprint; // of all that an algo may depend on
};

// Refuses descriptors that contradict each other or that the documents do not list as supported.
Problem problem_of(const Operation &operation, const Layout &a, const Layout &b, const Layout &c,
                   const Layout &d);

} // namespace fake_cublaslt
