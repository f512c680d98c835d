/* cuda_program [ENDING]: launches through the runtime API, replays a graph and opens two profiler windows,
 * for the tests of gpuhost record. With "fork" it also has a child that exits; with "_exit" it skips its own
 * exit handlers; with "linger" its events are read while it lives; with "empty" it also makes copies of no
 * bytes, and one whose record is missing; with "busy" it exits before its last kernel has run; with
 * "backward" another thread launches one, as PyTorch's autograd thread does. */
#include "library_work.h"

#include <cudaProfiler.h>
#include <cupti.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define RUNTIME(name, version, inner)                                                                        \
    check(fake_call_through_runtime(CUPTI_RUNTIME_TRACE_CBID_##name##_##version, #name, NULL, inner))
#define RUNTIME_COPY(name, version, ...)                                                                     \
    check(fake_call_through_runtime(CUPTI_RUNTIME_TRACE_CBID_##name##_##version, #name,                      \
                                    &(name##_##version##_params){__VA_ARGS__}, succeed))

static CUstream stream;
static CUgraph graph;
static CUgraphExec executable;

static void check(CUresult result)
{
    if (result != CUDA_SUCCESS)
        exit(1);
}

static CUresult do_nothing(void *unused)
{
    return CUDA_SUCCESS;
}

static void release(void *unused) {}

__attribute__((noinline)) static void launch_in(const char *range, const char *kernel)
{
    nvtxRangePushA(range);
    fake_library_kernel work = {kernel,         {1, 1, 1},         {32, 1, 1},
                                .registers = 8, .run = do_nothing, .release = release};
    check(fake_launch_library_kernel(stream, &work));
    nvtxRangePop();
}

static CUresult begin_capture(void)
{
    return cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
}

static CUresult end_capture(void)
{
    return cuStreamEndCapture(stream, &graph);
}

static CUresult launch_graph(void)
{
    return cuGraphLaunch(executable, stream);
}

static CUresult succeed(void)
{
    return CUDA_SUCCESS;
}

static void step(void)
{
    nvtxRangePushA("step");
    RUNTIME(cudaGetDevice, v3020, succeed);
    launch_in("eager", "_Z5scalePf");
    RUNTIME(cudaGraphLaunch, v10000, launch_graph);
    nvtxRangePop();
}

static void copy_nothing(CUdeviceptr memory)
{
    check(cuMemsetD8Async(memory, 1, 0, stream));
    check(cuMemsetD32(memory, 1, 0));
    check(cuMemcpyHtoD(memory, "", 0));
    check(cuMemcpyAsync(memory, memory, 0, stream));
    RUNTIME_COPY(cudaMemcpy, v3020, .count = 0);
    RUNTIME_COPY(cudaMemsetAsync_ptsz, v7000, .value = 1, .count = 0);
    RUNTIME_COPY(cudaMemcpy2DAsync, v3020, .width = 8, .height = 0);
    RUNTIME_COPY(cudaMemcpy3D, v3020, &(struct cudaMemcpy3DParms){.extent = {8, 8, 0}});
    RUNTIME_COPY(cudaMemcpy2D, v3020, .width = 8, .height = 1);
}

static void *run_node(void *context)
{
    check(cuCtxSetCurrent(context));
    launch_in("autograd::engine::evaluate_function: MmBackward0, op_id = 1", "gradient");
    return NULL;
}

static void wait_for_backward(CUcontext context)
{
    pthread_t autograd;
    nvtxRangePushA("backward");
    pthread_create(&autograd, NULL, run_node, context);
    pthread_join(autograd, NULL);
    nvtxRangePop();
}

int main(int count, char **arguments)
{
    const char *ending = count > 1 ? arguments[1] : "";
    CUcontext context;
    CUdeviceptr memory;
    check(cuInit(0));
    check(cuDevicePrimaryCtxRetain(&context, 0));
    check(cuCtxSetCurrent(context));
    check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    check(cuMemAlloc(&memory, 256));
    check(cuMemsetD8Async(memory, 0, 256, stream));

    if (strcmp(ending, "empty") == 0)
        copy_nothing(memory);

    if (strcmp(ending, "backward") == 0)
        wait_for_backward(context);

    nvtxRangePushA("capture");
    RUNTIME(cudaStreamBeginCapture, v10000, begin_capture);
    launch_in("layer 1", "first");
    launch_in("layer 2", "second");
    RUNTIME(cudaStreamEndCapture, v10000, end_capture);
    check(cuGraphInstantiate(&executable, graph, 0));
    nvtxRangePop();

    nvtxRangePushA("loop");
    step();
    RUNTIME(cudaProfilerStart, v4000, cuProfilerStart);
    step();
    RUNTIME(cudaProfilerStop, v4000, cuProfilerStop);
    step();
    check(cuProfilerStart());
    step();
    check(cuProfilerStop());
    step();
    nvtxRangePop();
    check(cuStreamSynchronize(stream));

    if (strcmp(ending, "fork") == 0 && fork() == 0) {
        nvtxMarkA("in the child");
        return 0;
    }
    wait(NULL);
    if (strcmp(ending, "busy") == 0)
        launch_in("last", "unfinished");
    if (strcmp(ending, "linger") == 0)
        usleep(200000);
    if (strcmp(ending, "_exit") == 0)
        _exit(0);
    return 0;
}
