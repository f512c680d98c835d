/* index_select and index_add. */
#include "device/cuda/launches.h"

#include <inttypes.h>

/* `arrays` are the result, the source and the base, which may be absent. */
static gh_cuda_slices describe(const gh_queue *queue, const gh_launch *launch,
                               const gh_array *const arrays[3], gh_variant *variant)
{
    const gh_array *index = &launch->inputs[1];
    gh_cuda_slices p = {.index = gh_indices_of(index),
                        .index_count = gh_array_numel(index),
                        .blame = gh_blame_of(queue, launch)};
    *variant = gh_packed_variant(arrays[0]->dtype);
    for (int i = 0; i < 3 && arrays[i]->data; i++) {
        gh_array slice = *arrays[i];
        p.slice_bytes[i] = slice.stride[0] * gh_dtype_size(slice.dtype);
        gh_array_move_axis(&slice, 0, slice.rank - 1);
        slice.rank--;
        p.operands[i] = gh_operand_of(&slice);
        p.rows = gh_rows_of(&slice);
        *variant = gh_variant_with(*variant, arrays[i]);
    }
    *variant = launch->on_integers ? GH_VARIANT_INTEGERS : *variant;
    return p;
}

gh_status gh_queue_index_select(const gh_queue *queue, const gh_launch *launch)
{
    gh_variant variant;
    gh_cuda_slices p =
        describe(queue, launch, (const gh_array *[]){&launch->outputs[0], &launch->inputs[0], &(gh_array){0}},
                 &variant);
    p.limit = launch->inputs[0].shape[0];
    int64_t packs = p.index_count * p.rows.count * gh_packs_in(variant, p.rows.length);
    return GH_QUEUE_KERNEL(queue, index, "index_select", variant, gh_grid_for_items(packs, GH_CUDA_PACKS), p);
}

/* Takes the lists' memory, and clears the counters at its start. */
static gh_status make_lists(const gh_queue *queue, int64_t most_crowded, gh_cuda_slices *p)
{
    int64_t counter_bytes = (int64_t)(sizeof *p->totals + 2 * (size_t)p->limit * sizeof *p->counts);
    int64_t size_bytes = counter_bytes + most_crowded * (int64_t)sizeof *p->crowded +
                         (p->limit + 2 * p->index_count) * (int64_t)sizeof *p->sorted;
    gh_array lists;
    GH_TRY(gh_scratch_array(queue, GH_BOOL, 1, &size_bytes, &lists));
    p->totals = lists.data;
    p->counts = (uint32_t *)(p->totals + 1);
    p->group_counts = p->counts + p->limit;
    p->crowded = (int64_t *)(p->group_counts + p->limit);
    p->starts = (uint32_t *)(p->crowded + most_crowded);
    p->groups = p->starts + p->limit;
    p->sorted = p->groups + p->index_count;
    return gh_gpu_check(queue->gpu,
                        gh_cu.set_bytes(gh_address_of(lists.data), 0, (size_t)counter_bytes, queue->stream),
                        "set memory");
}

gh_status gh_queue_index_add(const gh_queue *queue, const gh_launch *launch)
{
    gh_variant variant;
    gh_cuda_slices p =
        describe(queue, launch,
                 (const gh_array *[]){&launch->outputs[0], &launch->inputs[2], &launch->inputs[0]}, &variant);
    p.limit = launch->outputs[0].shape[0];
    if (p.index_count > INT32_MAX)
        return gh_fail(GH_ERR_ARGUMENT, "a GPU adds fewer than 2^31 slices at once, got %" PRId64,
                       p.index_count);

    int64_t most_crowded = p.index_count / (GH_CUDA_MOST_UNCROWDED + 1);
    GH_TRY(make_lists(queue, most_crowded, &p));
    static const char *const steps[] = {"index_count", "index_reserve", "index_list", "index_sort"};
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++)
        GH_TRY(
            GH_QUEUE_KERNEL(queue, index, steps[i], GH_VARIANT_NONE, gh_grid_for_items(p.index_count, 1), p));

    /* A strip is narrow, to give one crowded slice many blocks, but has whole sectors. */
    enum { STRIP_PACKS = 4, STRIP_ELEMENTS = 16, MOST_CROWD_BLOCKS = 512 };
    int64_t packs = p.rows.count * gh_packs_in(variant, p.rows.length);
    gh_grid grid = gh_grid_for_columns(0, packs, variant < GH_VARIANT_ANY ? STRIP_PACKS : STRIP_ELEMENTS, 0);
    int64_t strips = grid.blocks * most_crowded;
    p.crowd_blocks = (uint32_t)(strips < MOST_CROWD_BLOCKS ? strips : MOST_CROWD_BLOCKS);
    grid.blocks = p.crowd_blocks + gh_grid_for_items(p.limit * packs, 1).blocks;
    return GH_QUEUE_KERNEL(queue, index, "index_add", variant, grid, p);
}
