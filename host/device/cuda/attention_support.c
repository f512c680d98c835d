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
                         const gh_array *target, const gh_array *is_empty, void *log_sums)
{
    gh_cuda_fused_support p = {.sight = gh_sight_of(queue, launch),
                               .target = gh_operand_of(target),
                               .is_empty = gh_operand_of(is_empty),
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

static gh_status make_bias(const gh_queue *queue, const gh_launch *launch, gh_array *bias, gh_array *is_empty)
{
    gh_array wide = *bias;
    int64_t keys = bias->shape[GH_CHANNEL];
    wide.shape[GH_CHANNEL] = gh_divide_up(keys, BIAS_PITCH_MULTIPLE) * BIAS_PITCH_MULTIPLE;
    GH_TRY(gh_scratch_array(queue, wide.dtype, 4, wide.shape, bias));
    GH_TRY(gh_scratch_array(queue, GH_BOOL, 3, wide.shape, is_empty));
    GH_TRY(by_rows(queue, launch, "attention_bias", bias, is_empty, NULL));
    bias->shape[GH_CHANNEL] = keys;
    gh_array_expand(bias, 4, launch->inputs[GH_ATTENTION_MASK].shape);
    gh_array_expand(is_empty, 3, bias->shape);
    return GH_OK;
}

gh_status gh_queue_attention_extras(const gh_queue *queue, const gh_launch *launch, gh_launch *fused,
                                    gh_array *is_empty)
{
    gh_array *keys = &fused->inputs[GH_ATTENTION_LENGTHS], *queries = &fused->inputs[GH_CUDNN_QUERY_LENGTHS];
    *is_empty = (gh_array){0};
    if (fused->inputs[GH_ATTENTION_MASK].data)
        return make_bias(queue, launch, &fused->inputs[GH_ATTENTION_MASK], is_empty);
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

gh_status gh_queue_attention_gaps(const gh_queue *queue, const gh_launch *launch, const gh_array *is_empty)
{
    const gh_array *outputs = launch->outputs;
    bool is_forward = launch->kernel == GH_KERNEL_attention;
    if (!is_empty->data && !launch->inputs[GH_ATTENTION_LENGTHS].data)
        return GH_OK;
    GH_TRY(by_rows(queue, launch, "attention_empty_rows", &outputs[0], is_empty,
                   is_forward ? outputs[1].data : NULL));
    for (int i = 1; i <= 2 && !is_forward; i++)
        GH_TRY(gh_queue_clear_keys(queue, launch, &outputs[i]));
    return GH_OK;
}
