/* Copies that transpose. */
#include "device/cuda/launches.h"

enum {
    WARP_THREADS = 32,
    LEAST_MATRIX_ELEMENTS = 256, /* a smaller matrix would leave a block idle, and is close together anyway */
};

/* The axis before the last whose elements are adjacent, or -1. */
static int32_t adjacent_axis(const gh_array *array)
{
    int32_t axis = array->rank - 2;
    while (axis >= 0 && (array->stride[axis] != 1 || array->shape[axis] == 1))
        axis--;
    return axis;
}

bool gh_copy_transposes(const gh_array *to, const gh_array *from)
{
    int32_t last = to->rank - 1;
    if (!from->data || to->stride[last] != 1 || from->stride[last] <= 1 || to->shape[last] <= 1)
        return false;
    int32_t axis = adjacent_axis(from);
    bool has_types = to->dtype == from->dtype
                         ? to->dtype != GH_I64
                         : gh_dtype_is_float(to->dtype) && gh_dtype_is_float(from->dtype);
    return has_types && axis >= 0 && to->shape[axis] * to->shape[last] >= LEAST_MATRIX_ELEMENTS;
}

/* A tile takes all of a short axis if it can, so that one operand's part of it is a single run of memory. */
static gh_grid cut_into_tiles(gh_cuda_transpose *p)
{
    int64_t short_side = p->lengths[GH_CUDA_SHORT];
    short_side = short_side < GH_CUDA_TRANSPOSED_LINES ? short_side : GH_CUDA_TRANSPOSED_LINES;
    int64_t all_bands = gh_divide_up(p->lengths[GH_CUDA_LONG], GH_CUDA_TRANSPOSED_BAND);
    int64_t bands = gh_divide_up(all_bands, gh_divide_up(all_bands, GH_CUDA_TRANSPOSED_LINES / short_side));
    p->tile_lengths[GH_CUDA_SHORT] = (uint32_t)short_side;
    p->tile_lengths[GH_CUDA_LONG] = (uint32_t)bands * GH_CUDA_TRANSPOSED_BAND;
    for (int axis = 0; axis < 2; axis++)
        p->tiles[axis] = (uint32_t)gh_divide_up(p->lengths[axis], p->tile_lengths[axis]);
    int64_t turns = gh_divide_up(bands * short_side, GH_CUDA_BLOCK / WARP_THREADS);
    return (gh_grid){p->batches.count * p->tiles[GH_CUDA_LONG] * p->tiles[GH_CUDA_SHORT], WARP_THREADS,
                     (uint32_t)gh_divide_up(bands * short_side, turns)};
}

gh_status gh_queue_transpose(const gh_queue *queue, const gh_array *to, const gh_array *from)
{
    int32_t last = to->rank - 1, other = adjacent_axis(from);
    bool last_is_long = to->shape[last] >= to->shape[other];
    const int32_t axes[] = {
        [GH_CUDA_LONG] = last_is_long ? last : other, [GH_CUDA_SHORT] = last_is_long ? other : last};
    gh_cuda_transpose p = {.adjacent_axis_of_result = last_is_long ? GH_CUDA_LONG : GH_CUDA_SHORT};
    for (int i = 0; i < 2; i++) {
        gh_array array = i == 0 ? *to : *from;
        for (int axis = 0; axis < 2; axis++) {
            p.lengths[axis] = array.shape[axes[axis]];
            p.axis_bytes[i][axis] = array.stride[axes[axis]] * gh_dtype_size(array.dtype);
        }
        gh_array_move_axis(&array, other, last);
        array.rank--;
        p.batches = gh_rows_of(&array);
        p.operands[i] = gh_operand_of(&array);
    }
    gh_grid grid = cut_into_tiles(&p);
    return GH_QUEUE_KERNEL(queue, transpose, "transpose", GH_VARIANT_NONE, grid, p);
}
