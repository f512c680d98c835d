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

    gh_array lists;
    GH_TRY(gh_scratch_array(queue, GH_I32, 1, (int64_t[]){2 * (p.limit + p.index_count) + 1}, &lists));
    p.counts = lists.data;
    p.starts = p.counts + p.limit + 1;
    p.unsorted = p.starts + p.limit;
    p.sorted = p.unsorted + p.index_count;
    GH_TRY(gh_gpu_check(
        queue->gpu,
        gh_cu.set_bytes(gh_address_of(p.counts), 0, (size_t)(p.limit + 1) * sizeof *p.counts, queue->stream),
        "set memory"));

    static const char *const steps[] = {"index_count", "index_reserve", "index_list", "index_sort"};
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++)
        GH_TRY(
            GH_QUEUE_KERNEL(queue, index, steps[i], GH_VARIANT_NONE, gh_grid_for_items(p.index_count, 1), p));
    int64_t packs = p.limit * p.rows.count * gh_packs_in(variant, p.rows.length);
    return GH_QUEUE_KERNEL(queue, index, "index_add", variant, gh_grid_for_items(packs, 1), p);
}
