/* Rules for convolution, pooling and batch norm. As in PyTorch, a channels-last input gives a channels-last
 * output, and one image may come without a batch axis. */
#include "device/images.h"
#include "tensor/plan.h"

#include <inttypes.h>

enum { BATCH = GH_IMAGE_BATCH, CHANNEL = GH_IMAGE_CHANNEL, HEIGHT = GH_IMAGE_HEIGHT };

bool gh_tensor_is_channels_last(const gh_tensor *tensor)
{
    return gh_array_is_channels_last(&tensor->array);
}

/* Gives a lone image a batch axis. */
static gh_status take_images(gh_array *images, const char *role)
{
    GH_TRY(gh_require_float(images, role));
    if (images->rank != GH_IMAGE_RANK && images->rank != GH_IMAGE_RANK - 1)
        return gh_fail(GH_ERR_ARGUMENT, "%s must be [batch, channels, height, width], got shape %s", role,
                       gh_shape_text(images).text);
    if (gh_array_count(images, images->rank - 3, images->rank) == 0)
        return gh_fail(GH_ERR_ARGUMENT, "%s needs at least one channel and one pixel, got shape %s", role,
                       gh_shape_text(images).text);
    if (images->rank < GH_IMAGE_RANK)
        gh_array_insert_unit_axis(images, BATCH);
    return GH_OK;
}

static gh_status output_images(gh_plan *plan, const int64_t shape[GH_IMAGE_RANK], bool is_lone,
                               bool is_channels_last)
{
    if (plan->outputs[0])
        return gh_fail(GH_ERR_ARGUMENT, "this kernel makes its own result");
    if (!is_lone)
        return is_channels_last ? gh_plan_channels_last_output(plan, 0, plan->dtype, shape)
                                : gh_plan_output(plan, 0, plan->dtype, GH_IMAGE_RANK, shape);
    GH_TRY(gh_plan_output(plan, 0, plan->dtype, GH_IMAGE_RANK - 1, shape + 1));
    gh_array_insert_unit_axis(&plan->launch.outputs[0], BATCH);
    return GH_OK;
}

/* How a window slides over an image. */
typedef struct sliding {
    int64_t size[2];
    const int32_t *stride, *padding, *dilation;
} sliding;

/* The window's positions, down and across an image of this extent. */
static gh_status count_positions(const sliding *window, const int64_t extent[2], int64_t positions[2])
{
    int64_t reach[2], padded[2];
    for (int i = 0; i < 2; i++) {
        if (window->size[i] < 1 || window->size[i] > INT32_MAX || window->stride[i] < 1 ||
            window->dilation[i] < 1 || window->padding[i] < 0)
            return gh_fail(GH_ERR_ARGUMENT, "a window of %s is empty, too large, or does not move",
                           gh_sizes_text(2, window->size).text);
        reach[i] = (window->size[i] - 1) * window->dilation[i] + 1;
        padded[i] = extent[i] + 2 * (int64_t)window->padding[i];
        positions[i] = (padded[i] - reach[i]) / window->stride[i] + 1;
    }
    if (reach[0] > padded[0] || reach[1] > padded[1])
        return gh_fail(GH_ERR_ARGUMENT, "the window spans %s pixels, and the padded image has only %s",
                       gh_sizes_text(2, reach).text, gh_sizes_text(2, padded).text);
    return GH_OK;
}

static gh_status convolved_shape(const gh_convolution_attrs *attrs, const int64_t *input,
                                 const int64_t *weight, int64_t *result)
{
    if (weight[0] * weight[HEIGHT] * weight[HEIGHT + 1] == 0)
        return gh_fail(GH_ERR_ARGUMENT, "the weight is empty, with shape %s",
                       gh_sizes_text(GH_IMAGE_RANK, weight).text);
    if (attrs->groups < 1 || weight[0] % attrs->groups != 0)
        return gh_fail(GH_ERR_ARGUMENT, "a weight of shape %s cannot be divided into %" PRId64 " groups",
                       gh_sizes_text(GH_IMAGE_RANK, weight).text, attrs->groups);
    if (input[CHANNEL] != weight[CHANNEL] * attrs->groups)
        return gh_fail(GH_ERR_ARGUMENT,
                       "with groups = %" PRId64 ", a weight of shape %s takes %" PRId64
                       " channels, but the input %s has %" PRId64,
                       attrs->groups, gh_sizes_text(GH_IMAGE_RANK, weight).text,
                       weight[CHANNEL] * attrs->groups, gh_sizes_text(GH_IMAGE_RANK, input).text,
                       input[CHANNEL]);
    result[BATCH] = input[BATCH];
    result[CHANNEL] = weight[0];
    sliding window = {{weight[HEIGHT], weight[HEIGHT + 1]}, attrs->stride, attrs->padding, attrs->dilation};
    return count_positions(&window, input + HEIGHT, result + HEIGHT);
}

static gh_status require_weight(const gh_array *weight, const gh_array *images)
{
    GH_TRY(gh_require_same_dtype(weight, "the weight", images));
    if (weight->rank != GH_IMAGE_RANK)
        return gh_fail(GH_ERR_ARGUMENT, "the weight must be [outputs, inputs, height, width], got shape %s",
                       gh_shape_text(weight).text);
    return GH_OK;
}

static gh_status plan_convolution(gh_plan *plan, bool is_lone)
{
    const gh_array *x = &plan->launch.inputs[0], *weight = x + 1, *bias = x + 2;
    int64_t shape[GH_IMAGE_RANK];
    GH_TRY(require_weight(weight, x));
    GH_TRY(convolved_shape(&plan->launch.attrs.convolution, x->shape, weight->shape, shape));
    if (bias->data) {
        GH_TRY(gh_require_same_dtype(bias, "the bias", x));
        GH_TRY(gh_require_float_of_shape(bias, "the bias", 1, weight->shape));
    }
    return output_images(plan, shape, is_lone,
                         gh_array_is_channels_last(x) || gh_array_is_channels_last(weight));
}

static gh_status plan_input_gradient(gh_plan *plan, bool is_lone)
{
    const gh_array *grad = &plan->launch.inputs[0], *weight = grad + 1;
    const gh_convolution_attrs *attrs = &plan->launch.attrs.convolution;
    GH_TRY(require_weight(weight, grad));
    int64_t convolved[GH_IMAGE_RANK];
    int64_t shape[] = {grad->shape[BATCH], weight->shape[CHANNEL] * attrs->groups, attrs->gradient.extent[0],
                       attrs->gradient.extent[1]};
    GH_TRY(convolved_shape(attrs, shape, weight->shape, convolved));
    GH_TRY(gh_require_float_of_shape(grad, "the gradient", GH_IMAGE_RANK, convolved));
    return output_images(plan, shape, is_lone, attrs->gradient.channels_last);
}

static gh_status plan_weight_gradient(gh_plan *plan)
{
    gh_array *grad = &plan->launch.inputs[0], *x = grad + 1;
    const gh_convolution_attrs *attrs = &plan->launch.attrs.convolution;
    GH_TRY(take_images(x, "the input"));
    GH_TRY(gh_require_same_dtype(grad, "the gradient", x));
    int64_t convolved[GH_IMAGE_RANK];
    int64_t shape[] = {grad->shape[CHANNEL], attrs->groups > 0 ? x->shape[CHANNEL] / attrs->groups : 0,
                       attrs->gradient.extent[0], attrs->gradient.extent[1]};
    GH_TRY(convolved_shape(attrs, x->shape, shape, convolved));
    GH_TRY(gh_require_float_of_shape(grad, "the gradient", GH_IMAGE_RANK, convolved));
    return output_images(plan, shape, false, false); /* A leaf's gradient is row-major. */
}

gh_status gh_rule_conv2d(gh_plan *plan)
{
    gh_launch *launch = &plan->launch;
    bool is_lone = launch->inputs[0].rank < GH_IMAGE_RANK;
    GH_TRY(take_images(&launch->inputs[0], "the input"));
    if (launch->kernel == GH_KERNEL_conv2d)
        GH_TRY(plan_convolution(plan, is_lone));
    else if (launch->kernel == GH_KERNEL_conv2d_backward_input)
        GH_TRY(plan_input_gradient(plan, is_lone));
    else
        GH_TRY(plan_weight_gradient(plan));

    /* Each element of the result is a sum over one filter. Products with the padding count too. */
    gh_convolution convolution = gh_convolution_of(launch);
    plan->is_product = true;
    plan->cost.flops = 2 * gh_array_numel(&convolution.arrays[GH_CONVOLUTION_RESULT]) *
                       gh_array_count(&convolution.arrays[GH_CONVOLUTION_WEIGHT], CHANNEL, GH_IMAGE_RANK);
    return GH_OK;
}

/* Also counts the FLOPs: one for each element of each window. */
static gh_status pooled_shape(gh_plan *plan, const int64_t *input, int64_t *result)
{
    const gh_pool_attrs *attrs = &plan->launch.attrs.pool;
    sliding window = {{attrs->size[0], attrs->size[1]}, attrs->stride, attrs->padding, (int32_t[]){1, 1}};
    if (attrs->padding[0] > attrs->size[0] / 2 || attrs->padding[1] > attrs->size[1] / 2)
        return gh_fail(GH_ERR_ARGUMENT, "the padding [%d, %d] is more than half of the window %s",
                       attrs->padding[0], attrs->padding[1], gh_sizes_text(2, window.size).text);
    if (window.size[0] * window.size[1] > INT32_MAX)
        return gh_fail(GH_ERR_ARGUMENT, "the window %s is too large", gh_sizes_text(2, window.size).text);
    result[BATCH] = input[BATCH];
    result[CHANNEL] = input[CHANNEL];
    GH_TRY(count_positions(&window, input + HEIGHT, result + HEIGHT));
    plan->cost.flops = window.size[0] * window.size[1];
    for (int32_t axis = 0; axis < GH_IMAGE_RANK; axis++)
        plan->cost.flops *= result[axis];
    return GH_OK;
}

gh_status gh_rule_pool2d(gh_plan *plan)
{
    gh_array *x = &plan->launch.inputs[0];
    bool is_lone = x->rank < GH_IMAGE_RANK;
    int64_t shape[GH_IMAGE_RANK];
    GH_TRY(take_images(x, "the input"));
    GH_TRY(pooled_shape(plan, x->shape, shape));
    return output_images(plan, shape, is_lone, gh_array_is_channels_last(x));
}

gh_status gh_rule_pool2d_backward(gh_plan *plan)
{
    gh_array *grad = &plan->launch.inputs[0], *x = grad + 1;
    const int64_t *extent = plan->launch.attrs.pool.gradient.extent;
    bool is_lone = grad->rank < GH_IMAGE_RANK,
         has_input = plan->launch.kernel == GH_KERNEL_max_pool2d_backward;
    GH_TRY(take_images(grad, "the gradient"));
    int64_t pooled[GH_IMAGE_RANK], shape[] = {grad->shape[BATCH], grad->shape[CHANNEL], extent[0], extent[1]};
    if (has_input) {
        GH_TRY(take_images(x, "the input"));
        GH_TRY(gh_require_float_of_shape(x, "the input", GH_IMAGE_RANK, shape));
    }
    GH_TRY(pooled_shape(plan, shape, pooled));
    GH_TRY(gh_require_float_of_shape(grad, "the gradient", GH_IMAGE_RANK, pooled));
    return output_images(plan, shape, is_lone, plan->launch.attrs.pool.gradient.channels_last);
}

static gh_status require_channels(const gh_array *x)
{
    GH_TRY(gh_require_float(x, "the input"));
    return gh_require_rank(x, "the input", 2, GH_MAX_RANK);
}

static gh_status require_per_channel(const gh_array *vector, const char *role, const gh_array *x)
{
    return vector->data ? gh_require_float_of_shape(vector, role, 1, &x->shape[CHANNEL]) : GH_OK;
}

static gh_status output_like(gh_plan *plan, const gh_array *x)
{
    return gh_array_is_channels_last(x) ? gh_plan_channels_last_output(plan, 0, x->dtype, x->shape)
                                        : gh_plan_output(plan, 0, x->dtype, x->rank, x->shape);
}

/* Moves the channel axis of arrays of one shape to the end, and merges what it can of the others. */
static void arrange_in_rows(gh_array *const *arrays, int32_t count)
{
    int32_t last = arrays[0]->rank - 1;
    for (int32_t i = 0; i < count; i++)
        gh_array_move_axis(arrays[i], CHANNEL, last);
    if (gh_arrays_coalesce(arrays, count, 0, last) == 0)
        for (int32_t i = 0; i < count; i++)
            gh_array_insert_unit_axis(arrays[i], 0);
}

gh_status gh_rule_batch_norm_moments(gh_plan *plan)
{
    gh_array *x = &plan->launch.inputs[0], *outputs = plan->launch.outputs;
    GH_TRY(require_channels(x));
    if (x->shape[BATCH] * gh_array_count(x, HEIGHT, x->rank) < 2)
        return gh_fail(GH_ERR_ARGUMENT, "training needs more than one value for each channel, got shape %s",
                       gh_shape_text(x).text);
    GH_TRY(gh_require_dense(&outputs[0], "the moments", GH_F32, 2 * x->shape[CHANNEL]));
    GH_TRY(require_per_channel(&outputs[1], "the running mean", x));
    GH_TRY(require_per_channel(&outputs[2], "the running variance", x));
    GH_TRY(require_per_channel(&x[1], "the weight", x));
    GH_TRY(require_per_channel(&x[2], "the bias", x));
    x[1].data = x[2].data = NULL;
    plan->cost.flops = 3 * gh_array_numel(x);
    arrange_in_rows(&x, 1);
    return GH_OK;
}

gh_status gh_rule_batch_norm(gh_plan *plan)
{
    static const char *const roles[] = {"the running mean", "the running variance", "the weight", "the bias"};
    gh_array *x = &plan->launch.inputs[0];
    GH_TRY(require_channels(x));
    for (int32_t i = 0; i < 4; i++) {
        if (i < 2)
            GH_TRY(gh_require_float(&x[1 + i], roles[i]));
        GH_TRY(require_per_channel(&x[1 + i], roles[i], x));
    }
    GH_TRY(output_like(plan, x));
    GH_TRY(gh_plan_output(plan, 1, GH_F32, 2, (int64_t[]){2, x->shape[CHANNEL]}));
    plan->cost.flops = 3 * gh_array_numel(x);
    arrange_in_rows((gh_array *[]){x, &plan->launch.outputs[0]}, 2);
    return GH_OK;
}

gh_status gh_rule_batch_norm_backward(gh_plan *plan)
{
    gh_array *grad = &plan->launch.inputs[0], *x = grad + 1;
    GH_TRY(require_channels(x));
    GH_TRY(gh_require_float_of_shape(grad, "the gradient", x->rank, x->shape));
    GH_TRY(gh_require_dense(&grad[2], "the scaling", GH_F32, 2 * x->shape[CHANNEL]));
    GH_TRY(require_per_channel(&grad[3], "the weight", x));
    GH_TRY(output_like(plan, x));
    GH_TRY(gh_plan_output(plan, 1, GH_F32, 1, &x->shape[CHANNEL]));
    GH_TRY(gh_plan_output(plan, 2, GH_F32, 1, &x->shape[CHANNEL]));
    plan->cost.flops = 9 * gh_array_numel(x);
    arrange_in_rows((gh_array *[]){x, grad, &plan->launch.outputs[0]}, 3);
    return GH_OK;
}
