/* GPUs that are only described to cuDNN, which then plans for them with no driver. */
#pragma once
#include "device/cuda/cudnn_descriptors.h"

#include <stdio.h>

typedef struct described_gpu {
    const char *name;
    int version, multiprocessors, shared_bytes;
} described_gpu;

static const described_gpu described_h100 = {"NVIDIA H100 80GB HBM3", 900, 132, 232448};
static const described_gpu described_a100 = {"NVIDIA A100-SXM4-80GB", 800, 108, 166912};

/* A target whose description belongs to the pool. It has none if the pool has failed. */
static inline gh_cudnn_target describe_gpu(gh_cudnn_pool *pool, described_gpu device)
{
    char json[1024];
    int length = snprintf(
        json, sizeof json,
        "{\"deviceName\":\"%s\",\"deviceVer\":%d,\"multiProcessorCount\":%d,"
        "\"maxSharedMemoryPerBlockOptin\":%d,\"maxSharedMemoryPerBlock\":49152,"
        "\"reservedSharedMemoryPerBlock\":1024,\"driverVer\":13000,\"cudaDeviceId\":0,\"pciDeviceId\":0,"
        "\"totalGlobalMem\":85000000000,\"l2CacheSize\":41943040,\"warpSize\":32,"
        "\"maxGridSize\":[2147483647,65535,65535],\"maxBlockSize\":[1024,1024,64],\"regsPerBlock\":65536,"
        "\"maxRegistersPerSM\":65536,\"maxCtasPerSM\":32,\"maxThreadsPerBlock\":1024,"
        "\"maxThreadsPerSM\":2048,\"smClockRateKHz\":1410000,\"memClockRateKHz\":1593000,"
        "\"isTccDriver\":0,\"supportCoopLaunch\":1}",
        device.name, device.version, device.multiprocessors, device.shared_bytes);
    cudnnBackendDescriptor_t properties =
        GH_CUDNN_MAKE(pool, CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR,
                      {CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, length, json});
    return (gh_cudnn_target){.cudnn = pool->cudnn, .device_properties = properties};
}
