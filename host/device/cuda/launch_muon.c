/* The two ends of a Muon update, for a stack of matrices. */
#include "device/cuda/kernels/muon_parameters.h"
#include "device/cuda/launches.h"
#include "device/float16.h"

/* Sets the blocks of each matrix, and gives the grid. */
static gh_grid cut_into_blocks(const gh_launch *launch, gh_variant variant, gh_cuda_muon *p)
{
    gh_grid grid = gh_grid_for_items(p->rows.count * gh_packs_in(variant, p->rows.length), GH_CUDA_PACKS);
    p->matrix_blocks = (uint32_t)grid.blocks;
    grid.blocks *= launch->listed.count;
    return grid;
}

/* `matrices` has the first direction, and then the first member of each list in `lists`. */
static gh_variant describe(const gh_launch *launch, const gh_array *directions, const gh_array *matrices,
                           const int *lists, int operand_count, gh_cuda_muon *p)
{
    p->rows = gh_rows_of(&matrices[0]);
    gh_variant variant = GH_VARIANT_VEC4;
    for (int i = 0; i < operand_count; i++) {
        p->operands[i] = gh_operand_of(&matrices[i]);
        gh_array matrix = matrices[i];
        for (int32_t k = 0; k < launch->listed.count; k++) {
            matrix.data = i ? launch->listed.data[lists[i - 1]][k] : gh_array_at(directions, k).data;
            p->starts[i][k] = matrix.data;
            variant = gh_vec4_with(variant, &matrix);
        }
    }
    return variant;
}

gh_status gh_queue_muon_momentum(const gh_queue *queue, const gh_launch *launch)
{
    const gh_array *directions = &launch->outputs[1];
    gh_array matrices[] = {gh_array_at(directions, 0), launch->outputs[0], launch->inputs[0]}, energies;
    if (gh_array_numel(&matrices[0]) > 1)
        gh_arrays_coalesce((gh_array *[]){&matrices[0], &matrices[1], &matrices[2]}, 3, 0, 2);
    gh_cuda_muon p = {.momentum = (float)launch->attrs.optimizer.beta1,
                      .rate = (float)(1 - launch->attrs.optimizer.beta1)};
    gh_variant variant =
        describe(launch, directions, matrices, (int[]){GH_LIST_OUTPUT_0, GH_LIST_INPUT_0}, 3, &p);
    gh_grid grid = cut_into_blocks(launch, variant, &p);
    GH_TRY(gh_scratch_array(queue, GH_F32, 1, &grid.blocks, &energies));
    p.energies = energies.data;
    GH_TRY(GH_QUEUE_KERNEL(queue, muon, "muon_momentum", variant, grid, p));

    gh_array stack = matrices[0];
    gh_array_insert_unit_axis(&stack, 0);
    stack.shape[0] = directions->shape[0];
    stack.stride[0] = directions->stride[0];
    variant = gh_mixed_variant(&stack, 1);
    p.matrix_shares = p.matrix_blocks;
    grid = cut_into_blocks(launch, variant, &p);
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
    gh_variant variant = describe(launch, directions, matrices, (int[]){GH_LIST_OUTPUT_0}, 2, &p);
    /* The factors of a matrix's columns are read in packs too. */
    variant = by_rows ? variant : gh_vec4_with(variant, &energies);
    gh_grid grid = cut_into_blocks(launch, variant, &p), block_each = gh_grid_for_lone_team(p.lines);
    block_each.blocks = launch->listed.count;
    GH_TRY(GH_QUEUE_KERNEL(queue, muon, "muon_even_out", GH_VARIANT_NONE, block_each, p));
    return GH_QUEUE_KERNEL(queue, muon, "muon_update", variant, grid, p);
}
