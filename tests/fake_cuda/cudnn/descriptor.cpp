// The entry points that create, fill, finalize, read and destroy descriptors.
#include "descriptor.h"

#include "attribute_rules.h"
#include "engine.h"
#include "finalize.h"

#include <algorithm>
#include <cinttypes>

using namespace fake_cudnn;

namespace {

using Registry = std::map<cudnnBackendDescriptor_t, std::shared_ptr<Descriptor>>;

Registry &live_descriptors()
{
    static auto *const descriptors = new Registry; // Exit handlers may still destroy descriptors.
    return *descriptors;
}

const std::shared_ptr<Descriptor> &live(cudnnBackendDescriptor_t handle)
{
    const auto found = live_descriptors().find(handle);
    if (found == live_descriptors().end())
        refuse(handle ? CUDNN_STATUS_BAD_PARAM : CUDNN_STATUS_BAD_PARAM_NULL_POINTER,
               "%p is not a live descriptor", handle);
    return found->second;
}

Descriptor &unfinalized(cudnnBackendDescriptor_t handle)
{
    Descriptor &descriptor = *live(handle);
    if (descriptor.is_finalized)
        refuse(CUDNN_STATUS_BAD_PARAM, "the descriptor of type %d is already finalized", descriptor.type);
    return descriptor;
}

void check_type(const Descriptor &descriptor, cudnnBackendDescriptorType_t type)
{
    if (type == any_operation ? descriptor.operation.inputs.empty() : descriptor.type != type)
        refuse(CUDNN_STATUS_BAD_PARAM, "a descriptor of type %d does not belong here", descriptor.type);
}

// Results that are descriptors are written into ones that the caller has created.
Descriptor &result_descriptor(void *elements, int64_t index, cudnnBackendDescriptorType_t type)
{
    Descriptor &result = *live(static_cast<cudnnBackendDescriptor_t *>(elements)[index]);
    check_type(result, type);
    return result;
}

// As in the real library, a query promises more configs than then arrive, and an unsupported graph is no
// error: none arrive.
int64_t get_configs(const Descriptor &heuristics, int64_t requested_count, void *elements)
{
    if (requested_count == 0)
        return engine_count + 1;
    try {
        check_support(*heuristics.graph);
    } catch (const Refusal &refusal) {
        report("the heuristics have no engine", refusal);
        return 0;
    }
    const int64_t count = std::min(requested_count, engine_count);
    for (int64_t i = 0; i < count; i++)
        become_config(result_descriptor(elements, i, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR), heuristics.graph,
                      i);
    return count;
}

// Gives the number of elements written, or that there are if none are requested.
int64_t get(const Descriptor &descriptor, const AttributeRule &rule, int64_t requested_count, void *elements)
{
    if (rule.attribute == CUDNN_ATTR_ENGINEHEUR_RESULTS)
        return get_configs(descriptor, requested_count, elements);
    if (rule.attribute == CUDNN_ATTR_ENGINECFG_ENGINE) {
        if (requested_count > 0)
            become_engine(result_descriptor(elements, 0, rule.refers_to), descriptor.graph,
                          descriptor.engine_index);
        return 1;
    }
    if (rule.type == CUDNN_TYPE_BACKEND_DESCRIPTOR || !descriptor.has(rule.attribute) ||
        descriptor.attributes.at(rule.attribute).type != rule.type)
        refuse(CUDNN_STATUS_NOT_SUPPORTED, "the fake cannot read %s back", rule.name);
    const std::vector<char> &bytes = descriptor.attributes.at(rule.attribute).bytes;
    const int64_t held_count = bytes.size() / element_bytes_of(rule.type);
    if (requested_count == 0)
        return held_count;
    const int64_t count = std::min(requested_count, held_count);
    std::copy_n(bytes.data(), count * element_bytes_of(rule.type), static_cast<char *>(elements));
    return count;
}

} // namespace

void Descriptor::put(Name name, cudnnBackendAttributeType_t element_type, int64_t count, const void *elements)
{
    const auto *bytes = static_cast<const char *>(elements);
    attributes[name] = {element_type, {bytes, bytes + count * element_bytes_of(element_type)}, {}};
}

const Descriptor &Descriptor::linked(Name name, size_t index) const
{
    const auto target = has(name) ? attributes.at(name).links.at(index).lock() : nullptr;
    if (!target)
        refuse(CUDNN_STATUS_BAD_PARAM, "attribute %d was not set, or refers to a destroyed descriptor", name);
    return *target;
}

const Descriptor &fake_cudnn::finalized_descriptor(cudnnBackendDescriptor_t handle,
                                                   cudnnBackendDescriptorType_t type)
{
    const Descriptor &descriptor = *live(handle);
    if (!descriptor.is_finalized)
        refuse(CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED, "a descriptor of type %d is not finalized",
               descriptor.type);
    check_type(descriptor, type);
    return descriptor;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t *handle)
{
    return answer(__func__, [&] {
        if (!handle)
            refuse(CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "the place for the descriptor is NULL");
        if (rules_of(type).empty())
            refuse(CUDNN_STATUS_NOT_SUPPORTED, "the fake does not model descriptors of type %d", type);
        const auto descriptor = std::make_shared<Descriptor>();
        descriptor->type = type;
        *handle = descriptor.get();
        live_descriptors()[*handle] = descriptor;
    });
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t handle)
{
    return answer(__func__, [&] { live_descriptors().erase(live(handle).get()); });
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count, const void *elements)
{
    return answer(__func__, [&] {
        Descriptor &descriptor = unfinalized(handle);
        const AttributeRule rule = rule_for(descriptor.type, name, type);
        if (rule.use == AttributeRule::read_only)
            refuse(CUDNN_STATUS_BAD_PARAM, "%s is read-only", rule.name);
        if (count < 1 || count > rule.max_count || !elements)
            refuse(CUDNN_STATUS_BAD_PARAM, "%s takes 1 to %" PRId64 " elements, got %" PRId64 " at %p",
                   rule.name, rule.max_count, count, elements);
        if (type == CUDNN_TYPE_HANDLE)
            check_handle(*static_cast<const cudnnHandle_t *>(elements));
        std::vector<std::weak_ptr<Descriptor>> links;
        for (int64_t i = 0; type == CUDNN_TYPE_BACKEND_DESCRIPTOR && i < count; i++) {
            cudnnBackendDescriptor_t target = static_cast<const cudnnBackendDescriptor_t *>(elements)[i];
            finalized_descriptor(target, rule.refers_to);
            links.emplace_back(live(target));
        }
        descriptor.put(name, type, count, elements);
        descriptor.attributes[name].links = links;
    });
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle)
{
    return answer(__func__, [&] {
        Descriptor &descriptor = unfinalized(handle);
        for (const AttributeRule &rule : rules_of(descriptor.type))
            if (rule.use == AttributeRule::required && !descriptor.has(rule.attribute))
                refuse(CUDNN_STATUS_BAD_PARAM, "%s is required", rule.name);
        finalize(descriptor);
    });
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t handle, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t requested_count,
                                       int64_t *returned_count, void *elements)
{
    return answer(__func__, [&] {
        const Descriptor &descriptor = *live(handle);
        if (!descriptor.is_finalized)
            refuse(CUDNN_STATUS_NOT_INITIALIZED, "the descriptor of type %d is not finalized",
                   descriptor.type);
        const AttributeRule rule = rule_for(descriptor.type, name, type);
        if (requested_count < 0 || (requested_count > 0 && !elements))
            refuse(CUDNN_STATUS_BAD_PARAM, "there is no room for %s", rule.name);
        const int64_t count = get(descriptor, rule, requested_count, elements);
        if (returned_count)
            *returned_count = count;
    });
}
