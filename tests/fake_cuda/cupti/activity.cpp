// The Activity API: which records are made, and which of them the settings spoil.
#include "buffers.hpp"

#include <cstring>
#include <map>
#include <pthread.h>
#include <unistd.h>

namespace fake::cupti {
namespace {

enum class Tracing : uint8_t { as_its_kind, on, off };

std::atomic<bool> is_kind_enabled[CUPTI_ACTIVITY_KIND_COUNT];
std::atomic<Tracing> driver_tracing[max_callback_id], runtime_tracing[max_callback_id];
std::atomic<CUpti_ActivityThreadIdType> thread_id_type;
std::atomic<bool> has_ended_session;

struct Attribute {
    CUpti_ActivityAttribute name;
    size_t size_bytes;
    std::atomic<size_t> value;
};

Attribute attributes[] = {
    {CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_SIZE, sizeof(size_t), 3200000},
    {CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_SIZE_CDP, sizeof(size_t), 8 << 20},
    {CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT, sizeof(size_t), 250},
    {CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_PRE_ALLOCATE_VALUE, sizeof(size_t), 3},
    {CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, sizeof(uint8_t), 0},
    {CUPTI_ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED, sizeof(uint8_t), 1},
    {CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER, sizeof(uint8_t), CUDA_VERSION >= 13000},
};

Attribute *find_attribute(CUpti_ActivityAttribute name)
{
    for (Attribute &attribute : attributes)
        if (attribute.name == name)
            return &attribute;
    return nullptr;
}

template <class Use>
CUptiResult use_attribute(const char *function, CUpti_ActivityAttribute name, const size_t *size_bytes,
                          const void *value, Use use)
{
    Attribute *attribute = find_attribute(name);
    if (!attribute || !size_bytes || !value)
        return refused(function, CUPTI_ERROR_INVALID_PARAMETER,
                       "the attribute is unknown, or a pointer is NULL");
    if (*size_bytes < attribute->size_bytes)
        return refused(function, CUPTI_ERROR_PARAMETER_SIZE_NOT_SUFFICIENT,
                       "the value is too small for its type");
    use(*attribute);
    return CUPTI_SUCCESS;
}

uint32_t thread_id()
{
    return thread_id_type == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM ? gettid() : uint32_t(pthread_self());
}

void store(const std::shared_ptr<Record> &record)
{
    bool is_per_thread = find_attribute(CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER)->value;
    store_record(record, is_per_thread ? pthread_self() : 0);
}

void store_interval(const std::shared_ptr<Record> &record, uint64_t start_ns, uint64_t end_ns)
{
    record->start_ns = clock_at(start_ns);
    record->end_ns = clock_at(end_ns);
    store(record);
}

void record_overhead(CUpti_ActivityOverheadKind kind, uint32_t correlation_id, uint64_t start_ns,
                     uint64_t end_ns)
{
    if (!is_kind_enabled[CUPTI_ACTIVITY_KIND_OVERHEAD])
        return;
    auto record = std::make_shared<Record>(CUPTI_ACTIVITY_KIND_OVERHEAD);
    record->overhead.overheadKind = kind;
    record->overhead.objectKind = CUPTI_ACTIVITY_OBJECT_THREAD;
    record->overhead.objectId.pt.processId = getpid();
    record->overhead.objectId.pt.threadId = thread_id();
    record->overhead.correlationId = correlation_id;
    store_interval(record, start_ns, end_ns);
}

bool is_chosen(const char *setting, int64_t number)
{
    int64_t period = number_setting(setting, 0);
    return period > 0 && number % period == 0;
}

CUptiResult enable_kind(const char *function, CUpti_ActivityKind kind, bool is_enabled)
{
    if (CUptiResult result = attach(function))
        return result;
    if (kind == CUPTI_ACTIVITY_KIND_KERNEL)
        return refused(function, CUPTI_ERROR_NOT_COMPATIBLE,
                       "KERNEL would serialise kernels: use CONCURRENT_KERNEL");
    if (record_bytes(kind) == 0)
        return refused(function, CUPTI_ERROR_INVALID_KIND, "this kind of record is not imitated");
    if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && is_kind_enabled[kind] && !is_enabled)
        has_ended_session = true;
    is_kind_enabled[kind] = is_enabled;
    return CUPTI_SUCCESS;
}

CUptiResult enable_api(const char *function, CUpti_CallbackDomain domain, CUpti_CallbackId callback_id,
                       bool is_enabled)
{
    if (CUptiResult result = attach(function))
        return result;
    if (!api_name(domain, callback_id))
        return refused(function, CUPTI_ERROR_INVALID_PARAMETER, "there is no such callback");
    auto &tracing = domain == CUPTI_CB_DOMAIN_DRIVER_API ? driver_tracing : runtime_tracing;
    tracing[callback_id] = is_enabled ? Tracing::on : Tracing::off;
    return CUPTI_SUCCESS;
}

// NVIDIA does not say in what way the ids are wrong. Here, a graph's work keeps that of its first traced
// launch.
WorkOrigin with_stale_id(WorkOrigin origin)
{
    static auto *const first_ids = new std::map<uint64_t, uint32_t>; // The driver's lock guards it.
    if (origin.node_id && fake_setting("stale_graph_ids")) {
        const uint32_t first_id = first_ids->emplace(origin.node_id, origin.correlation_id).first->second;
        if (has_ended_session)
            origin.correlation_id = first_id;
    }
    return origin;
}

} // namespace

void record_call(const ApiCall &call)
{
    bool is_driver = call.layer == Layer::driver;
    CUpti_ActivityKind kind = is_driver ? CUPTI_ACTIVITY_KIND_DRIVER : CUPTI_ACTIVITY_KIND_RUNTIME;
    Tracing tracing = (is_driver ? driver_tracing : runtime_tracing)[call.callback_id];
    if (call.is_inside_runtime || tracing == Tracing::off ||
        (tracing == Tracing::as_its_kind && !is_kind_enabled[kind]))
        return;
    auto record = std::make_shared<Record>(kind);
    record->api.cbid = call.callback_id;
    record->api.processId = getpid();
    record->api.threadId = thread_id();
    record->api.correlationId = call.correlation_id;
    record->api.returnValue = call.result;
    store_interval(record, call.start_ns, realtime_ns());
}

std::shared_ptr<void> record_work(const WorkDescription &work, const WorkOrigin &origin)
{
    static std::atomic<int64_t> count;
    std::shared_ptr<Record> record = describe_work(work, with_stale_id(origin));
    if (!record || !is_kind_enabled[record->header.kind])
        return nullptr;
    int64_t number = ++count;
    if (number == number_setting("fatal_after", -1) + 1) {
        report_fatal_error();
        for (auto &is_enabled : is_kind_enabled)
            is_enabled = false;
        return nullptr;
    }
    bool is_dropped = is_chosen("drop_every", number);
    dropped_count += is_dropped;
    if (is_dropped || is_chosen("lose_every", number))
        return nullptr;
    record->stays_untimed = is_chosen("untimed_every", number);
    record->is_finished = false;
    store(record);
    return record;
}

void finish_work(void *ticket, uint64_t start_ns, uint64_t end_ns)
{
    auto &record = *static_cast<Record *>(ticket);
    record.start_ns = clock_at(start_ns);
    record.end_ns = clock_at(end_ns);
    record.is_finished = true;
    count_timed_work();
}

void record_function_loading(uint32_t correlation_id, uint64_t start_ns, uint64_t end_ns)
{
    record_overhead(CUPTI_ACTIVITY_OVERHEAD_LAZY_FUNCTION_LOADING, correlation_id, start_ns, end_ns);
}

} // namespace fake::cupti

using namespace fake::cupti;

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
    return enable_kind(__func__, kind, true);
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind)
{
    return enable_kind(__func__, kind, false);
}

extern "C" CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId callback_id, uint8_t enable)
{
    return enable_api(__func__, CUPTI_CB_DOMAIN_DRIVER_API, callback_id, enable);
}

extern "C" CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId callback_id, uint8_t enable)
{
    return enable_api(__func__, CUPTI_CB_DOMAIN_RUNTIME_API, callback_id, enable);
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type)
{
    if (type != CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT && type != CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM)
        return refused(__func__, CUPTI_ERROR_NOT_SUPPORTED, "there is no such type of thread id");
    thread_id_type = type;
    return attach(__func__);
}

CUptiResult cuptiGetThreadIdType(CUpti_ActivityThreadIdType *type)
{
    if (!type)
        return refused(__func__, CUPTI_ERROR_INVALID_PARAMETER, "the pointer is NULL");
    *type = thread_id_type;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute name, size_t *size_bytes, void *value)
{
    return use_attribute(__func__, name, size_bytes, value, [&](Attribute &attribute) {
        size_t number = 0;
        memcpy(&number, value, attribute.size_bytes);
        attribute.value = number;
    });
}

CUptiResult cuptiActivityGetAttribute(CUpti_ActivityAttribute name, size_t *size_bytes, void *value)
{
    return use_attribute(__func__, name, size_bytes, value, [&](const Attribute &attribute) {
        size_t number = attribute.value;
        memcpy(value, &number, attribute.size_bytes);
        *size_bytes = attribute.size_bytes;
    });
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete)
{
    if (!request || !complete)
        return refused(__func__, CUPTI_ERROR_INVALID_PARAMETER, "a callback is NULL");
    set_buffer_callbacks(request, complete);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags)
{
    if (CUptiResult result = attach(__func__))
        return result;
    if (!has_buffer_callbacks())
        return refused(__func__, CUPTI_ERROR_INVALID_OPERATION, "no buffer callbacks are registered");
    uint64_t start_ns = fake::realtime_ns();
    bool is_forced = flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED;
    flush_buffers(is_forced);
    if (!is_forced) // It opens a buffer, which only a later flush hands back.
        record_overhead(CUPTI_ACTIVITY_OVERHEAD_CUPTI_BUFFER_FLUSH, 0, start_ns, fake::realtime_ns());
    return CUPTI_SUCCESS;
}

// Full buffers come back on the fake's own period.
CUptiResult cuptiActivityFlushPeriod(uint32_t milliseconds)
{
    return attach(__func__);
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream_id, size_t *count)
{
    if (!count)
        return refused(__func__, CUPTI_ERROR_INVALID_PARAMETER, "the pointer is NULL");
    *count = dropped_count.exchange(0);
    return CUPTI_SUCCESS;
}
