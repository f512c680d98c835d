/* The compiled kernels that the build embeds (cmake/CudaKernels.cmake). */
#pragma once
#include <stdint.h>

enum { GH_OLDEST_ARCHITECTURE = 80 };

/* GH_MODULE_NAME for each file kernels/NAME.cu, which the build lists. */
typedef enum gh_module { GH_MODULES, GH_MODULE_COUNT } gh_module;

/* A NUL lies at `end`. */
typedef struct gh_kernel_image {
    const char *start, *end;
} gh_kernel_image;

typedef struct gh_kernel_images {
    int32_t architecture; /* such as 90 */
    int32_t is_ptx;
    int32_t is_compressed; /* with gzip */
    gh_kernel_image modules[GH_MODULE_COUNT];
} gh_kernel_images;

/* Cubins from the oldest architecture to the newest, and last the PTX. */
extern const gh_kernel_images gh_embedded_kernels[];
