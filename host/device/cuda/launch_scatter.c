/* gather, scatter, scatter_add and index_copy. */
#include "device/cuda/sort.h"
#include "device/gpu_ordering.h"

enum { WARP_THREADS = 32, MOST_SLICES_ALWAYS_SEARCHED = 1024 };

/* `arrays` are the operands of gh_cuda_indexing, or NULL. */
static gh_cuda_indexing describe(const gh_queue *queue, const gh_launch *launch,
                                 const gh_array *const arrays[GH_CUDA_INDEXING_OPERANDS])
{
    const gh_scatter_attrs *attrs = &launch->attrs.scatter;
    const gh_array *index = arrays[GH_CUDA_INDEX];
    gh_cuda_indexing p = {.rows = gh_rows_of(index),
                          .length = index->shape[attrs->axis],
                          .limit = arrays[GH_CUDA_PICKED]->shape[attrs->axis],
                          .inner = gh_array_count(index, attrs->axis + 1, index->rank),
                          .number = attrs->number,
                          .is_unique = gh_scatter_has_no_rivals(launch),
                          .blame = gh_blame_of(queue, launch)};
    for (int i = 0; i < GH_CUDA_INDEXING_OPERANDS; i++) {
        if (!arrays[i] || !arrays[i]->data)
            continue;
        gh_array array = *arrays[i];
        p.axis_bytes[i] = array.stride[attrs->axis] * gh_dtype_size(array.dtype);
        array.stride[attrs->axis] = 0;
        p.operands[i] = gh_operand_of(&array);
    }
    return p;
}

gh_status gh_queue_gather(const gh_queue *queue, const gh_launch *launch)
{
    const gh_array *result = &launch->outputs[0];
    gh_cuda_indexing p =
        describe(queue, launch, (const gh_array *[]){&launch->inputs[0], result, &launch->inputs[1], NULL});
    return GH_QUEUE_KERNEL(queue, scatter, "gather", gh_single_variant(result->dtype),
                           gh_grid_for_items(gh_array_numel(result), 1), p);
}

static gh_status copy_slices(const gh_queue *queue, const gh_launch *launch)
{
    const gh_array *arrays[] = {&launch->outputs[0], &launch->inputs[1], &launch->inputs[0], NULL};
    gh_cuda_indexing p = describe(queue, launch, arrays);
    gh_variant variant = gh_packed_variant(arrays[0]->dtype);
    for (int i = GH_CUDA_PICKED; i <= GH_CUDA_LISTED; i++) {
        gh_array slice = *arrays[i];
        gh_array_move_axis(&slice, launch->attrs.scatter.axis, 0);
        if (slice.rank == 1)
            gh_array_insert_unit_axis(&slice, 1);
        variant = gh_variant_with(variant, &slice);
        slice.shape[0] = 1;
        p.operands[i] = gh_operand_of(&slice);
        p.rows = gh_rows_of(&slice);
    }
    variant = launch->on_integers ? GH_VARIANT_INTEGERS : variant;

    if (p.length > MOST_SLICES_ALWAYS_SEARCHED) {
        gh_array rises;
        GH_TRY(gh_scratch_array(queue, GH_BOOL, 1, (int64_t[]){1}, &rises));
        p.rises = rises.data;
        GH_TRY(GH_QUEUE_KERNEL(queue, scatter, "index_rises", GH_VARIANT_NONE,
                               gh_grid_for_lone_team(p.length), p));
    }
    int64_t packs = p.rows.count * gh_packs_in(variant, p.rows.length);
    uint32_t threads = WARP_THREADS;
    int64_t searched = p.rises ? 0 : p.length;
    while (threads < GH_CUDA_BLOCK && (threads < packs || (int64_t)threads * GH_CUDA_TILE_ITEMS < searched))
        threads *= 2;
    p.parts = gh_divide_up(packs, threads);
    return GH_QUEUE_KERNEL(queue, scatter, "index_copy", variant, ((gh_grid){p.length * p.parts, threads, 1}),
                           p);
}

/* Sorts the index along the axis, into `sorted` and `order`. What it only repeats is sorted once. */
static gh_status sort_index(const gh_queue *queue, const gh_array *index, int32_t axis, gh_array *sorted,
                            gh_array *order)
{
    gh_array rows = gh_scatter_distinct_rows(index, axis);
    GH_TRY(gh_scratch_array(queue, index->dtype, rows.rank, rows.shape, sorted));
    GH_TRY(gh_scratch_array(queue, GH_I64, rows.rank, rows.shape, order));
    GH_TRY(gh_queue_sort_rows(queue, &rows, sorted, order, false));
    gh_array *made[] = {sorted, order};
    for (int i = 0; i < 2; i++) {
        gh_array_move_axis(made[i], rows.rank - 1, axis);
        gh_array_expand(made[i], index->rank, index->shape);
    }
    return GH_OK;
}

gh_status gh_queue_scatter(const gh_queue *queue, const gh_launch *launch)
{
    const gh_array *target = &launch->outputs[0];
    gh_array index = launch->inputs[0], order = {0};
    if (gh_array_numel(&index) == 0)
        return GH_OK;
    if (gh_scatter_copies_slices(launch))
        return copy_slices(queue, launch);
    if (gh_scatter_sorts(launch))
        GH_TRY(sort_index(queue, &launch->inputs[0], launch->attrs.scatter.axis, &index, &order));
    gh_cuda_indexing p =
        describe(queue, launch, (const gh_array *[]){target, &launch->inputs[1], &index, &order});
    return GH_QUEUE_KERNEL(queue, scatter,
                           launch->kernel == GH_KERNEL_scatter_add ? "scatter_add" : "scatter",
                           gh_single_variant(target->dtype), gh_grid_for_items(gh_array_numel(&index), 1), p);
}
