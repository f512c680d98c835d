// The pointwise modes and reduction operators that the fake models. Looking up any other is refused.
#pragma once
#include <cstddef>
#include <cstdint>

namespace fake_cudnn {

// The values of one input along the last axis.
struct Row {
    const float *start;
    int64_t step; // 0 to broadcast
    float scale;
};

struct PointwiseFunction {
    int mode;
    size_t input_count;
    void (*apply)(Row x, Row b, Row t, int64_t count, float *y); // NULL for GEN_INDEX, which reads no values
};

struct ReductionFunction {
    int mode;
    double initial;
    // Folds each of `count` runs of `group` values into its own result.
    void (*combine)(const float *x, int64_t count, int64_t group, double *results);
};

const PointwiseFunction &pointwise_function(int mode);
const ReductionFunction &reduction_function(int mode);

} // namespace fake_cudnn
