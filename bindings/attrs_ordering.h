/* What the kernels of host/device/launch_ordering.h take besides tensors. */
#pragma once
#include "bindings/tensor.h"

typedef struct gh_sort_attrs {
    int32_t axis;
    bool descending;
    int64_t count; /* how many of the sorted elements are kept */
} gh_sort_attrs;

typedef struct gh_scatter_attrs {
    int32_t axis;
} gh_scatter_attrs;
