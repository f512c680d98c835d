// Backend descriptors. Finalizing one copies what it needs from those it refers to, so that they may then be
// destroyed, as the real library allows. Until then they must live.
#pragma once
#include "graph.h"

#include <cstring>
#include <memory>

namespace fake_cudnn {

struct Descriptor;

struct Attribute {
    cudnnBackendAttributeType_t type;
    std::vector<char> bytes;
    std::vector<std::weak_ptr<Descriptor>> links; // if the elements are descriptors
};

struct Descriptor {
    using Name = cudnnBackendAttributeName_t;

    cudnnBackendDescriptorType_t type{};
    bool is_finalized = false;
    std::map<Name, Attribute> attributes;

    // Finalizing fills whichever of these the type has.
    Tensor tensor;
    Operation operation;
    std::shared_ptr<const Graph> graph; // also of heuristics, engines, configs and plans
    int64_t engine_index = 0;

    bool has(Name name) const { return attributes.count(name) != 0; }
    void put(Name name, cudnnBackendAttributeType_t element_type, int64_t count, const void *elements);

    // Refuses a link that was not set, or whose target has been destroyed.
    const Descriptor &linked(Name name, size_t index = 0) const;

    template <typename Element>
    std::vector<Element> array(Name name) const
    {
        const std::vector<char> &bytes = attributes.at(name).bytes;
        std::vector<Element> elements(bytes.size() / sizeof(Element));
        std::memcpy(elements.data(), bytes.data(), bytes.size());
        return elements;
    }

    template <typename Element>
    Element value(Name name, Element fallback = {}) const
    {
        if (has(name))
            std::memcpy(&fallback, attributes.at(name).bytes.data(), sizeof(Element));
        return fallback;
    }
};

// Refuses anything but a live, finalized descriptor of that type.
const Descriptor &finalized_descriptor(cudnnBackendDescriptor_t handle, cudnnBackendDescriptorType_t type);

} // namespace fake_cudnn
