/* The CUDA driver, loaded at run time. */
#pragma once
#include "base/nvidia_library.h"
#include "base/status.h"
#include "device/cuda/checker.h"

#include <cuda.h>
#include <cudaProfilerTypedefs.h>
#include <cudaTypedefs.h>

/* X(field, exported name, type). The driver exports every generation of a function and cuda.h renames by
 * macro, so each is named exactly, with the type of that generation. */
#define GH_DRIVER_FUNCTIONS(X)                                                                               \
    X(init, cuInit, PFN_cuInit_v2000)                                                                        \
    X(version, cuDriverGetVersion, PFN_cuDriverGetVersion_v2020)                                             \
    X(error_name, cuGetErrorName, PFN_cuGetErrorName_v6000)                                                  \
    X(error_text, cuGetErrorString, PFN_cuGetErrorString_v6000)                                              \
    X(device_count, cuDeviceGetCount, PFN_cuDeviceGetCount_v2000)                                            \
    X(device_get, cuDeviceGet, PFN_cuDeviceGet_v2000)                                                        \
    X(device_name, cuDeviceGetName, PFN_cuDeviceGetName_v2000)                                               \
    X(device_attribute, cuDeviceGetAttribute, PFN_cuDeviceGetAttribute_v2000)                                \
    X(context_retain, cuDevicePrimaryCtxRetain, PFN_cuDevicePrimaryCtxRetain_v7000)                          \
    X(context_release, cuDevicePrimaryCtxRelease_v2, PFN_cuDevicePrimaryCtxRelease_v11000)                   \
    X(context_select, cuCtxSetCurrent, PFN_cuCtxSetCurrent_v4000)                                            \
    X(context_synchronize, cuCtxSynchronize, PFN_cuCtxSynchronize_v2000)                                     \
    X(limit_get, cuCtxGetLimit, PFN_cuCtxGetLimit_v3010)                                                     \
    X(limit_set, cuCtxSetLimit, PFN_cuCtxSetLimit_v3010)                                                     \
    X(reset_persisting_l2, cuCtxResetPersistingL2Cache, PFN_cuCtxResetPersistingL2Cache_v11000)              \
    X(memory_info, cuMemGetInfo_v2, PFN_cuMemGetInfo_v3020)                                                  \
    X(allocate, cuMemAlloc_v2, PFN_cuMemAlloc_v3020)                                                         \
    X(deallocate, cuMemFree_v2, PFN_cuMemFree_v3020)                                                         \
    X(pinned_allocate, cuMemHostAlloc, PFN_cuMemHostAlloc_v2020)                                             \
    X(pinned_deallocate, cuMemFreeHost, PFN_cuMemFreeHost_v2000)                                             \
    X(pinned_address, cuMemHostGetDevicePointer_v2, PFN_cuMemHostGetDevicePointer_v3020)                     \
    X(upload, cuMemcpyHtoDAsync_v2, PFN_cuMemcpyHtoDAsync_v3020)                                             \
    X(download, cuMemcpyDtoHAsync_v2, PFN_cuMemcpyDtoHAsync_v3020)                                           \
    X(set_bytes, cuMemsetD8Async, PFN_cuMemsetD8Async_v3020)                                                 \
    X(stream_create, cuStreamCreate, PFN_cuStreamCreate_v2000)                                               \
    X(stream_destroy, cuStreamDestroy_v2, PFN_cuStreamDestroy_v4000)                                         \
    X(stream_synchronize, cuStreamSynchronize, PFN_cuStreamSynchronize_v2000)                                \
    X(stream_wait, cuStreamWaitEvent, PFN_cuStreamWaitEvent_v3020)                                           \
    X(event_create, cuEventCreate, PFN_cuEventCreate_v2000)                                                  \
    X(event_destroy, cuEventDestroy_v2, PFN_cuEventDestroy_v4000)                                            \
    X(event_record, cuEventRecord, PFN_cuEventRecord_v2000)                                                  \
    X(event_query, cuEventQuery, PFN_cuEventQuery_v2000)                                                     \
    X(event_synchronize, cuEventSynchronize, PFN_cuEventSynchronize_v2000)                                   \
    X(event_elapsed, cuEventElapsedTime, PFN_cuEventElapsedTime_v2000)                                       \
    X(module_load, cuModuleLoadData, PFN_cuModuleLoadData_v2000)                                             \
    X(module_unload, cuModuleUnload, PFN_cuModuleUnload_v2000)                                               \
    X(module_function, cuModuleGetFunction, PFN_cuModuleGetFunction_v2000)                                   \
    X(launch, cuLaunchKernel, PFN_cuLaunchKernel_v4000)                                                      \
    X(capture_begin, cuStreamBeginCapture_v2, PFN_cuStreamBeginCapture_v10010)                               \
    X(capture_end, cuStreamEndCapture, PFN_cuStreamEndCapture_v10000)                                        \
    X(capture_mode, cuThreadExchangeStreamCaptureMode, PFN_cuThreadExchangeStreamCaptureMode_v10010)         \
    X(graph_nodes, cuGraphGetNodes, PFN_cuGraphGetNodes_v10000)                                              \
    X(node_type, cuGraphNodeGetType, PFN_cuGraphNodeGetType_v10000)                                          \
    X(graph_destroy, cuGraphDestroy, PFN_cuGraphDestroy_v10000)                                              \
    X(instantiate, cuGraphInstantiateWithFlags, PFN_cuGraphInstantiateWithFlags_v11040)                      \
    X(instance_launch, cuGraphLaunch, PFN_cuGraphLaunch_v10000)                                              \
    X(instance_destroy, cuGraphExecDestroy, PFN_cuGraphExecDestroy_v10000)                                   \
    X(profiler_start, cuProfilerStart, PFN_cuProfilerStart_v4000)                                            \
    X(profiler_stop, cuProfilerStop, PFN_cuProfilerStop_v4000)

/* Only users' kernels need these, and bind them, so that an older driver serves everything else. */
#define GH_DRIVER_KERNEL_FUNCTIONS(X)                                                                        \
    X(function_set_attribute, cuFuncSetAttribute, PFN_cuFuncSetAttribute_v9000)                              \
    X(module_variable, cuModuleGetGlobal_v2, PFN_cuModuleGetGlobal_v3020)                                    \
    X(launch_with, cuLaunchKernelEx, PFN_cuLaunchKernelEx_v11060)                                            \
    X(capture_info, cuStreamGetCaptureInfo_v3, PFN_cuStreamGetCaptureInfo_v12030)                            \
    X(instance_set_kernel, cuGraphExecKernelNodeSetParams_v2, PFN_cuGraphExecKernelNodeSetParams_v12000)

typedef struct gh_driver {
#define GH_DRIVER_FIELD(field, name, type) type field;
    GH_DRIVER_FUNCTIONS(GH_DRIVER_FIELD)
    GH_DRIVER_KERNEL_FUNCTIONS(GH_DRIVER_FIELD)
#undef GH_DRIVER_FIELD
    gh_library library;
    const gh_checker *checker; /* or NULL */
    int cuda_version;          /* the newest that it supports, such as 13000; 0 if unknown */
    int gpu_count;
} gh_driver;

/* Its functions may be called once gh_driver_load has succeeded. */
extern gh_driver gh_cu;
extern const gh_symbol gh_driver_symbols[], gh_driver_kernel_symbols[];

/* Loads and initialises a driver that can run this build's kernels. A failure's message has the remedy. */
gh_status gh_driver_load(void);

/* Such as "CUDA_ERROR_OUT_OF_MEMORY (out of memory)". */
gh_short_text gh_driver_error_text(CUresult result);

/* Such as "13.0". */
gh_short_text gh_cuda_version_text(int version);
