/* The memory that an array covers, for the checks of a kernel that runs on the host. */
#pragma once
#include "bindings/tensor.h"
#include "device/ptx/ptx.h"

/* Its name is such as "argument 2 (f32 [8, 3])", from `role` and `number`. */
gh_ptx_memory gh_array_extent(const gh_array *array, int32_t parameter, const char *role, int32_t number);
