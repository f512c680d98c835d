/* cuDNN's backend descriptors, made in a pool that owns them. The first failure sets the pool's status and
 * the message, and turns later calls into no-ops, so a caller checks once at the end. */
#pragma once
#include "base/status.h"
#include "device/cuda/cudnn_api.h"

enum { GH_CUDNN_MAX_DESCRIPTORS = 224 };

typedef struct gh_cudnn_pool {
    const gh_cudnn *cudnn;
    gh_status status;
    int32_t count;
    cudnnBackendDescriptor_t descriptors[GH_CUDNN_MAX_DESCRIPTORS];
} gh_cudnn_pool;

typedef struct gh_cudnn_attribute {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count; /* 0 leaves the attribute unset */
    const void *values;
} gh_cudnn_attribute;

/* An attribute that holds a descriptor; unset if that is NULL. */
static inline gh_cudnn_attribute gh_cudnn_link(cudnnBackendAttributeName_t name,
                                               const cudnnBackendDescriptor_t *descriptor)
{
    return (gh_cudnn_attribute){name, CUDNN_TYPE_BACKEND_DESCRIPTOR, *descriptor != NULL, descriptor};
}

/* Fails the pool unless `result`, which `call` returned for `subject`, is success. */
void gh_cudnn_check(gh_cudnn_pool *pool, cudnnStatus_t result, const char *call, const char *subject);

/* An empty descriptor, for cuDNN to fill. */
cudnnBackendDescriptor_t gh_cudnn_create(gh_cudnn_pool *pool, cudnnBackendDescriptorType_t type,
                                         const char *subject);

/* A finalized descriptor with these attributes. */
cudnnBackendDescriptor_t gh_cudnn_make(gh_cudnn_pool *pool, cudnnBackendDescriptorType_t type,
                                       const char *subject, const gh_cudnn_attribute *attributes,
                                       size_t count);

#define GH_CUDNN_MAKE(pool, type, ...)                                                                       \
    gh_cudnn_make(pool, type, #type, (const gh_cudnn_attribute[]){__VA_ARGS__},                              \
                  sizeof((const gh_cudnn_attribute[]){__VA_ARGS__}) / sizeof(gh_cudnn_attribute))

/* Reads up to `capacity` values and returns cuDNN's count of them, or 0 if the pool has failed. */
int64_t gh_cudnn_get(gh_cudnn_pool *pool, cudnnBackendDescriptor_t descriptor, const char *subject,
                     cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t capacity,
                     void *values);

/* Destroys all but the first `kept` descriptors, newest first. */
void gh_cudnn_release(gh_cudnn_pool *pool, int32_t kept);
