#include "engine.h"

#include "convolution.h"

#include <algorithm>
#include <cinttypes>

namespace fake_cudnn {
namespace {

constexpr int64_t vector_elements = 8, vector_bytes = 16, most_channels = 256;

bool is_half(const Tensor &tensor)
{
    return tensor.format == Format::bf16 || tensor.format == Format::f16;
}

void check_connected(const Graph &graph, const Tensor &tensor)
{
    if (tensor.is_virtual && !(graph.writes(tensor.uid) && graph.reads(tensor.uid)))
        refuse(CUDNN_STATUS_NOT_SUPPORTED_GRAPH_PATTERN,
               "virtual tensor %" PRId64 " must be both written and read", tensor.uid);
    if (tensor.is_by_value && graph.writes(tensor.uid))
        refuse(CUDNN_STATUS_NOT_SUPPORTED_GRAPH_PATTERN, "by-value tensor %" PRId64 " is written",
               tensor.uid);
}

// Intermediates may be declared f32, and so may a result that is an accumulator for later operations.
void check_fused_types(const Graph &graph, const Operation &matmul)
{
    const Format half = factor_format_of(graph);
    const auto is_factor = [&](const Tensor &tensor) {
        return tensor.format == half || (tensor.format == Format::f32 && tensor.is_virtual);
    };
    const Tensor &a = matmul.inputs[0], &b = matmul.inputs[1], &c = matmul.output;
    const bool is_intermediate = c.format == Format::f32 && graph.reads(c.uid);
    if (half == Format::f32 || !is_factor(a) || !is_factor(b) || (c.format != half && !is_intermediate) ||
        matmul.math_format != Format::f32)
        refuse(CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE,
               "fused matmuls are bf16 or f16 with f32 math, but tensor %" PRId64
               " is %s from %s and %s in %s",
               c.uid, name_of(c.format), name_of(a.format), name_of(b.format), name_of(matmul.math_format));
}

bool is_second_factor(const Graph &graph, const Tensor &tensor)
{
    for (const Operation &operation : graph.operations)
        if (operation.kind == Operation::Kind::matmul && operation.inputs[1].uid == tensor.uid)
            return true;
    return false;
}

bool is_bias(const Graph &graph, const Tensor &tensor)
{
    for (const Operation &operation : graph.operations)
        if (operation.kind == Operation::Kind::pointwise && operation.mode == CUDNN_POINTWISE_ADD &&
            operation.inputs[1].uid == tensor.uid)
            return true;
    return false;
}

// Channels are contiguous. They are the last axis, except in a matmul's transposed second factor.
void check_fused_layout(const Graph &graph, const Tensor &tensor)
{
    if (tensor.dims.size() != 4)
        refuse(CUDNN_STATUS_NOT_SUPPORTED_SHAPE, "tensor %" PRId64 " does not have 4 axes", tensor.uid);
    const bool is_transposed =
        tensor.strides[2] == 1 && tensor.dims[2] > 1 && is_second_factor(graph, tensor);
    const size_t channel_axis = is_transposed ? 2 : 3;
    for (size_t axis = 0; axis < 4; axis++) {
        const int64_t stride = tensor.strides[axis];
        if (axis == channel_axis ? stride != 1 : tensor.dims[axis] > 1 && stride % vector_elements != 0)
            refuse(CUDNN_STATUS_NOT_SUPPORTED_LAYOUT,
                   "tensor %" PRId64 " has stride %" PRId64
                   " on axis %zu; channels need 1, others a multiple of 8",
                   tensor.uid, stride, axis);
    }
    const int64_t channels = tensor.dims[channel_axis];
    if (!is_bias(graph, tensor) && (channels % vector_elements != 0 || channels > most_channels))
        refuse(CUDNN_STATUS_NOT_SUPPORTED_SHAPE,
               "tensor %" PRId64 " has %" PRId64 " channels, not a multiple of 8 up to 256", tensor.uid,
               channels);
    if (tensor.alignment_bytes % vector_bytes != 0)
        refuse(CUDNN_STATUS_NOT_SUPPORTED_LAYOUT, "tensor %" PRId64 " is not declared 16-byte aligned",
               tensor.uid);
}

} // namespace

Format factor_format_of(const Graph &graph)
{
    if (graph.matmul_count() >= 2)
        for (const auto &[uid, tensor] : graph.tensors)
            if (tensor.is_in_device_memory() && is_half(tensor))
                return tensor.format;
    return Format::f32;
}

void check_support(const Graph &graph)
{
    for (const auto &[uid, tensor] : graph.tensors)
        check_connected(graph, tensor);
    if (is_convolution(graph))
        check_convolution_support(graph);
    if (graph.matmul_count() < 2)
        return;
    for (const Operation &operation : graph.operations)
        if (operation.kind == Operation::Kind::matmul) {
            check_fused_types(graph, operation);
            if (operation.output.is_in_device_memory())
                check_fused_layout(graph, operation.output);
        }
    for (const auto &[uid, tensor] : graph.tensors)
        if (tensor.is_in_device_memory() && is_half(tensor))
            check_fused_layout(graph, tensor);
}

bool is_accumulator(const Graph &graph, const Operation &operation)
{
    const Tensor &result = operation.output;
    return needs_three_kernels(graph) && operation.kind == Operation::Kind::matmul &&
           result.format == Format::f32 && result.is_in_device_memory() && graph.reads(result.uid);
}

const Tensor &scores_of(const Graph &graph)
{
    const auto is_matmul = [](const Operation &operation) {
        return operation.kind == Operation::Kind::matmul;
    };
    return std::find_if(graph.operations.begin(), graph.operations.end(), is_matmul)->output;
}

bool needs_three_kernels(const Graph &graph)
{
    return graph.matmul_count() > 2;
}

int64_t workspace_bytes_of(const Graph &graph)
{
    constexpr int64_t least_bytes = 256, tile_rows = 64, tile_columns = 128;
    if (!needs_three_kernels(graph) || scores_of(graph).dims.size() != 4)
        return least_bytes;
    for (const Operation &operation : graph.operations)
        if (is_accumulator(graph, operation))
            return least_bytes + element_count(operation.output.dims) * size_bytes_of(Format::f32);
    const Shape &dims = scores_of(graph).dims;
    const auto padded = [](int64_t count, int64_t tile) { return (count + tile - 1) / tile * tile; };
    return least_bytes + dims[0] * dims[1] * padded(dims[2], tile_rows) * padded(dims[3], tile_columns) *
                             size_bytes_of(Format::bf16);
}

} // namespace fake_cudnn
