/* As gpu_scratch.c, for the kernels of launch_vision.h. */
#include "device/dry/dry.h"
#include "device/images.h"

static int64_t staged_bytes(const gh_launch *launch)
{
    const gh_convolution given = gh_convolution_of(launch), dense = gh_convolution_for_cudnn(&given);
    int64_t total = 0;
    for (const gh_array *array = dense.arrays; array < dense.arrays + GH_CONVOLUTION_ROLES; array++)
        total += array->data ? 0 : gh_array_numel(array) * gh_dtype_size(array->dtype);
    return total;
}

/* Where 16-bit channels lie in packs, a maximum's place in its window has 16 bits too. */
static int64_t winners_bytes(const gh_array *grad)
{
    bool has_packs = grad->stride[GH_IMAGE_CHANNEL] == 1 && grad->shape[GH_IMAGE_CHANNEL] % 8 == 0;
    return gh_array_numel(grad) * (has_packs ? gh_dtype_size(grad->dtype) : 4);
}

int64_t gh_dry_gpu_image_scratch_bytes(const gh_launch *launch)
{
    switch (launch->kernel) {
    case GH_KERNEL_conv2d:
    case GH_KERNEL_conv2d_backward_input:
    case GH_KERNEL_conv2d_backward_weight:
        return staged_bytes(launch);
    case GH_KERNEL_max_pool2d_backward:
        return winners_bytes(&launch->inputs[0]);
    default:
        return 0;
    }
}
