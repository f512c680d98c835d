/* SGD, Adam and the two ends of a Muon update. */
#include "device/cuda/launches.h"
#include "device/float16.h"

#include <math.h>

gh_status gh_queue_optimizer(const gh_queue *queue, const gh_launch *launch)
{
    const gh_optimizer_attrs *attrs = &launch->attrs.optimizer;
    const gh_array *arrays[] = {&launch->outputs[0], &launch->inputs[0], &launch->outputs[1],
                                &launch->outputs[2]};
    gh_cuda_update p = {.rows = gh_rows_of(arrays[0]),
                        .lr = launch->inputs[1].data,
                        .step = launch->inputs[2].data,
                        .beta1 = (float)attrs->beta1,
                        .rate1 = (float)(1 - attrs->beta1),
                        .rate2 = (float)(1 - attrs->beta2),
                        .log_beta1 = (float)log(attrs->beta1),
                        .log_beta2 = (float)log(attrs->beta2),
                        .eps = (float)attrs->eps,
                        .weight_decay = (float)attrs->weight_decay,
                        .nesterov = attrs->nesterov,
                        .decoupled = attrs->decoupled};
    gh_variant variant = gh_packed_variant(arrays[0]->dtype);
    for (int i = 0; i < 4; i++) {
        p.operands[i] = gh_operand_of(arrays[i]);
        variant = i < 2 ? gh_variant_with(variant, arrays[i]) : gh_variant_with_side(variant, arrays[i]);
    }
    gh_grid grid = gh_grid_for_items(p.rows.count * gh_packs_in(variant, p.rows.length), 1);
    return GH_QUEUE_KERNEL(queue, optimizer, launch->kernel == GH_KERNEL_adam ? "adam" : "sgd", variant, grid,
                           p);
}

/* The first array is the direction, and the others are side operands. */
static gh_grid describe_muon(const gh_array *arrays, int count, gh_cuda_muon *p, gh_variant *variant)
{
    p->rows = gh_rows_of(&arrays[0]);
    *variant = gh_packed_variant(arrays[0].dtype);
    for (int i = 0; i < count; i++) {
        p->operands[i] = gh_operand_of(&arrays[i]);
        *variant = gh_variant_with_side(*variant, &arrays[i]);
    }
    return gh_grid_for_items(p->rows.count * gh_packs_in(*variant, p->rows.length), GH_CUDA_PACKS);
}

gh_status gh_queue_muon_momentum(const gh_queue *queue, const gh_launch *launch)
{
    gh_array arrays[] = {launch->outputs[1], launch->outputs[0], launch->inputs[0]}, energies;
    if (gh_array_numel(&arrays[0]) > 1)
        gh_arrays_coalesce((gh_array *[]){&arrays[0], &arrays[1], &arrays[2]}, 3, 0, 2);
    gh_cuda_muon p = {.momentum = (float)launch->attrs.optimizer.beta1,
                      .rate = (float)(1 - launch->attrs.optimizer.beta1)};
    gh_variant variant;
    gh_grid grid = describe_muon(arrays, 3, &p, &variant);
    GH_TRY(gh_scratch_array(queue, GH_F32, 1, &grid.blocks, &energies));
    p.energies = energies.data;
    GH_TRY(GH_QUEUE_KERNEL(queue, optimizer, "muon_momentum", variant, grid, p));
    return GH_QUEUE_KERNEL(queue, optimizer, "muon_normalize", variant, grid, p);
}

gh_status gh_queue_muon_update(const gh_queue *queue, const gh_launch *launch)
{
    const gh_array arrays[] = {launch->inputs[0], launch->outputs[0]};
    gh_array lines = arrays[0], energies;
    bool by_rows = lines.shape[0] >= lines.shape[1];
    if (!by_rows)
        gh_array_move_axis(&lines, 1, 0);
    GH_TRY(gh_scratch_array(queue, GH_F32, 1, lines.shape, &energies));
    GH_TRY(gh_queue_row_energies(queue, &lines, &energies));

    /* The constants that meet the direction have its precision. */
    gh_cuda_muon p = {.energies = energies.data,
                      .moments = launch->outputs[1].data,
                      .lines = lines.shape[0],
                      .line_length = lines.shape[1],
                      .lr = launch->inputs[1].data,
                      .lr_scale = launch->attrs.optimizer.lr_scale,
                      .rate = 1 - gh_round_to_dtype((float)launch->attrs.optimizer.beta2, lines.dtype),
                      .weight_decay =
                          gh_round_to_dtype((float)launch->attrs.optimizer.weight_decay, lines.dtype),
                      .by_rows = by_rows};
    gh_variant variant;
    gh_grid grid = describe_muon(arrays, 2, &p, &variant), one_block = {1, GH_CUDA_LONE_BLOCK, 1};
    GH_TRY(GH_QUEUE_KERNEL(queue, optimizer, "muon_even_out", GH_VARIANT_NONE, one_block, p));
    return GH_QUEUE_KERNEL(queue, optimizer, "muon_update", variant, grid, p);
}
