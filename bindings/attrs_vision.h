/* What the kernels of host/device/launch_vision.h take besides tensors. Pairs are height, then width. */
#pragma once
#include "bindings/tensor.h"

/* What a backward kernel's operands do not show of its result. */
typedef struct gh_gradient_form {
    int64_t extent[2];
    bool channels_last;
} gh_gradient_form;

typedef struct gh_convolution_attrs {
    int32_t stride[2], padding[2], dilation[2];
    int64_t groups;
    gh_gradient_form gradient;
} gh_convolution_attrs;

typedef struct gh_pool_attrs {
    int32_t size[2], stride[2], padding[2];
    gh_gradient_form gradient;
} gh_pool_attrs;

typedef struct gh_batch_norm_attrs {
    double eps, momentum;
    bool training; /* the moments are the batch's own, so a gradient flows through them */
} gh_batch_norm_attrs;

/* Whether the tensor is a batch of images that has each pixel's channels side by side, and is not row-major.
 */
bool gh_tensor_is_channels_last(const gh_tensor *tensor);
