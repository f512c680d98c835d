#include "attribute_rules.h"

namespace fake_cudnn {
namespace {

constexpr int64_t many = INT32_MAX;

#define KIND(name) CUDNN_BACKEND_##name##_DESCRIPTOR
#define RULE(owner, name, type, use, max_count, refers_to)                                                   \
    {                                                                                                        \
        KIND(owner), CUDNN_ATTR_##owner##_##name, #owner "_" #name, CUDNN_TYPE_##type, AttributeRule::use,   \
            max_count, refers_to                                                                             \
    }
#define VALUE(owner, name, type, use) RULE(owner, name, type, use, 1, {})
#define ARRAY(owner, name, type, use, max_count) RULE(owner, name, type, use, max_count, {})
#define LINK(owner, name, target, use) RULE(owner, name, BACKEND_DESCRIPTOR, use, 1, KIND(target))

// The attributes of these operations abbreviate their owners' names.
#define CONVOLUTION_RULE(kind, name, type, refers_to)                                                        \
    {                                                                                                        \
        KIND(OPERATION_CONVOLUTION_##kind), CUDNN_ATTR_OPERATION_CONVOLUTION_##name, #name,                  \
            CUDNN_TYPE_##type, AttributeRule::required, 1, refers_to                                         \
    }
#define CONVOLUTION_RULES(kind, prefix, x, w, y)                                                             \
    CONVOLUTION_RULE(kind, prefix##_##x, BACKEND_DESCRIPTOR, KIND(TENSOR)),                                  \
        CONVOLUTION_RULE(kind, prefix##_##w, BACKEND_DESCRIPTOR, KIND(TENSOR)),                              \
        CONVOLUTION_RULE(kind, prefix##_##y, BACKEND_DESCRIPTOR, KIND(TENSOR)),                              \
        CONVOLUTION_RULE(kind, prefix##_CONV_DESC, BACKEND_DESCRIPTOR, KIND(CONVOLUTION)),                   \
        CONVOLUTION_RULE(kind, prefix##_ALPHA, FLOAT, {}), CONVOLUTION_RULE(kind, prefix##_BETA, FLOAT, {})

const AttributeRule rules[] = {
    VALUE(TENSOR, UNIQUE_ID, INT64, required),
    VALUE(TENSOR, DATA_TYPE, DATA_TYPE, required),
    VALUE(TENSOR, BYTE_ALIGNMENT, INT64, required),
    ARRAY(TENSOR, DIMENSIONS, INT64, required, CUDNN_DIM_MAX),
    ARRAY(TENSOR, STRIDES, INT64, required, CUDNN_DIM_MAX),
    VALUE(TENSOR, IS_VIRTUAL, BOOLEAN, optional),
    VALUE(TENSOR, IS_BY_VALUE, BOOLEAN, optional),

    VALUE(POINTWISE, MODE, POINTWISE_MODE, required),
    VALUE(POINTWISE, MATH_PREC, DATA_TYPE, required),
    VALUE(POINTWISE, NAN_PROPAGATION, NAN_PROPOGATION, optional),
    VALUE(POINTWISE, AXIS, INT64, optional),
    LINK(OPERATION_POINTWISE, PW_DESCRIPTOR, POINTWISE, required),
    LINK(OPERATION_POINTWISE, XDESC, TENSOR, required),
    LINK(OPERATION_POINTWISE, BDESC, TENSOR, optional),
    LINK(OPERATION_POINTWISE, TDESC, TENSOR, optional),
    LINK(OPERATION_POINTWISE, YDESC, TENSOR, required),
    VALUE(OPERATION_POINTWISE, ALPHA1, FLOAT, optional),
    VALUE(OPERATION_POINTWISE, ALPHA1, DOUBLE, optional),
    VALUE(OPERATION_POINTWISE, ALPHA2, FLOAT, optional),
    VALUE(OPERATION_POINTWISE, ALPHA2, DOUBLE, optional),

    VALUE(REDUCTION, OPERATOR, REDUCTION_OPERATOR_TYPE, required),
    VALUE(REDUCTION, COMP_TYPE, DATA_TYPE, required),
    LINK(OPERATION_REDUCTION, DESC, REDUCTION, required),
    LINK(OPERATION_REDUCTION, XDESC, TENSOR, required),
    LINK(OPERATION_REDUCTION, YDESC, TENSOR, required),

    VALUE(MATMUL, COMP_TYPE, DATA_TYPE, required),
    LINK(OPERATION_MATMUL, DESC, MATMUL, required),
    LINK(OPERATION_MATMUL, ADESC, TENSOR, required),
    LINK(OPERATION_MATMUL, BDESC, TENSOR, required),
    LINK(OPERATION_MATMUL, CDESC, TENSOR, required),
    LINK(OPERATION_MATMUL, GEMM_M_OVERRIDE_DESC, TENSOR, optional),
    LINK(OPERATION_MATMUL, GEMM_N_OVERRIDE_DESC, TENSOR, optional),
    LINK(OPERATION_MATMUL, GEMM_K_OVERRIDE_DESC, TENSOR, optional),

    LINK(OPERATION_RESHAPE, XDESC, TENSOR, required),
    LINK(OPERATION_RESHAPE, YDESC, TENSOR, required),

    VALUE(CONVOLUTION, COMP_TYPE, DATA_TYPE, required),
    VALUE(CONVOLUTION, CONV_MODE, CONVOLUTION_MODE, required),
    VALUE(CONVOLUTION, SPATIAL_DIMS, INT64, required),
    ARRAY(CONVOLUTION, PRE_PADDINGS, INT64, required, CUDNN_DIM_MAX),
    ARRAY(CONVOLUTION, POST_PADDINGS, INT64, required, CUDNN_DIM_MAX),
    ARRAY(CONVOLUTION, DILATIONS, INT64, required, CUDNN_DIM_MAX),
    ARRAY(CONVOLUTION, FILTER_STRIDES, INT64, required, CUDNN_DIM_MAX),
    CONVOLUTION_RULES(FORWARD, FORWARD, X, W, Y),
    CONVOLUTION_RULES(BACKWARD_DATA, BWD_DATA, DX, W, DY),
    CONVOLUTION_RULES(BACKWARD_FILTER, BWD_FILTER, X, DW, DY),

    RULE(OPERATIONGRAPH, OPS, BACKEND_DESCRIPTOR, required, many, any_operation),
    VALUE(OPERATIONGRAPH, HANDLE, HANDLE, optional),
    VALUE(OPERATIONGRAPH, ENGINE_GLOBAL_COUNT, INT64, read_only),

    VALUE(DEVICEPROP, DEVICE_ID, INT32, optional),
    VALUE(DEVICEPROP, HANDLE, HANDLE, optional),
    ARRAY(DEVICEPROP, JSON_REPRESENTATION, CHAR, optional, many),

    LINK(ENGINEHEUR, OPERATION_GRAPH, OPERATIONGRAPH, required),
    VALUE(ENGINEHEUR, MODE, HEUR_MODE, required),
    LINK(ENGINEHEUR, DEVICEPROP, DEVICEPROP, optional),
    LINK(ENGINEHEUR, RESULTS, ENGINECFG, read_only),

    LINK(ENGINE, OPERATION_GRAPH, OPERATIONGRAPH, required),
    VALUE(ENGINE, GLOBAL_INDEX, INT64, required),
    LINK(ENGINE, DEVICEPROP, DEVICEPROP, optional),
    VALUE(ENGINE, NUMERICAL_NOTE, NUMERICAL_NOTE, read_only),
    VALUE(ENGINE, BEHAVIOR_NOTE, BEHAVIOR_NOTE, read_only),

    LINK(ENGINECFG, ENGINE, ENGINE, required),
    VALUE(ENGINECFG, WORKSPACE_SIZE, INT64, read_only),

    LINK(EXECUTION_PLAN, ENGINE_CONFIG, ENGINECFG, required),
    VALUE(EXECUTION_PLAN, HANDLE, HANDLE, optional),
    LINK(EXECUTION_PLAN, DEVICEPROP, DEVICEPROP, optional),
    VALUE(EXECUTION_PLAN, WORKSPACE_SIZE, INT64, read_only),

    ARRAY(VARIANT_PACK, UNIQUE_IDS, INT64, required, many),
    ARRAY(VARIANT_PACK, DATA_POINTERS, VOID_PTR, required, many),
    VALUE(VARIANT_PACK, WORKSPACE, VOID_PTR, required),
};

} // namespace

std::vector<AttributeRule> rules_of(cudnnBackendDescriptorType_t owner)
{
    std::vector<AttributeRule> own;
    for (const AttributeRule &rule : rules)
        if (rule.owner == owner)
            own.push_back(rule);
    return own;
}

AttributeRule rule_for(cudnnBackendDescriptorType_t owner, cudnnBackendAttributeName_t attribute,
                       cudnnBackendAttributeType_t type)
{
    const AttributeRule *of_other_type = nullptr;
    for (const AttributeRule &rule : rules)
        if (rule.owner == owner && rule.attribute == attribute) {
            if (rule.type == type)
                return rule;
            of_other_type = &rule;
        }
    if (of_other_type)
        refuse(CUDNN_STATUS_BAD_PARAM_ATTRIBUTE_TYPE, "%s has type %d, not %d", of_other_type->name,
               of_other_type->type, type);
    refuse(CUDNN_STATUS_BAD_PARAM, "descriptors of type %d lack attribute %d, or the fake does not model it",
           owner, attribute);
}

size_t element_bytes_of(cudnnBackendAttributeType_t type)
{
    switch (type) {
    case CUDNN_TYPE_BOOLEAN:
    case CUDNN_TYPE_CHAR:
        return 1;
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_DOUBLE:
    case CUDNN_TYPE_HANDLE:
    case CUDNN_TYPE_VOID_PTR:
    case CUDNN_TYPE_BACKEND_DESCRIPTOR:
        return 8;
    default:
        return 4;
    }
}

} // namespace fake_cudnn
