/* One number for each GPU of a recording. CUDA numbers the GPUs that a process sees, so two workers' GPU 0
 * are different GPUs if their CUDA_VISIBLE_DEVICES differ. */
#pragma once
#include "bindings/base.h"

enum { GH_MOST_GPUS = 256 };

/* All zero is one that has not begun. */
typedef struct gh_gpu_numbers {
    gh_name entries[GH_MOST_GPUS]; /* by number: the GPU's index or UUID in CUDA_VISIBLE_DEVICES */
} gh_gpu_numbers;

/* The GPUs that gpuhost itself was shown keep their numbers. `visible` may be NULL. */
void gh_gpu_numbers_begin(gh_gpu_numbers *numbers, const char *visible);

/* The number of a process's GPU. `visible` is its CUDA_VISIBLE_DEVICES, or NULL. */
int32_t gh_gpu_number(gh_gpu_numbers *numbers, const char *visible, int32_t own_number);
