/* Cross-entropy. */
#include "device/cuda/launches.h"

/* The targets follow the logits among the launch's inputs. */
static gh_cuda_loss describe_loss(const gh_queue *queue, const gh_launch *launch, const gh_array *logits,
                                  const gh_array *gradient, gh_variant *variant)
{
    gh_array arrays[] = {*logits, *gradient};
    gh_coalesce_rows(arrays, 2);
    *variant = gh_variant_with(gh_variant_with(gh_packed_variant(logits->dtype), &arrays[0]), &arrays[1]);
    return (gh_cuda_loss){.rows = gh_rows_of(&arrays[0]),
                          .operands = {gh_operand_of(&arrays[0]), gh_operand_of(&arrays[1])},
                          .targets = gh_indices_of(logits + 1),
                          .ignore_index = launch->attrs.loss.ignore_index,
                          .reduction = launch->attrs.loss.reduction,
                          .cap = (float)launch->attrs.loss.softcap,
                          .blame = gh_blame_of(queue, launch)};
}

gh_status gh_queue_cross_entropy(const gh_queue *queue, const gh_launch *launch)
{
    gh_variant variant;
    gh_cuda_loss p = describe_loss(queue, launch, &launch->inputs[0], &(gh_array){0}, &variant);
    gh_array losses = launch->outputs[0];
    if (p.reduction != GH_REDUCE_NONE)
        GH_TRY(gh_scratch_array(queue, GH_F32, 1, &p.rows.count, &losses));
    p.losses = losses.data;
    p.loss = launch->outputs[0].data;
    p.log_sums = launch->outputs[1].data;
    p.divisor = launch->outputs[2].data;
    gh_grid grid = gh_grid_for_teams(p.rows.count, gh_packs_in(variant, p.rows.length));
    GH_TRY(GH_QUEUE_KERNEL(queue, loss, "cross_entropy", variant, grid, p));
    grid = gh_grid_for_lone_team(p.rows.count);
    return GH_QUEUE_KERNEL(queue, loss, "cross_entropy_finish", GH_VARIANT_NONE, grid, p);
}

gh_status gh_queue_cross_entropy_backward(const gh_queue *queue, const gh_launch *launch)
{
    gh_variant variant;
    gh_cuda_loss p = describe_loss(queue, launch, &launch->inputs[1], &launch->outputs[0], &variant);
    p.grad = launch->inputs[0].data;
    p.log_sums = launch->inputs[3].data;
    p.divisor = launch->inputs[4].data;
    gh_grid grid = gh_grid_for_teams(p.rows.count, gh_packs_in(variant, p.rows.length));
    return GH_QUEUE_KERNEL(queue, loss, "cross_entropy_backward", variant, grid, p);
}
