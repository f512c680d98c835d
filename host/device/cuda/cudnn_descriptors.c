#include "device/cuda/cudnn_descriptors.h"

#include <assert.h>

void gh_cudnn_check(gh_cudnn_pool *pool, cudnnStatus_t result, const char *call, const char *subject)
{
    if (result == CUDNN_STATUS_SUCCESS || pool->status != GH_OK)
        return;
    char reason[GH_MESSAGE_BYTES / 2] = "";
    pool->cudnn->cudnnGetLastErrorString(reason, sizeof reason);
    reason[sizeof reason - 1] = '\0';
    pool->status =
        gh_fail(GH_ERR_DEVICE, "%s(%s) failed with %s (%d)%s%s", call, subject,
                pool->cudnn->cudnnGetErrorString(result), (int)result, *reason ? ": " : "", reason);
}

cudnnBackendDescriptor_t gh_cudnn_create(gh_cudnn_pool *pool, cudnnBackendDescriptorType_t type,
                                         const char *subject)
{
    if (pool->status != GH_OK)
        return NULL;
    assert(pool->count < GH_CUDNN_MAX_DESCRIPTORS);
    cudnnBackendDescriptor_t descriptor = NULL;
    gh_cudnn_check(pool, pool->cudnn->cudnnBackendCreateDescriptor(type, &descriptor),
                   "cudnnBackendCreateDescriptor", subject);
    if (pool->status != GH_OK)
        return NULL;
    pool->descriptors[pool->count++] = descriptor;
    return descriptor;
}

cudnnBackendDescriptor_t gh_cudnn_make(gh_cudnn_pool *pool, cudnnBackendDescriptorType_t type,
                                       const char *subject, const gh_cudnn_attribute *attributes,
                                       size_t count)
{
    cudnnBackendDescriptor_t descriptor = gh_cudnn_create(pool, type, subject);
    for (size_t i = 0; i < count && pool->status == GH_OK; i++) {
        const gh_cudnn_attribute *attribute = &attributes[i];
        if (attribute->count == 0)
            continue;
        cudnnStatus_t result = pool->cudnn->cudnnBackendSetAttribute(
            descriptor, attribute->name, attribute->type, attribute->count, attribute->values);
        gh_cudnn_check(pool, result, "cudnnBackendSetAttribute", subject);
    }
    if (pool->status == GH_OK)
        gh_cudnn_check(pool, pool->cudnn->cudnnBackendFinalize(descriptor), "cudnnBackendFinalize", subject);
    return pool->status == GH_OK ? descriptor : NULL;
}

int64_t gh_cudnn_get(gh_cudnn_pool *pool, cudnnBackendDescriptor_t descriptor, const char *subject,
                     cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t capacity,
                     void *values)
{
    if (pool->status != GH_OK)
        return 0;
    int64_t count = 0;
    gh_cudnn_check(pool,
                   pool->cudnn->cudnnBackendGetAttribute(descriptor, name, type, capacity, &count, values),
                   "cudnnBackendGetAttribute", subject);
    return pool->status == GH_OK ? count : 0;
}

void gh_cudnn_release(gh_cudnn_pool *pool, int32_t kept)
{
    while (pool->count > kept)
        pool->cudnn->cudnnBackendDestroyDescriptor(pool->descriptors[--pool->count]);
}
