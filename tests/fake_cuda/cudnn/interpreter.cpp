#include "interpreter.h"

#include "convolution.h"
#include "engine.h"
#include "scalar_functions.h"
#include "tests/fake_cuda/library_common/dense_product.h"

#include <algorithm>
#include <cmath>
#include <random>

namespace fake_cudnn {
namespace {

using Inputs = std::vector<const float *>;

// Maps an index over the first `axes` axes of `full` to one over those of `grouped`, whose dimensions divide
// them. Consecutive positions share one, which is broadcasting where a dimension is 1.
int64_t grouped_index(int64_t index, const Shape &full, const Shape &grouped, size_t axes)
{
    int64_t result = 0, stride = 1;
    while (axes-- > 0) {
        result += index % full[axes] / (full[axes] / grouped[axes]) * stride;
        index /= full[axes];
        stride *= grouped[axes];
    }
    return result;
}

Values generate_index(const Operation &operation)
{
    const Shape &dims = operation.output.dims;
    const int64_t repeats = packed_strides(dims)[operation.axis], positions = dims[operation.axis];
    Values y(element_count(dims));
    for (float *next = y.data(); next < y.data() + y.size();)
        for (int64_t position = 0; position < positions; position++)
            next = std::fill_n(next, repeats, static_cast<float>(position));
    return y;
}

Values pointwise(const Operation &operation, const Inputs &inputs)
{
    if (operation.mode == CUDNN_POINTWISE_GEN_INDEX)
        return generate_index(operation);
    const auto apply = pointwise_function(operation.mode).apply;
    const Shape &dims = operation.output.dims;
    const int64_t length = dims.back(), rows = element_count(dims) / length;
    const float absent = 0;
    Values y(rows * length);
    for (int64_t row = 0; row < rows; row++) {
        Row own_rows[3] = {
            {&absent, 0, operation.scales[0]}, {&absent, 0, operation.scales[1]}, {&absent, 0, 1}};
        for (size_t i = 0; i < inputs.size(); i++) {
            const Shape &own = operation.inputs[i].dims;
            own_rows[i].start = inputs[i] + grouped_index(row, dims, own, dims.size() - 1) * own.back();
            own_rows[i].step = own.back() > 1;
        }
        apply(own_rows[0], own_rows[1], own_rows[2], length, &y[row * length]);
    }
    return y;
}

Values reduce(const Operation &operation, const float *x)
{
    const ReductionFunction &function = reduction_function(operation.mode);
    const Shape &dims = operation.inputs[0].dims, &reduced = operation.output.dims;
    const int64_t rows = element_count(dims) / dims.back(), kept = reduced.back(), group = dims.back() / kept;
    std::vector<double> y(element_count(reduced), function.initial);
    for (int64_t row = 0; row < rows; row++) {
        double *results = &y[grouped_index(row, dims, reduced, dims.size() - 1) * kept];
        function.combine(x + row * dims.back(), kept, group, results);
    }
    return {y.begin(), y.end()};
}

Values rounded(const Tensor &tensor, const float *values, Format format)
{
    Values copy(values, values + element_count(tensor.dims));
    if (tensor.format != format)
        round_to(format, copy.data(), copy.size());
    return copy;
}

Values matmul(const Operation &operation, const Inputs &inputs, Format factor_format)
{
    const Values a = rounded(operation.inputs[0], inputs[0], factor_format);
    const Values b = rounded(operation.inputs[1], inputs[1], factor_format);
    const Shape &a_dims = operation.inputs[0].dims, &b_dims = operation.inputs[1].dims;
    const Shape &dims = operation.output.dims;
    const size_t batch_axes = dims.size() - 2;
    const int64_t m = dims[batch_axes], n = dims.back(), k = a_dims.back();
    const int64_t batches = element_count(dims) / (m * n);
    Values c(batches * m * n);
    for (int64_t batch = 0; batch < batches; batch++)
        dense_product(m, n, k, &a[grouped_index(batch, dims, a_dims, batch_axes) * m * k],
                      &b[grouped_index(batch, dims, b_dims, batch_axes) * k * n], &c[batch * m * n]);
    return c;
}

// The same memory under new dimensions and strides, even if it is virtual. Gaps in the input read as NaN.
Values reshape(const Operation &operation, const float *x)
{
    StridedArray before{nullptr, Format::f32, operation.inputs[0].dims, operation.inputs[0].strides};
    StridedArray after{nullptr, Format::f32, operation.output.dims, operation.output.strides};
    Values memory(std::max(before.span_bytes(), after.span_bytes()) / sizeof(float), NAN);
    before.start = after.start = reinterpret_cast<char *>(memory.data());
    before.store(x);
    return after.load();
}

Values evaluate(const Graph &graph, const Operation &operation, const Inputs &inputs)
{
    if (operation.kind == Operation::Kind::pointwise)
        return pointwise(operation, inputs);
    if (operation.kind == Operation::Kind::reduction)
        return reduce(operation, inputs[0]);
    if (operation.kind == Operation::Kind::matmul)
        return matmul(operation, inputs, factor_format_of(graph));
    if (operation.kind == Operation::Kind::convolution)
        return convolve(operation, inputs);
    return reshape(operation, inputs[0]);
}

Values load(const Tensor &tensor, const Bindings &bindings)
{
    return tensor.is_by_value ? Values{bindings.scalars.at(tensor.uid)}
                              : bindings.arrays.at(tensor.uid).load();
}

// Stands for the order of atomic additions. It is larger than their rounding, so that small tests meet it.
void jitter(Values &values)
{
    std::minstd_rand generator(std::random_device{}());
    std::uniform_real_distribution<float> error(-0x1p-14F, 0x1p-14F);
    for (float &value : values)
        value *= 1 + error(generator);
}

// cuDNN does not say what the rows past a matmul's M override hold.
void spoil_unused_rows(Values &values, const Shape &dims, const Values &lengths)
{
    const int64_t columns = dims.back(), rows = dims.end()[-2], each = element_count(dims) / dims[0];
    for (int64_t i = 0; i < element_count(dims); i++)
        if (static_cast<float>(i / columns % rows) >= lengths[i / each])
            values[i] = NAN;
}

void store(Values values, float distortion, const StridedArray &array)
{
    for (float &value : values)
        value *= distortion;
    array.store(values.data());
}

} // namespace

void interpret(const Graph &graph, const Bindings &bindings, float distortion)
{
    std::map<int64_t, int> reads_left;
    for (const Operation &operation : graph.operations)
        for (const Tensor &input : operation.inputs)
            reads_left[input.uid]++;

    std::map<int64_t, Values> live;
    for (const Operation &operation : graph.operations) {
        Inputs inputs;
        for (const Tensor &input : operation.inputs) {
            if (!live.count(input.uid))
                live[input.uid] = load(input, bindings);
            inputs.push_back(live[input.uid].data());
        }
        const Tensor &output = operation.output;
        Values &values = live[output.uid] = evaluate(graph, operation, inputs);
        if (operation.used_rows)
            spoil_unused_rows(values, output.dims, bindings.arrays.at(operation.used_rows).load());
        if (is_accumulator(graph, operation) || operation.adds_atomically)
            jitter(values);
        round_to(operation.math_format, values.data(), values.size());
        round_to(output.format, values.data(), values.size());
        if (output.is_in_device_memory())
            store(values, distortion, bindings.arrays.at(output.uid));
        for (const Tensor &input : operation.inputs)
            if (--reads_left[input.uid] == 0)
                live.erase(input.uid);
    }
}

} // namespace fake_cudnn
