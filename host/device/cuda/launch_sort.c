/* sort and topk. */
#include "device/cuda/sort.h"
#include "device/gpu_ordering.h"

static gh_grid grid_for_counting(const gh_cuda_rows *rows)
{
    uint32_t team = 1, teams = 1;
    while (team < rows->length)
        team *= 2;
    while (team * teams < GH_CUDA_BLOCK && teams < rows->count)
        teams *= 2;
    return (gh_grid){gh_divide_up(rows->count, teams), team, teams};
}

gh_status gh_queue_sort_rows(const gh_queue *queue, const gh_array *x, const gh_array *values,
                             const gh_array *positions, bool descending)
{
    gh_variant variant = gh_single_variant(x->dtype);
    gh_cuda_sort p = {.rows = gh_rows_of(x),
                      .operands = {gh_operand_of(x), gh_operand_of(values), gh_operand_of(positions)},
                      .wanted = positions->shape[positions->rank - 1],
                      .run_length = GH_CUDA_TILE_LENGTH,
                      .descending = descending};
    if (p.rows.length <= GH_CUDA_BLOCK)
        return GH_QUEUE_KERNEL(queue, sort, "sort_short", variant, grid_for_counting(&p.rows), p);

    p.runs = gh_divide_up(p.rows.length, p.run_length);
    p.ways = gh_sort_ways(p.wanted);
    gh_array buffers = {0};
    if (p.runs > 1)
        GH_TRY(
            gh_scratch_array(queue, GH_BOOL, 2, (int64_t[]){2, gh_sort_buffer_bytes(x, p.wanted)}, &buffers));
    p.to = buffers.data;
    gh_grid grid = {p.rows.count * p.runs, GH_CUDA_BLOCK, 1};
    GH_TRY(GH_QUEUE_KERNEL(queue, sort, "sort_tiles", variant, grid, p));
    for (int pass = 1; p.runs > 1; pass++) {
        p.from = p.to;
        p.to = p.runs > p.ways ? (char *)buffers.data + pass % 2 * buffers.stride[0] : NULL;
        grid = gh_grid_for_items(p.rows.count * gh_sort_row_items(p.rows.length, p.wanted, p.run_length), 1);
        GH_TRY(GH_QUEUE_KERNEL(queue, sort, "sort_join", variant, grid, p));
        p.runs = gh_divide_up(p.runs, p.ways);
        p.run_length *= p.ways;
    }
    return GH_OK;
}

gh_status gh_queue_sort(const gh_queue *queue, const gh_launch *launch)
{
    return gh_queue_sort_rows(queue, &launch->inputs[0], &launch->outputs[0], &launch->outputs[1],
                              launch->attrs.sort.descending);
}
