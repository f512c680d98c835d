#include "tensor/tensor.h"

#include "base/interrupt.h"
#include "device/layout.h"
#include "tensor/allocator.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

gh_status gh_tensor_create(gh_device *device, gh_dtype dtype, int32_t rank, const int64_t *shape,
                           gh_tensor **out)
{
    *out = NULL;
    GH_TRY(gh_shape_check(rank, shape));
    gh_array layout = gh_array_row_major(dtype, rank, shape);
    int64_t numel = gh_array_numel(&layout);
    gh_block *block;
    GH_TRY(gh_block_allocate(device, numel * gh_dtype_size(dtype), &block));
    block->storage = (gh_storage){.device = gh_device_retain(device), .block = block, .references = 1};
    block->first_handle = (gh_tensor){layout, numel, &block->storage};
    block->first_handle.array.data = block->memory;
    *out = &block->first_handle;
    return GH_OK;
}

gh_status gh_tensor_borrow(gh_device *device, void *data, gh_dtype dtype, int32_t rank, const int64_t *shape,
                           const int64_t *stride, gh_tensor **out)
{
    *out = NULL;
    GH_TRY(gh_shape_check(rank, shape));
    if (!data || (uintptr_t)data % (uintptr_t)gh_dtype_size(dtype) != 0)
        return gh_fail(GH_ERR_ARGUMENT, "%s elements cannot lie at the address %#" PRIxPTR,
                       gh_dtype_name(dtype), (uintptr_t)data);
    gh_tensor whole = {.array = gh_array_row_major(dtype, rank, shape)};
    whole.array.data = data;
    for (int32_t axis = 0; stride && axis < rank; axis++) {
        if (stride[axis] < 0 || stride[axis] > (INT64_C(1) << 48) / (shape[axis] + 1))
            return gh_fail(GH_ERR_ARGUMENT, "axis %d cannot have the stride %" PRId64, axis, stride[axis]);
        whole.array.stride[axis] = stride[axis];
    }
    whole.storage = malloc(sizeof *whole.storage);
    if (!whole.storage)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a tensor handle");
    *whole.storage = (gh_storage){.device = gh_device_retain(device), .references = 1};
    gh_status status = gh_tensor_derive(&whole, &whole.array, out);
    gh_storage_release(whole.storage);
    return status;
}

gh_status gh_tensor_derive(const gh_tensor *base, const gh_array *array, gh_tensor **out)
{
    *out = malloc(sizeof **out);
    if (!*out)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a tensor handle");
    **out = (gh_tensor){*array, gh_array_numel(array), base->storage};
    base->storage->references++;
    return GH_OK;
}

void gh_tensor_release(gh_tensor *tensor)
{
    if (!tensor)
        return;
    gh_storage *storage = tensor->storage;
    tensor->storage = NULL; /* So that a later use fails at once, even of a handle in a block. */
    if (!storage->block || tensor != &storage->block->first_handle)
        free(tensor);
    gh_storage_release(storage);
}

void gh_storage_release(gh_storage *storage)
{
    if (--storage->references > 0)
        return;
    gh_device *device = storage->device;
    if (storage->block)
        gh_block_free(device, storage->block);
    else
        free(storage);
    gh_device_release(device);
}

bool gh_tensor_is_contiguous(const gh_tensor *tensor)
{
    return gh_array_is_contiguous(&tensor->array);
}

bool gh_tensor_is_exclusive(const gh_tensor *tensor)
{
    /* What a graph takes from outside, each replay needs again. */
    const gh_device *device = tensor->storage->device;
    if (device->capturing && gh_block_pool(tensor->storage->block) != device->pool)
        return false;
    return tensor->storage->block && tensor->storage->references == 1 && gh_tensor_is_contiguous(tensor) &&
           gh_array_bytes(&tensor->array) == tensor->storage->block->requested_bytes &&
           !gh_block_is_shared_by_streams(device, tensor->storage->block);
}

static const char *end_of(const gh_array *array)
{
    int64_t last = 0;
    for (int32_t axis = 0; axis < array->rank; axis++)
        last += (array->shape[axis] - 1) * array->stride[axis];
    return (const char *)array->data + (last + 1) * gh_dtype_size(array->dtype);
}

bool gh_tensor_write_may_clobber(const gh_tensor *target, const gh_tensor *source)
{
    const gh_array *a = &target->array, *b = &source->array;
    bool may_share = target->storage == source->storage || !target->storage->block || !source->storage->block;
    if (!may_share || target->numel == 0 || source->numel == 0)
        return false;
    bool same_elements = a->data == b->data && gh_array_same_shape(a, b) &&
                         !memcmp(a->stride, b->stride, (size_t)a->rank * sizeof *a->stride);
    return !same_elements && (const char *)a->data < end_of(b) && (const char *)b->data < end_of(a);
}

uint32_t gh_tensor_version(const gh_tensor *tensor)
{
    return tensor->storage->version;
}

static gh_status check_transfer(const gh_tensor *tensor, int64_t offset_bytes, int64_t size_bytes)
{
    int64_t total_bytes = gh_array_bytes(&tensor->array);
    if (!gh_tensor_is_contiguous(tensor))
        return gh_fail(GH_ERR_ARGUMENT, "only a contiguous tensor can be copied to or from the host");
    if (offset_bytes < 0 || size_bytes < 0 || size_bytes > total_bytes - offset_bytes)
        return gh_fail(GH_ERR_ARGUMENT,
                       "%" PRId64 " bytes at offset %" PRId64 " lie outside a tensor of %" PRId64, size_bytes,
                       offset_bytes, total_bytes);
    gh_block_note_use(tensor->storage->device, tensor->storage->block);
    return gh_interrupt_check();
}

gh_status gh_tensor_upload(gh_tensor *tensor, int64_t offset_bytes, const void *source, int64_t size_bytes)
{
    GH_TRY(check_transfer(tensor, offset_bytes, size_bytes));
    gh_device *device = tensor->storage->device;
    GH_TRY(gh_device_require_no_capture(device, "copy values from the host"));
    tensor->storage->version++;
    if (size_bytes == 0)
        return GH_OK;
    return device->backend->upload(device->state, device->stream->handle,
                                   (char *)tensor->array.data + offset_bytes, source, (size_t)size_bytes);
}

gh_status gh_tensor_download(const gh_tensor *tensor, int64_t offset_bytes, void *target, int64_t size_bytes)
{
    GH_TRY(check_transfer(tensor, offset_bytes, size_bytes));
    gh_device *device = tensor->storage->device;
    GH_TRY(gh_device_require_no_capture(device, "read a tensor's values"));
    if (size_bytes > 0 && device->backend->is_dry) /* All ones is NaN in every floating type. */
        memset(target, gh_dtype_is_float(tensor->array.dtype) ? 0xff : 0, (size_t)size_bytes);
    else if (size_bytes > 0)
        GH_TRY(device->backend->download(device->state, device->stream->handle, target,
                                         (const char *)tensor->array.data + offset_bytes,
                                         (size_t)size_bytes));
    return gh_stream_synchronize(device->stream);
}
