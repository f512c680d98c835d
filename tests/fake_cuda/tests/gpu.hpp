// A context, a stream and the kernels of kernels.cu, for a case to use.
#pragma once
#include "harness.hpp"
#include "tests/fake_cuda/library_work.h"

#include <cuda.h>
#include <fstream>
#include <sstream>
#include <vector>

inline std::string read_text(const std::string &path)
{
    std::ostringstream bytes;
    bytes << std::ifstream(path).rdbuf();
    return bytes.str();
}

// `kind` is a file that the build compiles kernels.cu to: sm_80.cubin, sm_90.cubin or compute_80.ptx.
inline CUresult load_kernels(CUmodule *module, const char *kind)
{
    const char *folder = getenv("KERNEL_IMAGES");
    CHECK(folder);
    return cuModuleLoadData(module, read_text(std::string(folder) + "/" + kind).c_str());
}

inline CUstream new_stream(unsigned flags = CU_STREAM_NON_BLOCKING)
{
    CUstream stream;
    OK(cuStreamCreate(&stream, flags));
    return stream;
}

inline CUevent new_event(unsigned flags = CU_EVENT_DEFAULT)
{
    CUevent event;
    OK(cuEventCreate(&event, flags));
    return event;
}

inline void order_streams(CUstream earlier, CUstream later)
{
    CUevent event = new_event();
    OK(cuEventRecord(event, earlier));
    OK(cuStreamWaitEvent(later, event, 0));
    OK(cuEventDestroy(event));
}

// Kernels can use it too, and the host sees at once whether they have run.
inline float *pinned_float(float value)
{
    void *memory;
    OK(cuMemHostAlloc(&memory, sizeof value, CU_MEMHOSTALLOC_DEVICEMAP));
    return &(*static_cast<float *>(memory) = value);
}

struct Shape {
    unsigned blocks, threads, shared_bytes = 0;
};

struct Gpu {
    CUcontext context = nullptr;
    CUmodule module = nullptr;
    CUstream stream = nullptr;

    explicit Gpu(const char *image = "sm_90.cubin")
    {
        OK(cuInit(0));
        OK(cuDevicePrimaryCtxRetain(&context, 0));
        OK(cuCtxSetCurrent(context));
        OK(load_kernels(&module, image));
        stream = new_stream();
    }

    CUfunction function(const char *name) const
    {
        CUfunction found;
        OK(cuModuleGetFunction(&found, module, name));
        return found;
    }

    template <class... Arguments>
    CUresult launch_in(CUstream in, const char *name, Shape shape, Arguments... arguments) const
    {
        void *addresses[] = {&arguments..., nullptr};
        return cuLaunchKernel(function(name), shape.blocks, 1, 1, shape.threads, 1, 1, shape.shared_bytes, in,
                              addresses, nullptr);
    }

    template <class... Arguments>
    CUresult launch(const char *name, Shape shape, Arguments... arguments) const
    {
        return launch_in(stream, name, shape, arguments...);
    }

    CUresult add(CUstream in, float *value, float amount) const
    {
        return launch_in(in, "add", {1, 1}, value, 1, amount);
    }

    CUresult wait() const { return cuStreamSynchronize(stream); }

    CUdeviceptr upload(const std::vector<float> &values) const
    {
        CUdeviceptr address;
        OK(cuMemAlloc(&address, values.size() * sizeof(float)));
        OK(cuMemcpyHtoDAsync(address, values.data(), values.size() * sizeof(float), stream));
        return address;
    }

    std::vector<float> download(CUdeviceptr address, size_t count) const
    {
        std::vector<float> values(count);
        OK(cuMemcpyDtoHAsync(values.data(), address, count * sizeof(float), stream));
        OK(wait());
        return values;
    }

    void begin_capture(CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_THREAD_LOCAL) const
    {
        OK(cuStreamBeginCapture(stream, mode));
    }

    // Ends the capture, and keeps only the executable graph.
    CUgraphExec end_capture() const
    {
        CUgraph graph;
        CUgraphExec exec;
        OK(cuStreamEndCapture(stream, &graph));
        OK(cuGraphInstantiate(&exec, graph, 0));
        OK(cuGraphDestroy(graph));
        return exec;
    }
};

struct LibraryUse {
    float *value;
    bool is_on_device = false;
    int releases = 0;
};

// Launches a library's kernel that doubles the value.
inline CUresult launch_doubling(CUstream stream, LibraryUse &use)
{
    auto run = [](void *payload) {
        const LibraryUse &used = *static_cast<LibraryUse *>(payload);
        if (used.is_on_device && !fake_is_device_range(used.value, sizeof(float)))
            return CUDA_ERROR_ILLEGAL_ADDRESS;
        *used.value *= 2;
        return CUDA_SUCCESS;
    };
    auto release = [](void *payload) { static_cast<LibraryUse *>(payload)->releases++; };
    const fake_library_kernel kernel = {"_Z8doublingv", {2, 1, 1}, {64, 1, 1}, 0, 40, run, release, &use};
    return fake_launch_library_kernel(stream, &kernel);
}

template <class T = void>
T *as_pointer(CUdeviceptr address)
{
    return reinterpret_cast<T *>(address); // NOLINT(performance-no-int-to-ptr)
}
