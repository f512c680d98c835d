// Attaching to the driver; versions, names, ids and the clock.
#include "library.hpp"

#include "toolkit_names.h"

#include <atomic>

namespace fake::cupti {
namespace {

constexpr uint64_t work_before_clock_step = 16;
std::atomic<uint64_t> timed_work_count, clock_step_at_ns{UINT64_MAX};

void on_entry(ApiCall &call)
{
    report_call(call, CUPTI_API_ENTER);
    call.start_ns = realtime_ns();
}

void on_exit(ApiCall &call)
{
    record_call(call);
    report_call(call, CUPTI_API_EXIT);
}

void on_node_created(CUcontext context, CUgraph graph, CUgraphNode node, CUgraphNodeType type)
{
    report_node(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, context,
                {graph, nullptr, node, nullptr, type, nullptr, nullptr});
}

void on_node_cloned(CUcontext context, CUgraph graph, CUgraphNode node, CUgraphNodeType type,
                    CUgraph original_graph, CUgraphNode original_node)
{
    report_node(CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, context,
                {graph, original_graph, node, original_node, type, nullptr, nullptr});
}

const Tool listener = {on_entry,        on_exit,       record_work, finish_work, record_function_loading,
                       on_node_created, on_node_cloned};

template <class T>
CUptiResult give(const char *function, T *out, T value)
{
    if (!out || !value)
        return refused(function, CUPTI_ERROR_INVALID_PARAMETER, "an argument is NULL or unknown");
    *out = value;
    return CUPTI_SUCCESS;
}

const char *result_name(CUptiResult result)
{
    switch (int(result)) {
    case CUPTI_SUCCESS:
        return "CUPTI_SUCCESS";
#define NAME(name, value)                                                                                    \
    case value:                                                                                              \
        return "CUPTI_ERROR_" name;
        CUPTI_ERRORS(NAME)
#undef NAME
    default:
        return nullptr;
    }
}

} // namespace

CUptiResult refused(const char *function, CUptiResult result, const char *reason)
{
    fake_explain("%s: %s (error %d)", function, reason, result);
    return result;
}

CUptiResult attach(const char *function)
{
    if (int error = number_setting("cupti_error", 0))
        return refused(function, CUptiResult(error), "FAKE_CUDA sets cupti_error");
    if (number_setting("driver_version", CUDA_VERSION) / 1000 < CUDA_VERSION / 1000)
        return refused(function, CUPTI_ERROR_NOT_INITIALIZED, "this CUPTI is too new for the driver");
    if (fake_setting("no_device") || fake_setting("init_error"))
        return refused(function, CUPTI_ERROR_NOT_INITIALIZED, "the driver cannot be initialised");
    fake_attach_tool(&listener);
    return CUPTI_SUCCESS;
}

uint64_t clock_at(uint64_t realtime_ns)
{
    static const int64_t step_ns = number_setting("clock_step_ms", 0) * 1000000;
    return realtime_ns > clock_step_at_ns ? realtime_ns + step_ns : realtime_ns;
}

void count_timed_work()
{
    if (++timed_work_count == work_before_clock_step)
        clock_step_at_ns = realtime_ns();
}

const char *api_name(CUpti_CallbackDomain domain, uint32_t callback_id)
{
#define NAME(name, value)                                                                                    \
    case value:                                                                                              \
        return name;
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API)
        switch (callback_id) {
            DRIVER_CALLS(NAME)
        default:
            break;
        }
    if (domain == CUPTI_CB_DOMAIN_RUNTIME_API)
        switch (callback_id) {
            RUNTIME_CALLS(NAME)
        default:
            break;
        }
#undef NAME
    return nullptr;
}

} // namespace fake::cupti

using namespace fake::cupti;

CUptiResult cuptiGetVersion(uint32_t *version)
{
    return give<uint32_t>(__func__, version, CUPTI_API_VERSION);
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **text)
{
    return give(__func__, text, result_name(result));
}

CUptiResult cuptiGetErrorMessage(CUptiResult result, const char **text)
{
    return give(__func__, text, result_name(result));
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t callback_id, const char **name)
{
    return give(__func__, name, api_name(domain, callback_id));
}

CUptiResult cuptiGetTimestamp(uint64_t *time_ns)
{
    return give(__func__, time_ns, clock_at(fake::realtime_ns()));
}

CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t *id)
{
    return give(__func__, id, node ? fake::node_id(node) : 0);
}

CUptiResult cuptiGetGraphId(CUgraph graph, uint32_t *id)
{
    return give(__func__, id, fake_graph_id(graph));
}

CUptiResult cuptiGetGraphExecId(CUgraphExec exec, uint32_t *id)
{
    return give(__func__, id, fake_graph_exec_id(exec));
}

CUptiResult cuptiGetStreamId(CUcontext context, CUstream stream, uint32_t *id)
{
    return give(__func__, id, fake_stream_id(stream));
}

CUptiResult cuptiGetStreamIdEx(CUcontext context, CUstream stream, uint8_t is_per_thread, uint32_t *id)
{
    return give(__func__, id, fake_stream_id(stream));
}
