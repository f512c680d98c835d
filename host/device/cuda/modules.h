/* Loading our own kernels, and launching them by name. */
#pragma once
#include "device/cuda/gpu.h"

/* The ends of kernels' names (kernels/parameters.h). */
typedef enum gh_variant {
    GH_VARIANT_F32,
    GH_VARIANT_BF16,
    GH_VARIANT_F16,
    GH_VARIANT_VEC4,
    GH_VARIANT_ANY,
    GH_VARIANT_INTEGERS,
    GH_VARIANT_NONE
} gh_variant;

/* The kernel gh_NAME_VARIANT. The name must be a literal, since its address is the key of a cache. */
typedef struct gh_kernel_name {
    gh_module module;
    gh_variant variant;
    const char *name;
} gh_kernel_name;

typedef struct gh_grid {
    int64_t blocks;
    uint32_t threads_x, threads_y;
} gh_grid;

/* Where one launch record's work goes. The GPU has been entered. */
typedef struct gh_queue {
    gh_gpu *gpu;
    CUstream stream;
    gh_scratch *scratch;
    gh_device_modes modes;
} gh_queue;

/* The images that a GPU of this compute capability, such as 90, runs; NULL if it is too old. */
const gh_kernel_images *gh_kernel_images_for(int32_t architecture);

gh_status gh_modules_load(gh_gpu *gpu, const gh_kernel_images *images);
void gh_modules_unload(gh_gpu *gpu);

/* Queues a kernel whose one parameter is the struct at `parameters`. An empty grid queues nothing. */
gh_status gh_queue_kernel(const gh_queue *queue, gh_kernel_name kernel, gh_grid grid, const void *parameters,
                          size_t size_bytes);

#define GH_QUEUE_KERNEL(queue, module, name, variant, grid, parameters)                                      \
    gh_queue_kernel(queue, (gh_kernel_name){GH_MODULE_##module, variant, name}, grid, &(parameters),         \
                    sizeof(parameters))
