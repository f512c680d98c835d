/* Rotary embedding and weighted sums, each alone or with an RMS norm. */
#include "device/cuda/kernels/fused_parameters.h"
#include "device/cuda/launches.h"

gh_status gh_queue_rotary(const gh_queue *queue, const gh_launch *launch)
{
    const gh_rotary_attrs *attrs = &launch->attrs.rotary;
    gh_array arrays[] = {launch->outputs[0], launch->inputs[0], launch->inputs[3], launch->inputs[1],
                         launch->inputs[2]};
    gh_coalesce_rows(arrays, GH_ROTARY_OPERANDS);
    gh_cuda_rotary p = {.rows = gh_rows_of(&arrays[GH_ROTARY_COS]),
                        .direction = attrs->inverse ? -1 : 1,
                        .eps = (float)attrs->eps,
                        .gain = (float)attrs->gain};
    for (int i = 0; i < GH_ROTARY_OPERANDS; i++)
        p.operands[i] = gh_operand_of(&arrays[i]);
    gh_variant variant = gh_mixed_variant(arrays, GH_ROTARY_OPERANDS);
    if (variant == GH_VARIANT_BF16 && p.rows.length % 8) /* The second half must start on a pack too. */
        variant = GH_VARIANT_VEC4;
    if (variant == GH_VARIANT_VEC4 && p.rows.length % 4)
        variant = GH_VARIANT_ANY;
    int64_t packs = gh_packs_in(variant, p.rows.length);
    if (launch->kernel == GH_KERNEL_rotary)
        return GH_QUEUE_KERNEL(queue, rotary, "rotary", variant, gh_grid_for_items(p.rows.count * packs, 1),
                               p);
    const char *name =
        launch->kernel == GH_KERNEL_rotary_rms_norm ? "rotary_rms_norm" : "rotary_rms_norm_backward";
    return GH_QUEUE_KERNEL(queue, rotary, name, variant, gh_grid_for_teams(p.rows.count, 2 * packs), p);
}

/* `term` is an input that has the terms' shape and type. */
static gh_status queue_weighted_sum(const gh_queue *queue, const gh_launch *launch, const char *name,
                                    const gh_array *term, int input_count)
{
    const gh_weighted_sum_attrs *attrs = &launch->attrs.weighted_sum;
    gh_cuda_weighted_sum p = {.rows = gh_rows_of(term),
                              .numbers = {(float)attrs->scalars[0], (float)attrs->scalars[1]},
                              .eps = (float)attrs->eps};
    gh_variant variant = gh_packed_variant(term->dtype);
    for (int i = 0; i < input_count + GH_MAX_OUTPUTS; i++) {
        const gh_array *array = i < input_count ? &launch->inputs[i] : &launch->outputs[i - input_count];
        p.operands[i] = gh_operand_of(array);
        if (i >= GH_TERMS && i < input_count + GH_WEIGHT_GRADS)
            variant = gh_variant_with(variant, array);
    }
    return GH_QUEUE_KERNEL(queue, weighted_sum, name, variant,
                           gh_grid_for_teams(p.rows.count, gh_packs_in(variant, p.rows.length)), p);
}

gh_status gh_queue_weighted_sum(const gh_queue *queue, const gh_launch *launch)
{
    const char *name = launch->kernel == GH_KERNEL_weighted_sum ? "weighted_sum" : "weighted_sum_rms_norm";
    return queue_weighted_sum(queue, launch, name, &launch->inputs[GH_TERMS], GH_TERMS + 2);
}

gh_status gh_queue_weighted_sum_backward(const gh_queue *queue, const gh_launch *launch)
{
    bool has_norm = launch->kernel == GH_KERNEL_weighted_sum_rms_norm_backward;
    return queue_weighted_sum(queue, launch,
                              has_norm ? "weighted_sum_rms_norm_backward" : "weighted_sum_backward",
                              &launch->inputs[has_norm ? GH_NORM_GRAD : GH_SUM_GRAD], GH_WEIGHTED_INPUTS);
}
