/* cumsum, multinomial and dropout. */
#include "device/cuda/kernels/ordering_parameters.h"
#include "device/cuda/sort.h"
#include "device/sampling.h"

enum {
    MOST_FOR_A_THREAD = 64,         /* elements of a row that one thread scans, however few the rows */
    LEAST_ROWS_SIDE_BY_SIDE = 1024, /* for which a thread takes a row of any length */
    WANTED_BLOCKS = 1024,           /* enough to fill the largest GPU */
};

gh_status gh_queue_cumsum(const gh_queue *queue, const gh_launch *launch)
{
    const gh_array *x = &launch->inputs[0], *result = &launch->outputs[0];
    gh_variant variant = gh_single_variant(x->dtype);
    gh_cuda_scan p = {.rows = gh_rows_of(x), .operands = {gh_operand_of(x), gh_operand_of(result)}};
    for (int i = 0; i < 2 && launch->attrs.scan.backwards; i++) {
        p.operands[i].data += (p.rows.length - 1) * p.operands[i].step_bytes;
        p.operands[i].step_bytes *= -1;
    }
    bool is_side_by_side = x->rank > 1 && result->stride[x->rank - 2] == 1;
    if (p.rows.length <= MOST_FOR_A_THREAD || (is_side_by_side && p.rows.count >= LEAST_ROWS_SIDE_BY_SIDE))
        return GH_QUEUE_KERNEL(queue, scan, "cumsum_rows", variant, gh_grid_for_items(p.rows.count, 1), p);

    int64_t most_parts = gh_divide_up(WANTED_BLOCKS, p.rows.count);
    most_parts = most_parts < GH_CUDA_BLOCK ? most_parts : GH_CUDA_BLOCK;
    p.part_length = gh_divide_up(p.rows.length, most_parts * GH_CUDA_TILE_LENGTH) * GH_CUDA_TILE_LENGTH;
    p.parts = gh_divide_up(p.rows.length, p.part_length);
    gh_grid grid = {p.rows.count * p.parts, GH_CUDA_BLOCK, 1};
    if (p.parts > 1) {
        gh_array totals;
        GH_TRY(gh_scratch_array(queue, GH_I64, 1, &grid.blocks, &totals));
        p.totals = totals.data;
        GH_TRY(GH_QUEUE_KERNEL(queue, scan, "cumsum_totals", variant, grid, p));
    }
    return GH_QUEUE_KERNEL(queue, scan, "cumsum_parts", variant, grid, p);
}

static gh_cuda_sampling describe_sampling(const gh_queue *queue, const gh_launch *launch)
{
    const gh_sample_attrs *attrs = &launch->attrs.sample;
    return (gh_cuda_sampling){
        .rows = gh_rows_of(&launch->inputs[0]),
        .operands = {gh_operand_of(&launch->inputs[0]), gh_operand_of(&launch->outputs[0])},
        .start = launch->inputs[1].data,
        .seed = (uint64_t)attrs->seed,
        .draw = (uint64_t)attrs->draw,
        .count = attrs->count,
        .p = (float)attrs->p,
        .scale = gh_dropout_scale(attrs->p),
        .blame = gh_blame_of(queue, launch)};
}

gh_status gh_queue_multinomial(const gh_queue *queue, const gh_launch *launch)
{
    gh_cuda_sampling p = describe_sampling(queue, launch);
    bool replaces = launch->attrs.sample.replacement;
    gh_array work;
    GH_TRY(gh_scratch_array(queue, replaces ? GH_I64 : GH_F32, 2, launch->inputs[0].shape, &work));
    p.work = work.data;
    gh_grid grid = {p.rows.count, GH_CUDA_BLOCK, 1};
    GH_TRY(GH_QUEUE_KERNEL(queue, scan, replaces ? "multinomial_sums" : "multinomial_scores", GH_VARIANT_NONE,
                           grid, p));
    if (!replaces)
        return gh_queue_sort_rows(queue, &work, &(gh_array){0}, &launch->outputs[0], true);
    return GH_QUEUE_KERNEL(queue, scan, "multinomial_draws", GH_VARIANT_NONE,
                           gh_grid_for_items(p.rows.count * p.count, 1), p);
}

gh_status gh_queue_dropout(const gh_queue *queue, const gh_launch *launch)
{
    const gh_array *x = &launch->inputs[0];
    gh_cuda_sampling p = describe_sampling(queue, launch);
    gh_variant variant =
        gh_variant_with(gh_variant_with(gh_packed_variant(x->dtype), x), &launch->outputs[0]);
    gh_grid grid = gh_grid_for_items(gh_packs_in(variant, p.rows.length), GH_CUDA_PACKS);
    return GH_QUEUE_KERNEL(queue, scan, "dropout", variant, grid, p);
}
