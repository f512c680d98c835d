// Activity records and callbacks.
#include "tracer.hpp"

#include <algorithm>
#include <map>

static void launch_many(const Gpu &gpu, int count)
{
    for (int launch = 0; launch < count; launch++)
        OK(gpu.launch("require_positive", {1, 1}, 1));
}

static void wait_and_flush(const Gpu &gpu)
{
    OK(gpu.wait());
    OK(cuptiActivityFlushAll(0));
}

static size_t take_dropped_count()
{
    size_t count;
    OK(cuptiActivityGetNumDroppedRecords(nullptr, 0, &count));
    return count;
}

static uint64_t cupti_now_ns()
{
    uint64_t time_ns;
    OK(cuptiGetTimestamp(&time_ns));
    return time_ns;
}

template <class T>
static T only_one(const std::vector<T> &items)
{
    EQUAL(items.size(), 1);
    return items[0];
}

TEST(cupti_describes_work_and_ties_it_to_its_call)
{
    Gpu gpu;
    Tracer tracer;
    CUdeviceptr values = gpu.upload(std::vector<float>(192));
    OK(cuMemsetD8Async(values, 7, 12, gpu.stream));
    OK(gpu.launch("block_sum", {3, 64, 16}, values, pinned_float(0), 1));
    wait_and_flush(gpu);

    auto kernel = only_one(tracer.kernels());
    auto call = only_one(tracer.calls(CUPTI_ACTIVITY_KIND_DRIVER, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel));
    uint32_t stream_id;
    OK(cuptiGetStreamId(gpu.context, gpu.stream, &stream_id));
    CHECK(only_one(tracer.kernel_names) == "block_sum");
    CHECK(kernel.gridX == 3 && kernel.blockX == 64 && kernel.streamId == stream_id &&
          kernel.graphNodeId == 0);
    CHECK(kernel.staticSharedMemory == 128 && kernel.dynamicSharedMemory == 16 &&
          kernel.registersPerThread > 0);
    CHECK(call.start < kernel.start && kernel.start < kernel.end && kernel.end < cupti_now_ns());
    EQUAL(kernel.correlationId, call.correlationId);
    EQUAL(call.threadId, gettid());
    CHECK(tracer.delivering_thread != gettid());

    auto copy = only_one(tracer.delivered<NEWEST_MEMCPY_RECORD>(CUPTI_ACTIVITY_KIND_MEMCPY));
    CHECK(copy.bytes == 768 && copy.copyKind == CUPTI_ACTIVITY_MEMCPY_KIND_HTOD);
    EQUAL(copy.srcKind, CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE);
    auto fill = only_one(tracer.delivered<NEWEST_MEMSET_RECORD>(CUPTI_ACTIVITY_KIND_MEMSET));
    CHECK(fill.bytes == 12 && fill.value == 7);
    auto overhead = only_one(tracer.delivered<NEWEST_OVERHEAD_RECORD>(CUPTI_ACTIVITY_KIND_OVERHEAD));
    EQUAL(overhead.overheadKind, CUPTI_ACTIVITY_OVERHEAD_LAZY_FUNCTION_LOADING);
}

TEST(cupti_holds_unfinished_records_until_forced)
{
    Gpu gpu;
    Tracer tracer;
    launch_many(gpu, 1);
    OK(cuptiActivityFlushAll(0));
    CHECK(tracer.buffers.empty());
    OK(cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
    auto kernel = only_one(tracer.kernels());
    CHECK(kernel.start == 0 && kernel.end == 0);
    CHECK(kernel.name[0] == '?'); // The queued work still holds the dead name's memory.
    wait_and_flush(gpu);
    EQUAL(tracer.kernels().size(), 1);
}

TEST(cupti_hands_back_full_buffers_unasked_and_out_of_order)
{
    Gpu gpu;
    Tracer tracer(4096);
    launch_many(gpu, 100);
    OK(gpu.wait());
    while (tracer.kernels().empty())
        usleep(1000);
    OK(cuptiActivityFlushAll(0));
    auto kernels = tracer.kernels();
    EQUAL(kernels.size(), 100);
    CHECK(
        !std::is_sorted(kernels.begin(), kernels.end(), [](auto &a, auto &b) { return a.start < b.start; }));
}

TEST_WITH(cupti_spoils_records_by_setting, "drop_every=7,lose_every=11,untimed_every=13")
{
    Gpu gpu;
    Tracer tracer;
    launch_many(gpu, 30);
    wait_and_flush(gpu);
    auto kernels = tracer.kernels();
    EQUAL(kernels.size(), 30 - 4 - 2);
    EQUAL(std::count_if(kernels.begin(), kernels.end(), [](auto &kernel) { return kernel.end == 0; }), 2);
    EQUAL(take_dropped_count(), 4);
    EQUAL(take_dropped_count(), 0);
}

TEST(cupti_drops_what_it_has_no_buffer_for)
{
    Gpu gpu;
    Tracer tracer(0);
    OK(gpu.wait());
    EQUAL(take_dropped_count(), 1);
}

TEST_WITH(cupti_clock_can_jump, "clock_step_ms=3600000")
{
    Gpu gpu;
    Tracer tracer;
    uint64_t middle_ns = cupti_now_ns() + 1800000000000;
    launch_many(gpu, 20);
    wait_and_flush(gpu);
    auto kernels = tracer.kernels();
    EQUAL(std::count_if(kernels.begin(), kernels.end(), [&](auto &kernel) { return kernel.end > middle_ns; }),
          4);
    CHECK(cupti_now_ns() > middle_ns);
}

TEST(cupti_records_only_what_is_enabled)
{
    Gpu gpu;
    Tracer tracer;
    REFUSED(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_KERNEL), CUPTI_ERROR_NOT_COMPATIBLE, "serialise");
    OK(cuptiActivityDisable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
#if CUDA_VERSION >= 12050
    OK(cuptiActivityEnableDriverApi(CUPTI_DRIVER_TRACE_CBID_cuModuleGetFunction, 0));
#endif
    launch_many(gpu, 1);
    wait_and_flush(gpu);
    CHECK(tracer.kernels().empty());
    EQUAL(tracer.delivered<CUpti_ActivityAPI>(CUPTI_ACTIVITY_KIND_DRIVER).size(),
          CUDA_VERSION >= 12050 ? 2 : 3);
}

TEST(cupti_attributes_have_their_types_sizes)
{
    size_t value = 5 << 20, size_bytes = 4;
    auto name = CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_SIZE;
    REFUSED(cuptiActivitySetAttribute(name, &size_bytes, &value), CUPTI_ERROR_PARAMETER_SIZE_NOT_SUFFICIENT,
            "too small");
    size_bytes = sizeof value;
    OK(cuptiActivitySetAttribute(name, &size_bytes, &value));
    value = 0;
    OK(cuptiActivityGetAttribute(name, &size_bytes, &value));
    EQUAL(value, 5 << 20);
}

TEST(cupti_shows_a_library_launch_as_the_runtimes)
{
    Gpu gpu;
    Tracer tracer;
    std::string seen;
    auto note = [](void *text, CUpti_CallbackDomain, CUpti_CallbackId, const void *data) {
        auto &call = *static_cast<const CUpti_CallbackData *>(data);
        *static_cast<std::string *>(text) += (call.callbackSite == CUPTI_API_ENTER ? " +" : " -") +
                                             std::string(call.functionName) +
                                             std::to_string(call.correlationId);
    };
    CUpti_SubscriberHandle handle, second;
    OK(cuptiSubscribe(&handle, note, &seen));
    REFUSED(cuptiSubscribe(&second, note, &seen), CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED, "already");
    OK(cuptiEnableDomain(1, handle, CUPTI_CB_DOMAIN_RUNTIME_API));
    OK(cuptiEnableCallback(1, handle, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel));
    LibraryUse use = {pinned_float(1)};
    OK(launch_doubling(gpu.stream, use));
    OK(cuptiUnsubscribe(handle));
    wait_and_flush(gpu);

    auto call =
        only_one(tracer.calls(CUPTI_ACTIVITY_KIND_RUNTIME, CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000));
    std::string id = std::to_string(call.correlationId);
    CHECK(seen == " +cudaLaunchKernel" + id + " +cuLaunchKernel" + id + " -cuLaunchKernel" + id +
                      " -cudaLaunchKernel" + id);
    CHECK(tracer.calls(CUPTI_ACTIVITY_KIND_DRIVER, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel).empty());
    EQUAL(only_one(tracer.kernels()).correlationId, call.correlationId);
    const char *name;
    OK(cuptiGetCallbackName(CUPTI_CB_DOMAIN_RUNTIME_API, call.cbid, &name));
    CHECK(strcmp(name, "cudaLaunchKernel_v7000") == 0);
}

TEST(cupti_gives_graph_nodes_new_ids_at_instantiation)
{
    struct Nodes {
        std::vector<uint64_t> created;
        std::map<uint64_t, uint64_t> original_of;
    } nodes;
    auto note = [](void *user_data, CUpti_CallbackDomain, CUpti_CallbackId event, const void *data) {
        auto &known = *static_cast<Nodes *>(user_data);
        auto &graph = *static_cast<CUpti_GraphData *>(
            static_cast<const CUpti_ResourceData *>(data)->resourceDescriptor);
        uint64_t id;
        OK(cuptiGetGraphNodeId(graph.node, &id));
        if (event == CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED)
            known.created.push_back(id);
        else
            OK(cuptiGetGraphNodeId(graph.originalNode, &known.original_of[id]));
    };
    Gpu gpu;
    Tracer tracer;
    CUpti_SubscriberHandle handle;
    OK(cuptiSubscribe(&handle, note, &nodes));
    OK(cuptiEnableDomain(1, handle, CUPTI_CB_DOMAIN_RESOURCE));
    gpu.begin_capture();
    for (unsigned blocks = 1; blocks <= 3; blocks++)
        OK(gpu.launch("require_positive", {blocks, 1}, 1));
    CUgraphExec exec = gpu.end_capture();
    EQUAL(nodes.created.size(), 6);
    OK(cuGraphLaunch(exec, gpu.stream));
    wait_and_flush(gpu);

    uint32_t exec_id;
    OK(cuptiGetGraphExecId(exec, &exec_id));
    auto call = only_one(tracer.calls(CUPTI_ACTIVITY_KIND_DRIVER, CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch));
    EQUAL(tracer.kernels().size(), 3);
    for (const auto &kernel : tracer.kernels()) {
        uint64_t id = kernel.graphNodeId, captured_id = nodes.created[kernel.gridX - 1];
        CHECK(id != captured_id && nodes.original_of[id] == captured_id);
        CHECK(kernel.graphId == exec_id && kernel.correlationId == call.correlationId);
    }
}

TEST_WITH(cupti_can_be_taken_by_another_tool, "cupti_error=39")
{
    CUpti_SubscriberHandle handle;
    const char *name;
    REFUSED(cuptiSubscribe(&handle, nullptr, nullptr), 39, "cupti_error");
    OK(cuptiGetResultString(CUptiResult(39), &name));
    CHECK(strcmp(name, "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED") == 0);
}

TEST_WITH(cupti_can_be_too_new_for_the_driver, "driver_version=11080")
{
    REFUSED(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY), CUPTI_ERROR_NOT_INITIALIZED, "too new");
}
