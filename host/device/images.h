/* The layouts of images, and the operands of a convolution by their roles. */
#pragma once
#include "device/layout.h"

/* Whether the array has four axes whose strides fall in the order batch, height, width, channel, with
 * adjacent channels. It may have gaps. An array that is also row-major does not count. */
bool gh_array_is_channels_last(const gh_array *array);

/* A dense channels-last array with no data. */
gh_array gh_array_channels_last(gh_dtype dtype, const int64_t shape[GH_IMAGE_RANK]);

/* The same elements with the axes batch, height, width, channel. */
gh_array gh_array_by_pixels(const gh_array *image);

/* Whether the image lies as gh_array_channels_last would lay it out. */
bool gh_array_is_dense_by_pixels(const gh_array *image);

/* Gives arrays of one shape as few axes as their strides allow, but at least one, for work element by
 * element. If they are channels-last, their axes are first put in that order. */
void gh_arrays_flatten(gh_array *const *arrays, int32_t count);

/* A convolution and its two gradients relate the same three arrays, and each writes another of them. */
typedef enum gh_convolution_role {
    GH_CONVOLUTION_INPUT,
    GH_CONVOLUTION_WEIGHT,
    GH_CONVOLUTION_RESULT,
    GH_CONVOLUTION_ROLES
} gh_convolution_role;

typedef struct gh_convolution {
    gh_array arrays[GH_CONVOLUTION_ROLES];
    gh_convolution_role written;
    gh_convolution_attrs attrs;
} gh_convolution;

/* The launch is of conv2d or of one of its gradients. */
gh_convolution gh_convolution_of(const gh_launch *launch);

/* Whether the input or the result is channels-last. */
bool gh_convolution_is_channels_last(const gh_convolution *convolution);

/* The same with dense arrays that are all channels-last or all row-major, as cuDNN's engines want them. An
 * array that does not lie so already, on 16 bytes, has no data. */
gh_convolution gh_convolution_for_cudnn(const gh_convolution *convolution);

/* All that a library's plan depends on, as plain bytes with no padding. */
typedef struct gh_convolution_key {
    int64_t written, dtype, groups, variant;
    int64_t input[GH_IMAGE_RANK], weight[GH_IMAGE_RANK];
    int32_t stride[2], padding[2], dilation[2];
} gh_convolution_key;

/* `variant` stands for whatever else the caller's plans differ in. */
gh_convolution_key gh_convolution_key_of(const gh_convolution *convolution, int64_t variant);
