/* sort and topk. */
#include "device/cuda/kernels/ordering_parameters.h"
#include "device/cuda/sort.h"

/* Short runs are quick to search, so more of them are joined at once, in fewer launches. */
enum { MOST_IN_SHORT_RUN = 128, SHORT_WAYS = 16, LONG_WAYS = 4 };

static int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static gh_grid grid_for_counting(const gh_cuda_rows *rows)
{
    uint32_t team = 1, teams = 1;
    while (team < rows->length)
        team *= 2;
    while (team * teams < GH_CUDA_BLOCK && teams < rows->count)
        teams *= 2;
    return (gh_grid){gh_divide_up(rows->count, teams), team, teams};
}

static int64_t item_count(const gh_cuda_sort *p, int64_t runs, int64_t run_length)
{
    return p->rows.count * runs * smaller(p->wanted, run_length);
}

/* Two buffers, each with room for the items of any pass. */
static gh_status take_buffers(const gh_queue *queue, const gh_cuda_sort *p, gh_variant variant,
                              char *buffers[2])
{
    int64_t most = 0, words = variant == GH_VARIANT_ANY ? 1 : 2;
    for (int64_t length = p->run_length; length < p->rows.length; length *= p->ways) {
        int64_t items = item_count(p, gh_divide_up(p->rows.length, length), length);
        most = items > most ? items : most;
    }
    gh_array room;
    GH_TRY(gh_scratch_array(queue, GH_I64, 2, (int64_t[]){2, most * words}, &room));
    buffers[0] = room.data;
    buffers[1] = buffers[0] + gh_array_bytes(&room) / 2;
    return GH_OK;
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
    p.ways = p.wanted <= MOST_IN_SHORT_RUN ? SHORT_WAYS : LONG_WAYS;
    char *buffers[2] = {NULL, NULL};
    if (p.runs > 1)
        GH_TRY(take_buffers(queue, &p, variant, buffers));
    p.to = buffers[0];
    gh_grid grid = {p.rows.count * p.runs, GH_CUDA_BLOCK, 1};
    GH_TRY(GH_QUEUE_KERNEL(queue, sort, "sort_tiles", variant, grid, p));
    for (int pass = 1; p.runs > 1; pass++) {
        p.from = p.to;
        p.to = p.runs > p.ways ? buffers[pass % 2] : NULL;
        grid = gh_grid_for_items(item_count(&p, p.runs, p.run_length), 1);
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
