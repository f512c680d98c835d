// Which attributes each descriptor has, after the backend API's reference.
#pragma once
#include "library.h"

#include <vector>

namespace fake_cudnn {

struct AttributeRule {
    enum Use : uint8_t { required, optional, read_only };

    cudnnBackendDescriptorType_t owner;
    cudnnBackendAttributeName_t attribute;
    const char *name;
    cudnnBackendAttributeType_t type;
    Use use;
    int64_t max_count;                      // of elements that may be set
    cudnnBackendDescriptorType_t refers_to; // if the elements are descriptors
};

// Stands in `refers_to` for an operation of any kind.
constexpr auto any_operation = CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR;

// Empty for a descriptor that the fake does not model.
std::vector<AttributeRule> rules_of(cudnnBackendDescriptorType_t owner);

// Refuses an attribute that the descriptor lacks, or a type that the attribute does not take.
AttributeRule rule_for(cudnnBackendDescriptorType_t owner, cudnnBackendAttributeName_t attribute,
                       cudnnBackendAttributeType_t type);

size_t element_bytes_of(cudnnBackendAttributeType_t type);

} // namespace fake_cudnn
