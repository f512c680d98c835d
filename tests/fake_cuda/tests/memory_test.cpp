// Allocations, their guards, and copies.
#include "gpu.hpp"

#include <cmath>

TEST(memory_starts_as_nan_and_stays_closed_to_the_host)
{
    Gpu gpu;
    CUdeviceptr address, last = (20 << 20) - 4;
    OK(cuMemAlloc(&address, last + 4));
    CHECK(harness::is_unreadable(as_pointer(address)));
    CHECK(std::isnan(gpu.download(address, 1)[0]) && std::isnan(gpu.download(address + last, 1)[0]));
    OK(cuMemsetD32Async(address, 0x3f800000, 5 << 20, gpu.stream));
    OK(gpu.wait());
    OK(gpu.launch("add", {1, 1}, address + last, 1, 2.0f));
    EQUAL(gpu.download(address + last, 1)[0], 3);
    CHECK(harness::is_unreadable(as_pointer(address)) && harness::is_unreadable(as_pointer(address + last)));
}

TEST(memory_faults_past_the_end_and_the_error_sticks)
{
    Gpu gpu;
    CUdeviceptr address = gpu.upload(std::vector<float>(64));
    OK(gpu.launch("add", {1, 128}, address, 65, 1.0f));
    REFUSED(gpu.wait(), CUDA_ERROR_ILLEGAL_ADDRESS, "thread 64 of block 0");
    EQUAL(gpu.wait(), CUDA_ERROR_ILLEGAL_ADDRESS);
    EQUAL(cuMemAlloc(&address, 4), CUDA_ERROR_ILLEGAL_ADDRESS);
    EQUAL(fake_check_may_allocate(), CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST(memory_notices_a_write_within_the_alignment_slack)
{
    Gpu gpu;
    OK(gpu.launch("number_threads", {1, 4}, gpu.upload({0, 0, 0})));
    REFUSED(gpu.wait(), CUDA_ERROR_ILLEGAL_ADDRESS, "byte 12 of an allocation of 12 bytes");
}

TEST(memory_notices_a_write_before_the_start)
{
    Gpu gpu;
    OK(gpu.launch("number_threads", {1, 1}, gpu.upload({0}) - 4));
    REFUSED(gpu.wait(), CUDA_ERROR_ILLEGAL_ADDRESS, "an illegal access");
}

TEST(memory_faults_after_it_is_freed)
{
    Gpu gpu;
    CUdeviceptr address = gpu.upload({0});
    CHECK(fake_is_device_range(as_pointer(address), 4) && !fake_is_device_range(as_pointer(address), 5));
    OK(cuMemFree(address));
    CHECK(gpu.upload({0}) != address);
    REFUSED(cuMemFree(address), CUDA_ERROR_INVALID_VALUE, "live allocation");
    OK(gpu.launch("add", {1, 1}, address, 1, 1.0f));
    REFUSED(gpu.wait(), CUDA_ERROR_ILLEGAL_ADDRESS, "illegal access");
}

TEST_WITH(memory_runs_out_and_recovers, "memory_mib=8")
{
    Gpu gpu;
    CUdeviceptr first, second;
    size_t free_bytes, total_bytes;
    OK(cuMemAlloc(&first, 5 << 20));
    OK(cuMemGetInfo(&free_bytes, &total_bytes));
    EQUAL(free_bytes, 3 << 20);
    REFUSED(cuMemAlloc(&second, 5 << 20), CUDA_ERROR_OUT_OF_MEMORY, "are free");
    OK(cuMemFree(first));
    OK(cuMemAlloc(&second, 5 << 20));
}

TEST(memory_copies_check_their_ranges)
{
    Gpu gpu;
    float host[2] = {};
    CUdeviceptr address = gpu.upload({0});
    REFUSED(cuMemcpyHtoD(address, host, 8), CUDA_ERROR_INVALID_VALUE, "pass the end");
    REFUSED(cuMemcpyHtoD(CUdeviceptr(host), host, 4), CUDA_ERROR_INVALID_VALUE, "not in a live allocation");
    REFUSED(cuMemcpyDtoH(as_pointer(address), address, 4), CUDA_ERROR_INVALID_VALUE, "is device memory");
    REFUSED(cuMemsetD16(address + 1, 0, 1), CUDA_ERROR_INVALID_VALUE, "not aligned");
}

TEST(memory_pinned_is_read_late_and_pageable_at_once)
{
    Gpu gpu;
    CUdeviceptr address = gpu.upload({0, 0});
    float pageable = 1, *pinned = pinned_float(1);
    OK(cuMemcpyHtoDAsync(address, &pageable, 4, gpu.stream));
    OK(cuMemcpyHtoDAsync(address + 4, pinned, 4, gpu.stream));
    pageable = *pinned = 2;
    CHECK(gpu.download(address, 2) == std::vector<float>({1, 2}));

    OK(cuMemcpyDtoHAsync(pinned, address, 4, gpu.stream));
    EQUAL(*pinned, 2);
    OK(cuMemcpyDtoHAsync(&pageable, address, 4, gpu.stream));
    EQUAL(pageable, 1);
    EQUAL(*pinned, 1);
}

TEST(memory_blocking_upload_is_not_ordered_with_a_non_blocking_stream)
{
    Gpu gpu;
    CUdeviceptr address;
    float value = 1;
    OK(cuMemAlloc(&address, 4));
    OK(cuMemcpyHtoD(address, &value, 4));
    CHECK(std::isnan(gpu.download(address, 1)[0]));
    OK(cuCtxSynchronize());
    EQUAL(gpu.download(address, 1)[0], 1);
}

TEST(memory_tells_its_kinds_apart)
{
    Gpu gpu;
    unsigned type;
    CUdeviceptr mapped;
    float *pinned = pinned_float(0);
    OK(cuMemHostGetDevicePointer(&mapped, pinned, 0));
    OK(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, mapped));
    EQUAL(type, CU_MEMORYTYPE_HOST);
    OK(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, gpu.upload({0})));
    EQUAL(type, CU_MEMORYTYPE_DEVICE);
    EQUAL(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CUdeviceptr(&type)),
          CUDA_ERROR_INVALID_VALUE);
    REFUSED(cuMemHostGetDevicePointer(&mapped, &type, 0), CUDA_ERROR_INVALID_VALUE, "not pinned");
    OK(cuMemFreeHost(pinned));
    CHECK(harness::is_unreadable(pinned));
}
