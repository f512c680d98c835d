/* The two ends of a Muon update, for a stack of matrices. */
#include "device/cuda/kernels/muon_parameters.h"
#include "device/cuda/launches.h"
#include "device/float16.h"

/* `matrices` has the first direction, and then the first member of each list in `lists`. */
static gh_grid describe(const gh_launch *launch, const gh_array *directions, const gh_array *matrices,
                        const int *lists, int operand_count, gh_cuda_muon *p, gh_variant *variant)
{
    p->rows = gh_rows_of(&matrices[0]);
    *variant = gh_packed_variant(directions->dtype);
    for (int i = 0; i < operand_count; i++) {
        p->operands[i] = gh_operand_of(&matrices[i]);
        gh_array matrix = matrices[i];
        for (int32_t k = 0; k < launch->listed.count; k++) {
            matrix.data = i ? launch->listed.data[lists[i - 1]][k] : gh_array_at(directions, k).data;
            p->starts[i][k] = matrix.data;
            *variant = gh_variant_with_side(*variant, &matrix);
        }
    }
    gh_grid grid = gh_grid_for_items(p->rows.count * gh_packs_in(*variant, p->rows.length), GH_CUDA_PACKS);
    p->matrix_blocks = (uint32_t)grid.blocks;
    grid.blocks *= launch->listed.count;
    return grid;
}

gh_status gh_queue_muon_momentum(const gh_queue *queue, const gh_launch *launch)
{
    const gh_array *directions = &launch->outputs[1];
    gh_array matrices[] = {gh_array_at(directions, 0), launch->outputs[0], launch->inputs[0]}, energies;
    if (gh_array_numel(&matrices[0]) > 1)
        gh_arrays_coalesce((gh_array *[]){&matrices[0], &matrices[1], &matrices[2]}, 3, 0, 2);
    gh_cuda_muon p = {.momentum = (float)launch->attrs.optimizer.beta1,
                      .rate = (float)(1 - launch->attrs.optimizer.beta1)};
    gh_variant variant;
    gh_grid grid =
        describe(launch, directions, matrices, (int[]){GH_LIST_OUTPUT_0, GH_LIST_INPUT_0}, 3, &p, &variant);
    GH_TRY(gh_scratch_array(queue, GH_F32, 1, &grid.blocks, &energies));
    p.energies = energies.data;
    GH_TRY(GH_QUEUE_KERNEL(queue, muon, "muon_momentum", variant, grid, p));
    return GH_QUEUE_KERNEL(queue, muon, "muon_normalize", variant, grid, p);
}

gh_status gh_queue_muon_update(const gh_queue *queue, const gh_launch *launch)
{
    const gh_array *directions = &launch->inputs[0];
    gh_array lines = *directions, energies;
    bool by_rows = lines.shape[1] >= lines.shape[2];
    if (!by_rows)
        gh_array_move_axis(&lines, 2, 1);
    GH_TRY(gh_scratch_array(queue, GH_F32, 2, lines.shape, &energies));
    GH_TRY(gh_queue_row_energies(queue, &lines, &energies));

    /* The constants that meet the direction have its precision. */
    gh_cuda_muon p = {.energies = energies.data,
                      .lines = lines.shape[1],
                      .line_length = lines.shape[2],
                      .lr = launch->inputs[1].data,
                      .lr_scale = launch->attrs.optimizer.lr_scale,
                      .rate = 1 - gh_round_to_dtype((float)launch->attrs.optimizer.beta2, lines.dtype),
                      .weight_decay =
                          gh_round_to_dtype((float)launch->attrs.optimizer.weight_decay, lines.dtype),
                      .by_rows = by_rows};
    for (int32_t k = 0; k < launch->listed.count; k++)
        p.moments[k] = launch->listed.data[GH_LIST_OUTPUT_1][k];
    const gh_array matrices[] = {gh_array_at(directions, 0), launch->outputs[0]};
    gh_variant variant;
    gh_grid grid = describe(launch, directions, matrices, (int[]){GH_LIST_OUTPUT_0}, 2, &p, &variant);
    gh_grid block_each = {launch->listed.count, GH_CUDA_LONE_BLOCK, 1};
    GH_TRY(GH_QUEUE_KERNEL(queue, muon, "muon_even_out", GH_VARIANT_NONE, block_each, p));
    return GH_QUEUE_KERNEL(queue, muon, "muon_update", variant, grid, p);
}
