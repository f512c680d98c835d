/* What the kernels of host/device/launch_vision.h take besides tensors. Pairs are height, then width. */
#pragma once
#include "bindings/tensor.h"

typedef struct gh_convolution_attrs {
    int32_t stride[2], padding[2], dilation[2];
    int32_t groups;
} gh_convolution_attrs;

typedef struct gh_pool_attrs {
    int32_t size[2], stride[2], padding[2];
} gh_pool_attrs;

typedef struct gh_batch_norm_attrs {
    double eps, momentum;
} gh_batch_norm_attrs;
