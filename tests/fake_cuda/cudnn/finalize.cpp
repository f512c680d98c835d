#include "finalize.h"

#include "convolution.h"
#include "engine.h"
#include "scalar_functions.h"

#include <cinttypes>

namespace fake_cudnn {
namespace {

Format format_in(const Descriptor &descriptor, Descriptor::Name name)
{
    const int type = descriptor.value<int>(name);
    switch (type) {
    case CUDNN_DATA_FLOAT:
        return Format::f32;
    case CUDNN_DATA_BFLOAT16:
        return Format::bf16;
    case CUDNN_DATA_HALF:
        return Format::f16;
    case CUDNN_DATA_INT32:
        return Format::i32;
    case CUDNN_DATA_INT64:
        return Format::i64;
    case CUDNN_DATA_BOOLEAN:
        return Format::boolean;
    default:
        refuse(CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE, "the fake does not model data type %d", type);
    }
}

Tensor tensor_of(const Descriptor &descriptor)
{
    Tensor tensor;
    tensor.uid = descriptor.value<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID);
    tensor.alignment_bytes = descriptor.value<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT);
    tensor.format = format_in(descriptor, CUDNN_ATTR_TENSOR_DATA_TYPE);
    tensor.dims = descriptor.array<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS);
    tensor.strides = descriptor.array<int64_t>(CUDNN_ATTR_TENSOR_STRIDES);
    tensor.is_virtual = descriptor.value<char>(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0;
    tensor.is_by_value = descriptor.value<char>(CUDNN_ATTR_TENSOR_IS_BY_VALUE) != 0;

    const auto require = [&](bool holds, const char *what) {
        if (!holds)
            refuse(CUDNN_STATUS_BAD_PARAM, "tensor %" PRId64 " needs %s", tensor.uid, what);
    };
    require(tensor.dims.size() == tensor.strides.size(), "as many strides as dimensions");
    for (size_t axis = 0; axis < tensor.dims.size(); axis++)
        require(tensor.dims[axis] > 0 && tensor.strides[axis] >= 0,
                "positive dimensions and no negative stride");
    require(tensor.alignment_bytes > 0 && tensor.alignment_bytes % size_bytes_of(tensor.format) == 0,
            "an alignment that is a multiple of its element size");
    require(!tensor.is_by_value || (element_count(tensor.dims) == 1 && !tensor.is_virtual),
            "to be one element and not virtual, if it is passed by value");
    return tensor;
}

Operation operation_on(const Descriptor &descriptor, Operation::Kind kind,
                       const std::vector<Descriptor::Name> &inputs, Descriptor::Name output)
{
    Operation operation;
    operation.kind = kind;
    for (const Descriptor::Name input : inputs)
        operation.inputs.push_back(descriptor.linked(input).tensor);
    operation.output = descriptor.linked(output).tensor;
    return operation;
}

float scale_in(const Descriptor &descriptor, Descriptor::Name name)
{
    const bool is_double = descriptor.has(name) && descriptor.attributes.at(name).type == CUDNN_TYPE_DOUBLE;
    return is_double ? static_cast<float>(descriptor.value<double>(name)) : descriptor.value<float>(name, 1);
}

Operation pointwise_of(const Descriptor &descriptor)
{
    const Descriptor &settings = descriptor.linked(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
    const PointwiseFunction &function = pointwise_function(settings.value<int>(CUDNN_ATTR_POINTWISE_MODE));
    std::vector<Descriptor::Name> inputs = {CUDNN_ATTR_OPERATION_POINTWISE_XDESC,
                                            CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                                            CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
    inputs.resize(function.input_count);
    Operation operation =
        operation_on(descriptor, Operation::Kind::pointwise, inputs, CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
    operation.mode = function.mode;
    operation.math_format = format_in(settings, CUDNN_ATTR_POINTWISE_MATH_PREC);
    operation.axis = settings.value<int64_t>(CUDNN_ATTR_POINTWISE_AXIS, -1);
    operation.scales[0] = scale_in(descriptor, CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1);
    operation.scales[1] = scale_in(descriptor, CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2);
    return operation;
}

Operation reduction_of(const Descriptor &descriptor)
{
    const Descriptor &settings = descriptor.linked(CUDNN_ATTR_OPERATION_REDUCTION_DESC);
    Operation operation =
        operation_on(descriptor, Operation::Kind::reduction, {CUDNN_ATTR_OPERATION_REDUCTION_XDESC},
                     CUDNN_ATTR_OPERATION_REDUCTION_YDESC);
    operation.mode = reduction_function(settings.value<int>(CUDNN_ATTR_REDUCTION_OPERATOR)).mode;
    operation.math_format = format_in(settings, CUDNN_ATTR_REDUCTION_COMP_TYPE);
    return operation;
}

Operation matmul_of(const Descriptor &descriptor)
{
    Operation operation = operation_on(descriptor, Operation::Kind::matmul,
                                       {CUDNN_ATTR_OPERATION_MATMUL_ADESC, CUDNN_ATTR_OPERATION_MATMUL_BDESC},
                                       CUDNN_ATTR_OPERATION_MATMUL_CDESC);
    operation.math_format =
        format_in(descriptor.linked(CUDNN_ATTR_OPERATION_MATMUL_DESC), CUDNN_ATTR_MATMUL_COMP_TYPE);
    for (const auto name :
         {CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC, CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC,
          CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC}) {
        if (!descriptor.has(name))
            continue;
        const Tensor &lengths = descriptor.linked(name).tensor;
        if (lengths.format != Format::i32 || !lengths.is_in_device_memory() ||
            element_count(lengths.dims) != operation.output.dims[0])
            refuse(CUDNN_STATUS_BAD_PARAM, "override %" PRId64 " is not an int32 in memory for each sequence",
                   lengths.uid);
        if (name == CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC)
            operation.used_rows = lengths.uid;
    }
    return operation;
}

Operation reshape_of(const Descriptor &descriptor)
{
    return operation_on(descriptor, Operation::Kind::reshape, {CUDNN_ATTR_OPERATION_RESHAPE_XDESC},
                        CUDNN_ATTR_OPERATION_RESHAPE_YDESC);
}

void finalize_operation(Descriptor &descriptor, const Operation &operation)
{
    check_shapes(operation);
    descriptor.operation = operation;
}

void finalize_graph(Descriptor &descriptor)
{
    std::vector<Operation> operations(descriptor.attributes.at(CUDNN_ATTR_OPERATIONGRAPH_OPS).links.size());
    for (size_t i = 0; i < operations.size(); i++)
        operations[i] = descriptor.linked(CUDNN_ATTR_OPERATIONGRAPH_OPS, i).operation;
    descriptor.graph = std::make_shared<Graph>(std::move(operations));
    descriptor.put(CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT, CUDNN_TYPE_INT64, 1, &engine_count);
}

void finalize_heuristics(Descriptor &heuristics)
{
    const auto mode = heuristics.value<unsigned>(CUDNN_ATTR_ENGINEHEUR_MODE);
    if (mode >= CUDNN_HEUR_MODES_COUNT)
        refuse(CUDNN_STATUS_BAD_PARAM, "there is no heuristics mode %u", mode);
    heuristics.graph = heuristics.linked(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH).graph;
}

void finalize_engine(Descriptor &engine)
{
    const auto index = engine.value<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
    if (index < 0 || index >= engine_count)
        refuse(CUDNN_STATUS_BAD_PARAM, "there is no engine %" PRId64, index);
    become_engine(engine, engine.linked(CUDNN_ATTR_ENGINE_OPERATION_GRAPH).graph, index);
}

void finalize_config(Descriptor &config)
{
    const Descriptor &engine = config.linked(CUDNN_ATTR_ENGINECFG_ENGINE);
    become_config(config, engine.graph, engine.engine_index);
}

void finalize_plan(Descriptor &plan)
{
    if (fake_setting("cudnn_refuses"))
        refuse(CUDNN_STATUS_NOT_SUPPORTED, "cudnn_refuses is set");
    plan.graph = plan.linked(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).graph;
    check_support(*plan.graph);
    const int64_t workspace_bytes = workspace_bytes_of(*plan.graph);
    plan.put(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &workspace_bytes);
}

void finalize_variant_pack(const Descriptor &pack)
{
    const size_t uids = pack.array<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS).size();
    const size_t pointers = pack.array<char *>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).size();
    if (uids != pointers)
        refuse(CUDNN_STATUS_BAD_PARAM, "the variant pack has %zu uids and %zu pointers", uids, pointers);
}

} // namespace

void become_engine(Descriptor &engine, const std::shared_ptr<const Graph> &graph, int64_t index)
{
    const std::vector<int> notes = is_convolution(*graph)
                                       ? convolution_notes(*graph, index)
                                       : std::vector<int>{CUDNN_NUMERICAL_NOTE_TENSOR_CORE};
    const int behavior_note = CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION;
    engine.put(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, notes.size(), notes.data());
    engine.put(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, 1, &behavior_note);
    engine.put(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &index);
    engine.graph = graph;
    engine.engine_index = index;
    engine.is_finalized = true;
}

void become_config(Descriptor &config, const std::shared_ptr<const Graph> &graph, int64_t engine_index)
{
    const int64_t workspace_bytes = workspace_bytes_of(*graph);
    config.put(CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &workspace_bytes);
    config.graph = is_convolution(*graph) ? with_engine(*graph, engine_index) : graph;
    config.engine_index = engine_index;
    config.is_finalized = true;
}

void finalize(Descriptor &descriptor)
{
    switch (descriptor.type) {
    case CUDNN_BACKEND_TENSOR_DESCRIPTOR:
        descriptor.tensor = tensor_of(descriptor);
        break;
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR:
        finalize_operation(descriptor, pointwise_of(descriptor));
        break;
    case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
        finalize_operation(descriptor, reduction_of(descriptor));
        break;
    case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR:
        finalize_operation(descriptor, matmul_of(descriptor));
        break;
    case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR:
        finalize_operation(descriptor, reshape_of(descriptor));
        break;
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
        descriptor.operation = convolution_of(descriptor);
        break;
    case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR:
        finalize_graph(descriptor);
        break;
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR:
        finalize_heuristics(descriptor);
        break;
    case CUDNN_BACKEND_ENGINE_DESCRIPTOR:
        finalize_engine(descriptor);
        break;
    case CUDNN_BACKEND_ENGINECFG_DESCRIPTOR:
        finalize_config(descriptor);
        break;
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
        finalize_plan(descriptor);
        break;
    case CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR:
        finalize_variant_pack(descriptor);
        break;
    default: // The others are settings, judged by the operation that uses them.
        break;
    }
    descriptor.is_finalized = true;
}

} // namespace fake_cudnn
