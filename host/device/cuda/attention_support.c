/* Launches kernels/attention_support.cu.
 *
 * Key lengths alone go to cuDNN as its padding mask, which skips the keys past them. A mask becomes a bias
 * that also holds the lengths, the window and `causal`, since cuDNN takes a bias with few of those. */
#include "device/cuda/attention.h"

enum { BIAS_PITCH_MULTIPLE = 8 };

gh_cuda_sight gh_sight_of(const gh_queue *queue, const gh_launch *launch)
{
    const gh_array *q = gh_attention_q(launch);
    return (gh_cuda_sight){launch->attrs.attention,
                           q->shape[GH_HEAD],
                           q->shape[GH_POSITION],
                           q[1].shape[GH_POSITION],
                           gh_operand_of(&launch->inputs[GH_ATTENTION_MASK]),
                           gh_operand_of(&launch->inputs[GH_ATTENTION_LENGTHS]),
                           gh_blame_of(queue, launch)};
}

static gh_status by_rows(const gh_queue *queue, const gh_launch *launch, const char *name,
                         const gh_array *target, const gh_array *shares, void *log_sums)
{
    gh_cuda_fused_support p = {.sight = gh_sight_of(queue, launch),
                               .target = gh_operand_of(target),
                               .shares = gh_operand_of(shares),
                               .log_sums = log_sums};
    memcpy(p.shape, target->shape, sizeof p.shape);
    gh_grid grid = gh_grid_for_teams(gh_array_count(target, GH_BATCH, GH_CHANNEL), target->shape[GH_CHANNEL]);
    return GH_QUEUE_KERNEL(queue, attention_support, name, GH_VARIANT_NONE, grid, p);
}

gh_status gh_queue_clear_keys(const gh_queue *queue, const gh_launch *launch, const gh_array *keys)
{
    if (!launch->inputs[GH_ATTENTION_LENGTHS].data)
        return GH_OK;
    return by_rows(queue, launch, "attention_clear_keys", keys, &(gh_array){0}, NULL);
}

void gh_attention_shape_extras(const gh_launch *launch, gh_launch *fused)
{
    const gh_array *q = gh_attention_q(launch), *mask = &launch->inputs[GH_ATTENTION_MASK];
    bool has_lengths = launch->inputs[GH_ATTENTION_LENGTHS].data;
    if (!mask->data)
        return;
    gh_array *bias = &fused->inputs[GH_ATTENTION_MASK];
    bias->dtype = mask->dtype == GH_BOOL || mask->dtype == q->dtype ? q->dtype : GH_F32;
    bias->shape[GH_BATCH] = mask->stride[GH_BATCH] == 0 && !has_lengths ? 1 : mask->shape[GH_BATCH];
    bias->shape[GH_HEAD] = mask->stride[GH_HEAD] == 0 ? 1 : mask->shape[GH_HEAD];
    fused->inputs[GH_ATTENTION_LENGTHS].data = NULL;
    gh_attention_attrs *attrs = &fused->attrs.attention;
    attrs->causal &= !has_lengths && q->shape[GH_POSITION] == q[1].shape[GH_POSITION]; /* It skips tiles. */
    attrs->has_window = false;
}

static gh_status make_bias(const gh_queue *queue, const gh_launch *launch, gh_array *bias, gh_array *shares)
{
    gh_array wide = *bias;
    int64_t keys = bias->shape[GH_CHANNEL];
    wide.shape[GH_CHANNEL] = gh_divide_up(keys, BIAS_PITCH_MULTIPLE) * BIAS_PITCH_MULTIPLE;
    GH_TRY(gh_scratch_array(queue, wide.dtype, 4, wide.shape, bias));
    GH_TRY(gh_scratch_array(queue, GH_F32, 3, wide.shape, shares));
    GH_TRY(by_rows(queue, launch, "attention_bias", bias, shares, NULL));
    bias->shape[GH_CHANNEL] = keys;
    gh_array_expand(bias, 4, launch->inputs[GH_ATTENTION_MASK].shape);
    gh_array_expand(shares, 3, bias->shape);
    return GH_OK;
}

/* Replaces the result's gradient by one whose rows are scaled, which scales their weights in every gradient.
 */
static gh_status scale_rows(const gh_queue *queue, gh_array *grad, gh_array shares)
{
    gh_array_insert_unit_axis(&shares, GH_CHANNEL);
    gh_array_expand(&shares, 4, grad->shape);
    gh_launch product = {.kernel = GH_KERNEL_mul, .inputs = {*grad, shares}};
    GH_TRY(gh_scratch_array(queue, grad->dtype, 4, grad->shape, &product.outputs[0]));
    *grad = product.outputs[0];
    return gh_queue_formula(queue, &product);
}

gh_status gh_queue_attention_extras(const gh_queue *queue, const gh_launch *launch, gh_launch *fused,
                                    gh_array *shares)
{
    gh_array *keys = &fused->inputs[GH_ATTENTION_LENGTHS], *queries = &fused->inputs[GH_CUDNN_QUERY_LENGTHS];
    *shares = (gh_array){0};
    if (fused->inputs[GH_ATTENTION_MASK].data) {
        GH_TRY(make_bias(queue, launch, &fused->inputs[GH_ATTENTION_MASK], shares));
        bool is_added = launch->inputs[GH_ATTENTION_MASK].dtype != GH_BOOL;
        return is_added && launch->kernel == GH_KERNEL_attention_backward
                   ? scale_rows(queue, &fused->inputs[0], *shares)
                   : GH_OK;
    }
    if (!keys->data)
        return GH_OK;
    const int64_t *batch = gh_attention_q(launch)->shape;
    GH_TRY(gh_scratch_array(queue, GH_I32, 1, batch, keys));
    GH_TRY(gh_scratch_array(queue, GH_I32, 1, batch, queries));
    gh_cuda_fused_support p = {.sight = gh_sight_of(queue, launch),
                               .shape = {*batch},
                               .key_lengths = keys->data,
                               .query_lengths = queries->data};
    return GH_QUEUE_KERNEL(queue, attention_support, "attention_lengths", GH_VARIANT_NONE,
                           gh_grid_for_items(*batch, 1), p);
}

gh_status gh_queue_attention_gaps(const gh_queue *queue, const gh_launch *launch, const gh_array *shares)
{
    const gh_array *outputs = launch->outputs;
    bool is_forward = launch->kernel == GH_KERNEL_attention;
    if (!shares->data && !launch->inputs[GH_ATTENTION_LENGTHS].data)
        return GH_OK;
    GH_TRY(by_rows(queue, launch, "attention_empty_rows", &outputs[0], shares,
                   is_forward ? outputs[1].data : NULL));
    for (int i = 1; i <= 2 && !is_forward; i++)
        GH_TRY(gh_queue_clear_keys(queue, launch, &outputs[i]));
    return GH_OK;
}
