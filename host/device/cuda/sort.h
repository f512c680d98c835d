/* Sorting, for the launchers that need it on their way. */
#pragma once
#include "device/cuda/launches.h"

/* As the kernel `sort`, with the operands by rows. `values` may be absent. */
gh_status gh_queue_sort_rows(const gh_queue *queue, const gh_array *x, const gh_array *values,
                             const gh_array *positions, bool descending);

/* The variant that takes single elements of this type. */
static inline gh_variant gh_single_variant(gh_dtype dtype)
{
    return gh_dtype_is_float(dtype) ? GH_VARIANT_ANY : GH_VARIANT_INTEGERS;
}
