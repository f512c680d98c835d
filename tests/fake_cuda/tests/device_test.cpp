// Initialisation, contexts and the settings that describe the machine.
#include "gpu.hpp"

#include <cstring>
#include <cudaProfiler.h>
#include <thread>
#include <unistd.h>

CUresult unsuffixed_mem_alloc(unsigned *address, unsigned size_bytes) asm("cuMemAlloc");

TEST_WITH(device_follows_the_settings, "devices=2,compute_capability=86,memory_mib=64,driver_version=12040")
{
    int value;
    size_t size_bytes;
    char name[64];
    CUuuid uuids[2];
    OK(cuDriverGetVersion(&value));
    EQUAL(value, 12040);
    REFUSED(cuDeviceGetCount(&value), CUDA_ERROR_NOT_INITIALIZED, "cuInit");
    OK(cuInit(0));
    OK(cuDeviceGetCount(&value));
    EQUAL(value, 2);
    REFUSED(cuDeviceGet(&value, 2), CUDA_ERROR_INVALID_DEVICE, "no device 2");
    OK(cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 1));
    EQUAL(value, 6);
    OK(cuDeviceTotalMem(&size_bytes, 1));
    EQUAL(size_bytes, 64 << 20);
    OK(cuDeviceGetName(name, sizeof name, 0));
    CHECK(strstr(name, "Fake"));
    OK(cuDeviceGetUuid(&uuids[0], 0));
    OK(cuDeviceGetUuid(&uuids[1], 1));
    CHECK(memcmp(&uuids[0], &uuids[1], sizeof(CUuuid)) != 0);
}

TEST_WITH(device_can_be_absent, "no_device")
{
    REFUSED(cuInit(0), CUDA_ERROR_NO_DEVICE, "no device");
}

TEST_WITH(device_can_fail_to_initialise, "init_error=803")
{
    const char *name;
    REFUSED(cuInit(0), CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, "init_error");
    OK(cuGetErrorName(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, &name));
    CHECK(strcmp(name, "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH") == 0);
    EQUAL(cuGetErrorString(CUresult(99), &name), CUDA_ERROR_INVALID_VALUE);
}

TEST(device_refuses_an_unsuffixed_symbol)
{
    Gpu gpu;
    unsigned address;
    REFUSED(unsuffixed_mem_alloc(&address, 4), CUDA_ERROR_NOT_SUPPORTED, "cuMemAlloc_v2");
}

TEST(device_context_is_current_only_where_it_was_set)
{
    Gpu gpu;
    std::thread([&] {
        CUcontext context;
        OK(cuDevicePrimaryCtxRetain(&context, 0));
        REFUSED(cuCtxSynchronize(), CUDA_ERROR_INVALID_CONTEXT, "no context is current");
        OK(cuCtxPushCurrent(context));
        OK(cuCtxSynchronize());
        OK(cuCtxPopCurrent(&context));
        REFUSED(fake_check_may_allocate(), CUDA_ERROR_INVALID_CONTEXT, "no context is current");
    }).join();
    OK(fake_check_may_allocate());
}

TEST(device_context_takes_its_resources_with_it)
{
    Gpu gpu;
    CUdeviceptr address = gpu.upload({1});
    OK(cuDevicePrimaryCtxRelease(0));
    REFUSED(cuCtxSynchronize(), CUDA_ERROR_CONTEXT_IS_DESTROYED, "released");
    OK(cuDevicePrimaryCtxRetain(&gpu.context, 0));
    REFUSED(gpu.wait(), CUDA_ERROR_INVALID_HANDLE, "not a live stream");
    REFUSED(cuMemFree(address), CUDA_ERROR_INVALID_VALUE, "live allocation");
}

TEST_WITH(device_refuses_another_devices_function, "devices=2")
{
    Gpu gpu;
    CUcontext other;
    OK(cuDevicePrimaryCtxRetain(&other, 1));
    OK(cuCtxSetCurrent(other));
    REFUSED(gpu.add(new_stream(), pinned_float(0), 1), CUDA_ERROR_INVALID_HANDLE, "belongs to device 0");
}

TEST_WITH(device_logs_each_call, "log=fake_calls.log")
{
    unlink("fake_calls.log");
    Gpu gpu;
    OK(cuProfilerStart());
    OK(gpu.launch("require_positive", {1, 1}, 1));
    OK(gpu.wait());
    OK(cuProfilerStop());
    CHECK(read_text("fake_calls.log")
              .find("\ncuProfilerStart 0\ncuModuleGetFunction 0\ncuLaunchKernel 0 require_positive\n"
                    "cuStreamSynchronize 0\ncuProfilerStop 0\n") != std::string::npos);
}

TEST(device_serves_several_threads)
{
    Gpu gpu;
    auto work = [&] {
        Gpu own;
        CUdeviceptr value = own.upload({0});
        for (int round = 1; round <= 200; round++) {
            OK(own.launch("add", {1, 32}, value, 1, 1.0f));
            EQUAL(own.download(value, 1)[0], round);
        }
    };
    std::thread threads[] = {std::thread(work), std::thread(work), std::thread(work)};
    for (std::thread &thread : threads)
        thread.join();
}
