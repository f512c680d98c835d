// The Callback API: one subscriber, called on the thread that makes each call.
#include "library.hpp"

#include <bitset>
#include <mutex>

namespace fake::cupti {
namespace {

struct Subscriber {
    CUpti_CallbackFunc callback = nullptr;
    void *user_data = nullptr;
    std::bitset<max_callback_id> enabled[CUPTI_CB_DOMAIN_SIZE];
};

std::mutex subscriber_lock;
Subscriber subscriber;

CUpti_SubscriberHandle subscriber_handle()
{
    return reinterpret_cast<CUpti_SubscriberHandle>(&subscriber);
}

void notify(CUpti_CallbackDomain domain, CUpti_CallbackId callback_id, const void *data)
{
    std::unique_lock lock(subscriber_lock);
    if (!subscriber.enabled[domain][callback_id])
        return;
    CUpti_CallbackFunc callback = subscriber.callback;
    void *user_data = subscriber.user_data;
    lock.unlock();
    callback(user_data, domain, callback_id, data);
}

bool is_domain(CUpti_CallbackDomain domain)
{
    return domain > CUPTI_CB_DOMAIN_INVALID && domain < CUPTI_CB_DOMAIN_SIZE;
}

bool is_callback(CUpti_CallbackDomain domain, CUpti_CallbackId callback_id)
{
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API || domain == CUPTI_CB_DOMAIN_RUNTIME_API)
        return api_name(domain, callback_id);
    uint32_t limit =
        domain == CUPTI_CB_DOMAIN_RESOURCE ? uint32_t(CUPTI_CBID_RESOURCE_SIZE) : max_callback_id;
    return is_domain(domain) && callback_id > 0 && callback_id < limit;
}

template <class Change>
CUptiResult change_subscriber(const char *function, CUpti_SubscriberHandle handle, bool is_valid,
                              Change change)
{
    std::lock_guard lock(subscriber_lock);
    if (handle != subscriber_handle() || !subscriber.callback)
        return refused(function, CUPTI_ERROR_INVALID_PARAMETER, "the handle is not the subscriber's");
    if (!is_valid)
        return refused(function, CUPTI_ERROR_INVALID_PARAMETER, "there is no such domain or callback");
    change();
    return CUPTI_SUCCESS;
}

void enable_domain(int domain, bool is_enabled)
{
    subscriber.enabled[domain] = is_enabled ? ~std::bitset<max_callback_id>() : 0;
}

} // namespace

void report_call(ApiCall &call, CUpti_ApiCallbackSite site)
{
    CUpti_CallbackData data = {};
    data.callbackSite = site;
    data.functionName = call.name;
    data.functionParams = call.parameters;
    data.functionReturnValue = site == CUPTI_API_EXIT ? &call.result : nullptr;
    data.symbolName = call.kernel_name;
    data.context = call.context;
    data.contextUid = call.context_id;
    data.correlationData = &call.correlation_data;
    data.correlationId = call.correlation_id;
    notify(call.layer == Layer::driver ? CUPTI_CB_DOMAIN_DRIVER_API : CUPTI_CB_DOMAIN_RUNTIME_API,
           call.callback_id, &data);
}

void report_node(CUpti_CallbackIdResource event, CUcontext context, CUpti_GraphData data)
{
    const CUpti_ResourceData resource = {context, {}, &data};
    notify(CUPTI_CB_DOMAIN_RESOURCE, event, &resource);
}

void report_fatal_error()
{
    CUpti_StateData state = {};
    state.notification = {CUPTI_ERROR_OUT_OF_MEMORY, "FAKE_CUDA sets fatal_after"};
    notify(CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR, &state);
    std::lock_guard lock(subscriber_lock);
    subscriber = Subscriber();
}

} // namespace fake::cupti

using namespace fake::cupti;

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, void *user_data)
{
    if (CUptiResult result = attach(__func__))
        return result;
    std::lock_guard lock(subscriber_lock);
    if (!handle)
        return refused(__func__, CUPTI_ERROR_INVALID_PARAMETER, "the handle's address is NULL");
    if (subscriber.callback)
        return refused(__func__, CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED,
                       "there is a subscriber already");
    CUpti_CallbackFunc ignore = [](void *, CUpti_CallbackDomain, CUpti_CallbackId, const void *) {};
    subscriber.callback = callback ? callback : ignore;
    subscriber.user_data = user_data;
    *handle = subscriber_handle();
    return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle)
{
    return change_subscriber(__func__, handle, true, [] { subscriber = Subscriber(); });
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain,
                                CUpti_CallbackId callback_id)
{
    return change_subscriber(__func__, handle, is_callback(domain, callback_id),
                             [&] { subscriber.enabled[domain][callback_id] = enable; });
}

CUptiResult cuptiEnableDomain(uint32_t enable, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain)
{
    return change_subscriber(__func__, handle, is_domain(domain), [&] { enable_domain(domain, enable); });
}

CUptiResult cuptiEnableAllDomains(uint32_t enable, CUpti_SubscriberHandle handle)
{
    return change_subscriber(__func__, handle, true, [&] {
        for (int domain = 0; domain < CUPTI_CB_DOMAIN_SIZE; domain++)
            enable_domain(domain, enable);
    });
}
