/* Convolution and its gradients: brings the operands into the form that oneDNN is given. */
#include "device/cpu/kernels/weight_gradient.hpp"

extern "C" {
#include "device/cpu/convolution.h"
}

namespace GH_ISA {
namespace {

void copy_images(gh_array to, gh_array from, const Context &context)
{
    gh_array *both[] = {&to, &from};
    gh_arrays_flatten(both, 2);
    copy_floats(to, from, context);
}

void fill_with_zeros(const gh_array &dense, const Context &context)
{
    copy_floats({dense.data, dense.dtype, 1, {gh_array_numel(&dense)}, {1}}, gh_array{}, context);
}

/* The array itself if it lies as gh_convolve wants, or else a place in scratch memory, which may be NULL. */
gh_array stand_in(const gh_array &array, bool is_weight, gh_dtype dtype, const Context &context)
{
    gh_array dense = is_weight ? gh_array_row_major(dtype, GH_IMAGE_RANK, array.shape)
                               : gh_array_channels_last(dtype, array.shape);
    bool is_dense = is_weight ? gh_array_is_contiguous(&array) : gh_array_is_dense_by_pixels(&array);
    dense.data = is_dense && array.dtype == dtype
                     ? array.data
                     : take_scratch<char>(context, gh_array_numel(&array) * size_of(dtype));
    return dense;
}

/* In bf16, oneDNN 2.6 gives a wrong gradient for a dilated weight, and for images narrower than the stride.
 */
bool can_use_bf16(const gh_convolution &convolution, const Context &context)
{
    const gh_convolution_attrs &attrs = convolution.attrs;
    bool meets_fault = attrs.dilation[0] > 1 || attrs.dilation[1] > 1 ||
                       convolution.arrays[GH_CONVOLUTION_INPUT].shape[GH_IMAGE_WIDTH] < attrs.stride[1];
    return context.has_bf16_gemm && !(convolution.written == GH_CONVOLUTION_WEIGHT && meets_fault);
}

/* A 1 x 1 filter with a stride is one with none, over the pixels that it meets. oneDNN 2.6 has faults in its
 * own form of this, with few channels. Returns whether some pixels are left out. */
bool remove_pointwise_stride(gh_convolution &convolution)
{
    gh_convolution_attrs &attrs = convolution.attrs;
    gh_array &input = convolution.arrays[GH_CONVOLUTION_INPUT];
    if (gh_array_count(&convolution.arrays[GH_CONVOLUTION_WEIGHT], GH_IMAGE_HEIGHT, GH_IMAGE_RANK) > 1 ||
        attrs.padding[0] > 0 || attrs.padding[1] > 0)
        return false;
    const int64_t numel = gh_array_numel(&input);
    for (int i = 0; i < 2; i++) {
        input.shape[GH_IMAGE_HEIGHT + i] =
            convolution.arrays[GH_CONVOLUTION_RESULT].shape[GH_IMAGE_HEIGHT + i];
        input.stride[GH_IMAGE_HEIGHT + i] *= attrs.stride[i];
        attrs.stride[i] = attrs.dilation[i] = 1;
    }
    return gh_array_numel(&input) < numel;
}

} // namespace

gh_status run_conv2d(const gh_launch &launch, const Context &context)
{
    const gh_array &output = launch.outputs[0], &bias = launch.inputs[2];
    if (launch.inputs[0].shape[GH_IMAGE_BATCH] == 0) { /* The weight's gradient is then an empty sum. */
        fill_with_zeros(output, context);
        return GH_OK;
    }
    gh_convolution given = gh_convolution_of(&launch);
    if (remove_pointwise_stride(given) && given.written == GH_CONVOLUTION_INPUT)
        fill_with_zeros(output, context);
    gh_convolution dense = given;
    gh_dtype dtype = output.dtype == GH_BF16 && can_use_bf16(given, context) ? GH_BF16 : GH_F32;
    for (int role = 0; role < GH_CONVOLUTION_ROLES; role++) {
        gh_array &array = dense.arrays[role];
        array = stand_in(array, role == GH_CONVOLUTION_WEIGHT, dtype, context);
        if (!array.data)
            return GH_ERR_DEVICE_MEMORY;
        if (role != given.written && array.data != given.arrays[role].data)
            copy_images(array, given.arrays[role], context);
    }
    float *shifts = bias.data ? take_scratch<float>(context, bias.shape[0]) : nullptr;
    if (bias.data && !shifts)
        return GH_ERR_DEVICE_MEMORY;
    if (shifts && !context.is_dry)
        row_of(bias, 0).load(bias.shape[0], shifts);
    if (suits_weight_gradient(dense))
        GH_TRY(find_weight_gradient(dense, context));
    else if (!context.is_dry)
        GH_TRY(gh_convolve(&context, &dense, shifts));
    if (dense.arrays[given.written].data != output.data)
        copy_images(given.arrays[given.written], dense.arrays[given.written], context);
    return GH_OK;
}

} // namespace GH_ISA
