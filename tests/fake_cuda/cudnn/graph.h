// An operation graph as plain data, which refers to no descriptor.
#pragma once
#include "library.h"
#include "tests/fake_cuda/library_common/strided_array.h"

#include <map>

namespace fake_cudnn {

struct Tensor {
    int64_t uid = 0, alignment_bytes = 0;
    Format format = Format::f32;
    Shape dims, strides;
    bool is_virtual = false, is_by_value = false;

    bool is_in_device_memory() const { return !is_virtual && !is_by_value; }
};

struct Operation {
    enum class Kind : uint8_t { pointwise, reduction, matmul, reshape, convolution };

    Kind kind = Kind::pointwise;
    std::vector<Tensor> inputs; // x, b and t as far as the mode takes them, or A and B
    Tensor output;
    Format math_format = Format::f32;
    int mode = 0;             // a cudnnPointwiseMode_t or a cudnnReduceTensorOp_t
    int64_t axis = -1;        // of GEN_INDEX
    float scales[2] = {1, 1}; // of x and b
    int64_t used_rows = 0;    // of a matmul: the uid of its M override, or 0

    // Of a convolution, whose mode says which of x, w and y it writes.
    Shape stride, padding, dilation;
    bool rounds_to_tf32 = false, adds_atomically = false;
};

struct Graph {
    std::vector<Operation> operations; // each after those that it reads from
    std::map<int64_t, Tensor> tensors; // by uid

    // Refuses a cycle, a tensor with two writers, and a uid that names different tensors.
    explicit Graph(std::vector<Operation> unordered);

    bool writes(int64_t uid) const;
    bool reads(int64_t uid) const;
    int matmul_count() const;
};

// Refuses an operation whose tensors do not fit together.
void check_shapes(const Operation &operation);

} // namespace fake_cudnn
