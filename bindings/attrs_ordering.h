/* What the kernels of host/device/launch_ordering.h take besides tensors. */
#pragma once
#include "bindings/tensor.h"

typedef struct gh_sort_attrs {
    int32_t axis;
    bool descending;
    int64_t count; /* how many of the sorted elements are kept */
} gh_sort_attrs;

typedef struct gh_scan_attrs {
    int32_t axis;
    bool backwards; /* from the last element to the first */
} gh_scan_attrs;

typedef struct gh_scatter_attrs {
    int32_t axis;
    bool is_unique; /* the caller promises that no two elements go to one place */
    double number;  /* stands in for a source that is NULL */
} gh_scatter_attrs;

typedef struct gh_sample_attrs {
    int64_t seed, draw; /* see host/device/launch.h */
    int64_t count;      /* multinomial: samples from each row */
    bool replacement;
    double p; /* dropout: the chance of a zero */
} gh_sample_attrs;
