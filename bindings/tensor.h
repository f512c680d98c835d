/* Tensors: strided views of counted storage. Lua reads these structs and never writes them. */
#pragma once
#include "bindings/device.h"

enum { GH_MAX_RANK = 8 };

/* In order of promotion, except that f16 with bf16 gives f32. */
typedef int32_t gh_dtype;
enum { GH_BOOL, GH_I32, GH_I64, GH_F16, GH_BF16, GH_F32, GH_DTYPE_COUNT };

/* Elements in device memory. Strides count elements and are never negative. */
typedef struct gh_array {
    void *data;
    gh_dtype dtype;
    int32_t rank;
    int64_t shape[GH_MAX_RANK];
    int64_t stride[GH_MAX_RANK];
} gh_array;

typedef struct gh_storage gh_storage;

typedef struct gh_tensor {
    gh_array array;
    int64_t numel;
    gh_storage *storage;
} gh_tensor;

const char *gh_dtype_name(gh_dtype dtype);
int32_t gh_dtype_size(gh_dtype dtype);

/* Each function with an `out` gives the caller a new handle on success, and leaves nothing on failure. */

/* Allocates an uninitialised row-major tensor. */
gh_status gh_tensor_create(gh_device *device, gh_dtype dtype, int32_t rank, const int64_t *shape,
                           gh_tensor **out);
/* A tensor over device memory that stays its owner's. Without strides it is row-major. */
gh_status gh_tensor_borrow(gh_device *device, void *data, gh_dtype dtype, int32_t rank, const int64_t *shape,
                           const int64_t *stride, gh_tensor **out);
/* Never fails, never calls a driver and accepts NULL, so it can serve as a finalizer. */
void gh_tensor_release(gh_tensor *tensor);
/* From true to false, releases share one reading of the clock. An allocation also ends that. */
void gh_tensors_release_together(bool begins);

bool gh_tensor_is_contiguous(const gh_tensor *tensor);
/* Whether this handle alone refers to its storage and covers all of it in row-major order, and no other
 * stream has used it. */
bool gh_tensor_is_exclusive(const gh_tensor *tensor);
/* Whether writing `target` element by element could change elements of `source` not yet read. */
bool gh_tensor_write_may_clobber(const gh_tensor *target, const gh_tensor *source);
/* Counts the operators that have written to the tensor's storage in place. */
uint32_t gh_tensor_version(const gh_tensor *tensor);

/* Views. Axes and positions are already resolved: they count from 0 and are not negative. */
gh_status gh_tensor_alias(const gh_tensor *tensor, gh_tensor **out);
/* One size may be -1. Fails with GH_ERR_STATE when only a copy could have that shape. */
gh_status gh_tensor_view(const gh_tensor *tensor, int32_t rank, const int64_t *shape, gh_tensor **out);
gh_status gh_tensor_expand(const gh_tensor *tensor, int32_t rank, const int64_t *shape, gh_tensor **out);
gh_status gh_tensor_permute(const gh_tensor *tensor, int32_t rank, const int64_t *axes, gh_tensor **out);
gh_status gh_tensor_transpose(const gh_tensor *tensor, int32_t first, int32_t second, gh_tensor **out);
gh_status gh_tensor_slice(const gh_tensor *tensor, int32_t axis, int64_t start, int64_t stop, int64_t step,
                          gh_tensor **out);

/* Copies between host memory and a byte range of a contiguous tensor. An upload is queued, with its source
 * already read; a download waits for the current stream. */
gh_status gh_tensor_upload(gh_tensor *tensor, int64_t offset_bytes, const void *source, int64_t size_bytes);
gh_status gh_tensor_download(const gh_tensor *tensor, int64_t offset_bytes, void *target, int64_t size_bytes);
