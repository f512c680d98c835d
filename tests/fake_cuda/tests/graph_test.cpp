// Capture, its prohibitions, and replay.
#include "gpu.hpp"

#include <functional>
#include <thread>

static CUresult try_to_allocate()
{
    CUdeviceptr address;
    return cuMemAlloc(&address, 4);
}

static void check_invalidated(const Gpu &gpu)
{
    CUstreamCaptureStatus status;
    CUgraph graph;
    OK(cuStreamIsCapturing(gpu.stream, &status));
    EQUAL(status, CU_STREAM_CAPTURE_STATUS_INVALIDATED);
    REFUSED(gpu.launch("require_positive", {1, 1}, 1), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
            "earlier error");
    REFUSED(cuStreamEndCapture(gpu.stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "earlier error");
    CHECK(!graph);
    OK(gpu.wait());
}

TEST(graph_replays_frozen_arguments)
{
    Gpu gpu;
    LibraryUse use = {pinned_float(0)};
    gpu.begin_capture();
    OK(gpu.add(gpu.stream, use.value, 1));
    OK(launch_doubling(gpu.stream, use));

    CUstreamCaptureStatus status;
    CUgraph graph;
    size_t count;
    CUgraphNodeType type;
    const CUgraphNode *tips;
    OK(cuStreamGetCaptureInfo_v3(gpu.stream, &status, nullptr, &graph, &tips, nullptr, &count));
    EQUAL(count, 1);
    OK(cuGraphNodeGetType(tips[0], &type));
    EQUAL(type, CU_GRAPH_NODE_TYPE_KERNEL);
    OK(cuGraphGetNodes(graph, nullptr, &count));
    EQUAL(count, 2);

    CUgraphExec exec = gpu.end_capture();
    OK(gpu.wait());
    EQUAL(*use.value, 0);
    OK(cuGraphUpload(exec, gpu.stream));
    OK(cuGraphLaunch(exec, gpu.stream));
    OK(cuGraphLaunch(exec, gpu.stream));
    OK(cuGraphExecDestroy(exec));
    EQUAL(use.releases, 0);
    OK(gpu.wait());
    EQUAL(*use.value, 6);
    EQUAL(use.releases, 1);
}

TEST(graph_capture_is_invalidated_by_forbidden_calls)
{
    Gpu gpu;
    CUdeviceptr address = gpu.upload({0});
    float value;
    const std::function<CUresult()> calls[] = {
        try_to_allocate,
        fake_check_may_allocate,
        cuCtxSynchronize,
        [&] { return cuMemFree(address); },
        [&] { return gpu.wait(); },
        [&] { return cuStreamQuery(gpu.stream); },
        [&] { return cuMemcpyDtoH(&value, address, 4); },
    };
    for (const auto &call : calls) {
        gpu.begin_capture();
        REFUSED(call(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "capture");
        check_invalidated(gpu);
    }
}

TEST(graph_capture_modes_decide_who_may_allocate)
{
    Gpu gpu;
    auto on_another_thread = [&] {
        CUresult result;
        std::thread([&] {
            OK(cuCtxSetCurrent(gpu.context));
            result = try_to_allocate();
        }).join();
        return result;
    };
    gpu.begin_capture(CU_STREAM_CAPTURE_MODE_RELAXED);
    OK(try_to_allocate());
    gpu.end_capture();

    gpu.begin_capture(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    OK(on_another_thread());
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    OK(cuThreadExchangeStreamCaptureMode(&mode));
    OK(try_to_allocate());
    OK(cuThreadExchangeStreamCaptureMode(&mode));
    gpu.end_capture();

    gpu.begin_capture(CU_STREAM_CAPTURE_MODE_GLOBAL);
    REFUSED(on_another_thread(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "not permitted");
    check_invalidated(gpu);
}

TEST(graph_capture_keeps_events_apart)
{
    Gpu gpu;
    CUevent event = new_event();
    OK(cuEventRecord(event, gpu.stream));
    gpu.begin_capture();
    REFUSED(cuStreamWaitEvent(gpu.stream, event, 0), CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "outside");
    check_invalidated(gpu);
    gpu.begin_capture();
    OK(cuEventRecord(event, gpu.stream));
    REFUSED(cuEventQuery(event), CUDA_ERROR_CAPTURED_EVENT, "recorded in a capture");
    check_invalidated(gpu);
}

TEST(graph_capture_excludes_the_legacy_stream)
{
    Gpu gpu;
    REFUSED(cuStreamBeginCapture(nullptr, CU_STREAM_CAPTURE_MODE_GLOBAL),
            CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "legacy");
    gpu.stream = new_stream(CU_STREAM_DEFAULT);
    gpu.begin_capture();
    REFUSED(gpu.launch_in(nullptr, "require_positive", {1, 1}, 1), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
            "legacy");
    check_invalidated(gpu);
}

TEST(graph_forks_must_join_and_branches_run_in_the_worst_order)
{
    Gpu gpu;
    CUstream side = new_stream();
    CUgraph graph;
    LibraryUse use = {pinned_float(0)};
    auto fork = [&] {
        gpu.begin_capture();
        order_streams(gpu.stream, side);
        OK(gpu.add(side, use.value, 1));
        OK(launch_doubling(gpu.stream, use));
    };
    fork();
    REFUSED(cuStreamEndCapture(gpu.stream, &graph), CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "never joined");
    fork();
    order_streams(side, gpu.stream);
    OK(gpu.add(gpu.stream, use.value, 10));
    OK(launch_doubling(gpu.stream, use));
    CUgraphExec exec = gpu.end_capture();
    OK(cuGraphLaunch(exec, side));
    OK(cuGraphExecDestroy(exec));
    OK(cuStreamSynchronize(side));
    EQUAL(*use.value, 22);
}

TEST(graph_records_an_external_event_at_replay)
{
    Gpu gpu;
    CUevent event = new_event();
    float *value = pinned_float(0);
    gpu.begin_capture();
    OK(gpu.add(gpu.stream, value, 1));
    OK(cuEventRecordWithFlags(event, gpu.stream, CU_EVENT_RECORD_EXTERNAL));
    OK(gpu.add(gpu.stream, value, 1));
    OK(cuGraphLaunch(gpu.end_capture(), gpu.stream));
    OK(cuEventSynchronize(event));
    EQUAL(*value, 1);
}

TEST(graph_faults_on_memory_that_it_outlived)
{
    Gpu gpu;
    CUdeviceptr address = gpu.upload({0});
    gpu.begin_capture();
    OK(cuMemsetD8Async(address, 0, 4, gpu.stream));
    CUgraphExec exec = gpu.end_capture();
    OK(cuMemFree(address));
    OK(cuGraphLaunch(exec, gpu.stream));
    REFUSED(gpu.wait(), CUDA_ERROR_ILLEGAL_ADDRESS, "has been freed");
}

TEST(graph_update_changes_later_launches_while_the_source_lives)
{
    Gpu gpu;
    float *value = pinned_float(0), amount = 10;
    gpu.begin_capture();
    OK(gpu.add(gpu.stream, value, 1));
    CUgraph graph;
    CUgraphExec exec;
    CUgraphNode node;
    size_t node_count = 1;
    OK(cuStreamEndCapture(gpu.stream, &graph));
    OK(cuGraphGetNodes(graph, &node, &node_count));
    OK(cuGraphInstantiate(&exec, graph, 0));

    int count = 1;
    void *arguments[] = {&value, &count, &amount};
    CUDA_KERNEL_NODE_PARAMS changed = {gpu.function("add"), 1,       1,       1,      1, 1, 1, 0,
                                       arguments,           nullptr, nullptr, nullptr};
    OK(cuGraphLaunch(exec, gpu.stream));
    OK(cuGraphExecKernelNodeSetParams(exec, node, &changed));
    OK(cuGraphLaunch(exec, gpu.stream));
    OK(gpu.wait());
    EQUAL(*value, 11);
    OK(cuGraphDestroy(graph));
    REFUSED(cuGraphExecKernelNodeSetParams(exec, node, &changed), CUDA_ERROR_INVALID_VALUE, "live graph");
}
