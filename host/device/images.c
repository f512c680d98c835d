#include "device/images.h"

#include <string.h>

bool gh_array_is_channels_last(const gh_array *array)
{
    if (array->rank != GH_IMAGE_RANK || array->stride[GH_IMAGE_CHANNEL] != 1 ||
        array->shape[GH_IMAGE_CHANNEL] < 2 || gh_array_count(array, GH_IMAGE_HEIGHT, GH_IMAGE_RANK) < 2)
        return false;
    gh_array pixels = gh_array_by_pixels(array);
    int64_t least_stride = 1;
    for (int32_t axis = GH_IMAGE_RANK - 1; axis >= 0; axis--) {
        if (pixels.shape[axis] == 1)
            continue;
        if (pixels.stride[axis] < least_stride)
            return false;
        least_stride = (pixels.shape[axis] - 1) * pixels.stride[axis] + 1;
    }
    return true;
}

gh_array gh_array_channels_last(gh_dtype dtype, const int64_t shape[GH_IMAGE_RANK])
{
    gh_array image = gh_array_row_major(dtype, GH_IMAGE_RANK, shape);
    image = gh_array_row_major(dtype, GH_IMAGE_RANK, gh_array_by_pixels(&image).shape);
    gh_array_move_axis(&image, GH_IMAGE_RANK - 1, GH_IMAGE_CHANNEL);
    return image;
}

gh_array gh_array_by_pixels(const gh_array *image)
{
    gh_array pixels = *image;
    gh_array_move_axis(&pixels, GH_IMAGE_CHANNEL, GH_IMAGE_RANK - 1);
    return pixels;
}

bool gh_array_is_dense_by_pixels(const gh_array *image)
{
    gh_array pixels = gh_array_by_pixels(image);
    return gh_array_is_contiguous(&pixels);
}

void gh_arrays_flatten(gh_array *const *arrays, int32_t count)
{
    bool by_pixels = gh_array_is_channels_last(arrays[0]);
    for (int32_t i = 1; i < count && by_pixels; i++)
        by_pixels = arrays[i]->stride[GH_IMAGE_CHANNEL] <= 1;
    for (int32_t i = 0; i < count && by_pixels; i++)
        gh_array_move_axis(arrays[i], GH_IMAGE_CHANNEL, GH_IMAGE_RANK - 1);
    if (gh_arrays_coalesce(arrays, count, 0, arrays[0]->rank) == 0)
        for (int32_t i = 0; i < count; i++)
            gh_array_insert_unit_axis(arrays[i], 0);
}

gh_convolution gh_convolution_of(const gh_launch *launch)
{
    const gh_array *inputs = launch->inputs, *output = &launch->outputs[0];
    const gh_convolution_attrs *attrs = &launch->attrs.convolution;
    if (launch->kernel == GH_KERNEL_conv2d)
        return (gh_convolution){{inputs[0], inputs[1], *output}, GH_CONVOLUTION_RESULT, *attrs};
    if (launch->kernel == GH_KERNEL_conv2d_backward_input)
        return (gh_convolution){{*output, inputs[1], inputs[0]}, GH_CONVOLUTION_INPUT, *attrs};
    return (gh_convolution){{inputs[1], *output, inputs[0]}, GH_CONVOLUTION_WEIGHT, *attrs};
}

bool gh_convolution_is_channels_last(const gh_convolution *convolution)
{
    return gh_array_is_channels_last(&convolution->arrays[GH_CONVOLUTION_INPUT]) ||
           gh_array_is_channels_last(&convolution->arrays[GH_CONVOLUTION_RESULT]);
}

gh_convolution gh_convolution_for_cudnn(const gh_convolution *convolution)
{
    enum { ALIGNMENT_BYTES = 16 };
    gh_convolution dense = *convolution;
    bool by_pixels = gh_convolution_is_channels_last(convolution);
    for (int role = 0; role < GH_CONVOLUTION_ROLES; role++) {
        const gh_array *given = &convolution->arrays[role];
        bool is_dense = by_pixels ? gh_array_is_dense_by_pixels(given) : gh_array_is_contiguous(given);
        dense.arrays[role] = by_pixels ? gh_array_channels_last(given->dtype, given->shape)
                                       : gh_array_row_major(given->dtype, GH_IMAGE_RANK, given->shape);
        dense.arrays[role].data =
            is_dense && (uintptr_t)given->data % ALIGNMENT_BYTES == 0 ? given->data : NULL;
    }
    return dense;
}

gh_convolution_key gh_convolution_key_of(const gh_convolution *convolution, int64_t variant)
{
    const gh_array *arrays = convolution->arrays;
    const gh_convolution_attrs *attrs = &convolution->attrs;
    gh_convolution_key key = {
        .written = convolution->written, .dtype = arrays->dtype, .groups = attrs->groups, .variant = variant};
    memcpy(key.input, arrays[GH_CONVOLUTION_INPUT].shape, sizeof key.input);
    memcpy(key.weight, arrays[GH_CONVOLUTION_WEIGHT].shape, sizeof key.weight);
    memcpy(key.stride, attrs->stride, sizeof key.stride);
    memcpy(key.padding, attrs->padding, sizeof key.padding);
    memcpy(key.dilation, attrs->dilation, sizeof key.dilation);
    return key;
}
