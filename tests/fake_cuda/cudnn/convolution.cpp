#include "convolution.h"

#include "tests/fake_cuda/library_common/dense_product.h"

#include <algorithm>
#include <cinttypes>

namespace fake_cudnn {
namespace {

enum Role : uint8_t { x_role, w_role, y_role };

struct ConvolutionNames {
    Role written;
    Descriptor::Name tensors[3], settings, alpha, beta;
};

#define NAMES(written, kind, x, w, y)                                                                        \
    ConvolutionNames                                                                                         \
    {                                                                                                        \
        written, {kind##x, kind##w, kind##y}, kind##CONV_DESC, kind##ALPHA, kind##BETA                       \
    }

ConvolutionNames names_for(cudnnBackendDescriptorType_t type)
{
    if (type == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
        return NAMES(y_role, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_, X, W, Y);
    if (type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR)
        return NAMES(x_role, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_, DX, W, DY);
    return NAMES(w_role, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_, X, DW, DY);
}

#undef NAMES

// The inputs are the other two roles, in order.
const Tensor &tensor_in(const Operation &operation, Role role)
{
    return role == operation.mode ? operation.output : operation.inputs[role - (role > operation.mode)];
}

Shape pair_in(const Descriptor &settings, Descriptor::Name name, int64_t least)
{
    Shape pair = settings.array<int64_t>(name);
    if (pair.size() != 2 || std::min(pair[0], pair[1]) < least)
        refuse(CUDNN_STATUS_BAD_PARAM, "attribute %d needs two values of at least %" PRId64, name, least);
    return pair;
}

void check_convolution_shapes(const Operation &operation, const Shape &post_padding)
{
    const Shape &x = tensor_in(operation, x_role).dims, &w = tensor_in(operation, w_role).dims;
    const Shape &y = tensor_in(operation, y_role).dims;
    if (x.size() != 4 || w.size() != 4 || y.size() != 4)
        refuse(CUDNN_STATUS_BAD_PARAM, "a convolution over two axes needs tensors of four");
    if (x[0] != y[0] || w[0] != y[1] || x[1] % w[1] != 0 || w[0] % (x[1] / w[1]) != 0)
        refuse(CUDNN_STATUS_BAD_PARAM, "the batches or the channels of a convolution do not match");
    for (size_t i = 0; i < 2; i++) {
        const int64_t room =
            x[2 + i] + operation.padding[i] + post_padding[i] - (w[2 + i] - 1) * operation.dilation[i] - 1;
        if (room < 0 || y[2 + i] != room / operation.stride[i] + 1)
            refuse(CUDNN_STATUS_BAD_PARAM, "a convolution's result cannot have %" PRId64 " on axis %zu",
                   y[2 + i], 2 + i);
    }
}

bool is_packed(const Tensor &tensor, bool channels_last)
{
    const Shape &d = tensor.dims;
    return tensor.strides ==
           (channels_last ? Shape{d[1] * d[2] * d[3], 1, d[3] * d[1], d[1]} : packed_strides(d));
}

// Calls visit(index among the patches, index among the group's pixels) for each tap that lies in the image.
// The patches are [taps of a filter, pixels of the result].
template <typename Visit>
void each_tap(const Operation &operation, Visit visit)
{
    const Shape &x = tensor_in(operation, x_role).dims, &w = tensor_in(operation, w_role).dims;
    const Shape &y = tensor_in(operation, y_role).dims;
    for (int64_t tap = 0, patch = 0; tap < w[1] * w[2] * w[3]; tap++) {
        const int64_t channel = tap / (w[2] * w[3]);
        const int64_t top = tap / w[3] % w[2] * operation.dilation[0] - operation.padding[0];
        const int64_t left = tap % w[3] * operation.dilation[1] - operation.padding[1];
        for (int64_t i = 0, row = top; i < y[2]; i++, row += operation.stride[0])
            for (int64_t j = 0, column = left; j < y[3]; j++, column += operation.stride[1], patch++)
                if (row >= 0 && row < x[2] && column >= 0 && column < x[3])
                    visit(patch, (channel * x[2] + row) * x[3] + column);
    }
}

Values transposed(const float *matrix, int64_t rows, int64_t columns)
{
    Values turned(rows * columns);
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = 0; column < columns; column++)
            turned[column * rows + row] = matrix[row * columns + column];
    return turned;
}

bool adds_atomically(const Graph &graph, int64_t engine_index)
{
    return graph.operations[0].mode == w_role && (engine_index == 0 || fake_setting("cudnn_atomics_only"));
}

} // namespace

Operation convolution_of(const Descriptor &descriptor)
{
    const ConvolutionNames names = names_for(descriptor.type);
    const Descriptor &settings = descriptor.linked(names.settings);
    if (settings.value<int64_t>(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS) != 2 ||
        settings.value<int>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) != CUDNN_CROSS_CORRELATION ||
        settings.value<int>(CUDNN_ATTR_CONVOLUTION_COMP_TYPE) != CUDNN_DATA_FLOAT ||
        descriptor.value<float>(names.alpha) != 1 || descriptor.value<float>(names.beta) != 0)
        refuse(CUDNN_STATUS_NOT_SUPPORTED,
               "the fake models only cross-correlation over two axes, in f32, with alpha 1 and beta 0");
    Operation operation;
    operation.kind = Operation::Kind::convolution;
    operation.mode = names.written;
    for (const Role role : {x_role, w_role, y_role})
        if (role != names.written)
            operation.inputs.push_back(descriptor.linked(names.tensors[role]).tensor);
    operation.output = descriptor.linked(names.tensors[names.written]).tensor;
    operation.stride = pair_in(settings, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, 1);
    operation.dilation = pair_in(settings, CUDNN_ATTR_CONVOLUTION_DILATIONS, 1);
    operation.padding = pair_in(settings, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, 0);
    check_convolution_shapes(operation, pair_in(settings, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, 0));
    return operation;
}

bool is_convolution(const Graph &graph)
{
    return std::any_of(graph.operations.begin(), graph.operations.end(), [](const Operation &operation) {
        return operation.kind == Operation::Kind::convolution;
    });
}

void check_convolution_support(const Graph &graph)
{
    if (graph.operations.size() != 1)
        refuse(CUDNN_STATUS_NOT_SUPPORTED_GRAPH_PATTERN, "the fake fuses nothing with a convolution");
    bool are_packed[2] = {true, true};
    const Format format = graph.operations[0].output.format;
    for (const auto &[uid, tensor] : graph.tensors) {
        if (tensor.format != format ||
            (format != Format::f32 && format != Format::bf16 && format != Format::f16))
            refuse(CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE, "a convolution's tensors need one floating type");
        for (const bool channels_last : {false, true})
            are_packed[channels_last] = are_packed[channels_last] && is_packed(tensor, channels_last);
    }
    if (!are_packed[0] && !are_packed[1])
        refuse(CUDNN_STATUS_NOT_SUPPORTED_LAYOUT,
               "a convolution's tensors must all be packed NCHW, or all NHWC");
}

std::vector<int> convolution_notes(const Graph &graph, int64_t engine_index)
{
    std::vector<int> notes;
    if (engine_index == 0)
        notes.push_back(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
    if (adds_atomically(graph, engine_index))
        notes.push_back(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC);
    return notes;
}

std::shared_ptr<const Graph> with_engine(const Graph &graph, int64_t engine_index)
{
    const auto computed = std::make_shared<Graph>(graph);
    Operation &operation = computed->operations[0];
    operation.rounds_to_tf32 = engine_index == 0 && operation.output.format == Format::f32;
    operation.adds_atomically = adds_atomically(graph, engine_index);
    return computed;
}

// For each image and group: y[filters, pixels] = w[filters, taps] * patches[taps, pixels].
Values convolve(const Operation &operation, const std::vector<const float *> &inputs)
{
    Values values[3];
    for (size_t role = 0, input = 0; role < 3; role++) {
        values[role].resize(element_count(tensor_in(operation, Role(role)).dims));
        if (int(role) != operation.mode)
            std::copy_n(inputs[input++], values[role].size(), values[role].data());
        if (operation.rounds_to_tf32)
            round_to(Format::tf32, values[role].data(), values[role].size());
    }
    const Shape &x_dims = tensor_in(operation, x_role).dims, &w_dims = tensor_in(operation, w_role).dims;
    const Shape &y_dims = tensor_in(operation, y_role).dims;
    const int64_t groups = x_dims[1] / w_dims[1], filters = w_dims[0] / groups;
    const int64_t taps = w_dims[1] * w_dims[2] * w_dims[3], pixels = y_dims[2] * y_dims[3];
    Values patches(taps * pixels), part(operation.mode == w_role ? filters * taps : 0);
    for (int64_t task = 0; task < x_dims[0] * groups; task++) {
        float *x = &values[x_role][task * w_dims[1] * x_dims[2] * x_dims[3]];
        float *w = &values[w_role][task % groups * filters * taps],
              *y = &values[y_role][task * filters * pixels];
        if (operation.mode == x_role) {
            dense_product(taps, pixels, filters, transposed(w, filters, taps).data(), y, patches.data());
            each_tap(operation, [&](int64_t patch, int64_t pixel) { x[pixel] += patches[patch]; });
            continue;
        }
        each_tap(operation, [&](int64_t patch, int64_t pixel) { patches[patch] = x[pixel]; });
        if (operation.mode == y_role) {
            dense_product(filters, pixels, taps, w, patches.data(), y);
            continue;
        }
        dense_product(filters, taps, pixels, y, transposed(patches.data(), taps, pixels).data(), part.data());
        for (size_t i = 0; i < part.size(); i++)
            w[i] += part[i];
    }
    return values[operation.mode];
}

} // namespace fake_cudnn
