/* The part of cuDNN that we call, as a table for a loader to fill. */
#pragma once
#include <cudnn.h>

#define GH_CUDNN_FUNCTIONS(X)                                                                                \
    X(cudnnGetVersion)                                                                                       \
    X(cudnnGetCudartVersion)                                                                                 \
    X(cudnnGetErrorString)                                                                                   \
    X(cudnnGetLastErrorString)                                                                               \
    X(cudnnCreate)                                                                                           \
    X(cudnnDestroy)                                                                                          \
    X(cudnnSetStream)                                                                                        \
    X(cudnnBackendCreateDescriptor)                                                                          \
    X(cudnnBackendDestroyDescriptor)                                                                         \
    X(cudnnBackendSetAttribute)                                                                              \
    X(cudnnBackendGetAttribute)                                                                              \
    X(cudnnBackendFinalize)                                                                                  \
    X(cudnnBackendExecute)

typedef struct gh_cudnn {
#define GH_CUDNN_POINTER(name) __typeof__(name) *(name);
    GH_CUDNN_FUNCTIONS(GH_CUDNN_POINTER)
#undef GH_CUDNN_POINTER
} gh_cudnn;

/* What a plan is made for: a handle's device or, where there is no handle, a description of one. */
typedef struct gh_cudnn_target {
    const gh_cudnn *cudnn;
    cudnnHandle_t handle;
    cudnnBackendDescriptor_t device_properties;
} gh_cudnn_target;
