/* An open GPU, as the files of this folder share it. */
#pragma once
#include "base/intern.h"
#include "device/backend.h"
#include "device/cuda/driver.h"
#include "device/cuda/kernel_images.h"
#include "device/cuda/libraries.h"

enum { GH_SLAB_COUNT = 4 };

/* Pinned host memory that transfers pass through. */
typedef struct gh_slab {
    char *memory;
    size_t used_bytes;
    CUstream stream; /* of the copies that use it */
    CUevent idle;    /* follows the last of them */
} gh_slab;

/* Values kept by a key of plain bytes. All zero is an empty cache. */
typedef struct gh_cache {
    gh_intern_table keys;
    GH_LIST(void *) values;
} gh_cache;

typedef struct gh_backend_state {
    gh_device_info *info;
    CUdevice device;
    CUcontext context;
    char death[GH_MESSAGE_BYTES]; /* the first sticky error; no work is issued after it */
    bool is_hopper;               /* this and total_bytes are set by gh_gpu_read_traits */
    size_t total_bytes;

    CUmodule modules[GH_MODULE_COUNT];
    gh_cache functions, product_plans, attention_plans, convolution_plans;
    cublasLtHandle_t cublaslt;
    cudnnHandle_t cudnn;

    gh_slab slabs[GH_SLAB_COUNT];
    int32_t slab;
    bool has_just_waited; /* in a download, so the wait that follows it has nothing to wait for */

    gh_fault *fault; /* the error slot, in mapped host memory */
    CUdeviceptr mapped_fault, fault_claim;

    CUstream own_stream; /* for housekeeping, which a capture must not take in */
    bool is_capturing, is_collecting;
    GH_LIST(CUdeviceptr) own_blocks; /* housekeeping's, when a capture keeps them from being freed */
} gh_gpu;

/* Makes the GPU's context current on this thread. Fails once the GPU is dead. */
gh_status gh_gpu_enter(gh_gpu *gpu);
/* For a context that is about to be released. */
void gh_gpu_leave(gh_gpu *gpu);

/* Turns the driver's result into a status with the cause and the remedy. `action` completes "cannot ...". */
gh_status gh_gpu_check(gh_gpu *gpu, CUresult result, const char *action);
/* For the failure of a library, whose message is set: prefers the sticky error behind it, if there is one. */
gh_status gh_gpu_library_failed(gh_gpu *gpu);

/* Asks the driver for is_hopper and total_bytes, the first time only. */
gh_status gh_gpu_read_traits(gh_gpu *gpu);

/* Allocating and planning are forbidden to a capturing thread, except between these two. They nest. */
CUstreamCaptureMode gh_gpu_begin_setup(const gh_gpu *gpu);
void gh_gpu_end_setup(const gh_gpu *gpu, CUstreamCaptureMode previous);

/* The place for the key's value, which starts as NULL and is valid until the next call. Returns NULL, with
 * the message set, when host memory runs out. Padding in the key must be zero. */
void **gh_cache_slot(gh_cache *cache, const void *key, size_t size_bytes);
/* `destroy` may be NULL, and is not called for NULL values. */
void gh_cache_clear(gh_cache *cache, void (*destroy)(void *value));

/* The driver's addresses are integers. */
static inline void *gh_pointer_of(CUdeviceptr address)
{
    return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

static inline CUdeviceptr gh_address_of(const void *pointer)
{
    return (CUdeviceptr)(uintptr_t)pointer;
}
