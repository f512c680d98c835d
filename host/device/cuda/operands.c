#include "device/cuda/operands.h"

enum { WARP_THREADS = 32 };

gh_cuda_rows gh_rows_of(const gh_array *array)
{
    gh_cuda_rows rows = {.axes = array->rank - 1, .length = array->shape[array->rank - 1]};
    rows.count = gh_array_count(array, 0, rows.axes);
    memcpy(rows.shape, array->shape, (size_t)rows.axes * sizeof *rows.shape);
    return rows;
}

gh_cuda_operand gh_operand_of(const gh_array *array)
{
    if (!array->data)
        return (gh_cuda_operand){.dtype = GH_F32};
    gh_cuda_operand operand = {.data = array->data, .dtype = array->dtype};
    for (int32_t axis = 0; axis < array->rank; axis++)
        operand.step_bytes = operand.stride_bytes[axis] = array->stride[axis] * gh_dtype_size(array->dtype);
    return operand;
}

gh_cuda_indices gh_indices_of(const gh_array *array)
{
    return (gh_cuda_indices){array->data, array->dtype};
}

gh_cuda_blame gh_blame_of(const gh_queue *queue, const gh_launch *launch)
{
    return (gh_cuda_blame){gh_pointer_of(queue->gpu->mapped_fault), gh_pointer_of(queue->gpu->fault_claim),
                           launch->origin};
}

void gh_coalesce_rows(gh_array *arrays, int32_t count)
{
    gh_array *present[GH_MAX_INPUTS + GH_MAX_OUTPUTS];
    int32_t present_count = 0;
    for (int32_t i = 0; i < count; i++)
        if (arrays[i].data)
            present[present_count++] = &arrays[i];
    gh_arrays_coalesce(present, present_count, 0, arrays[0].rank - 1);
}

gh_variant gh_packed_variant(gh_dtype dtype)
{
    return dtype == GH_F32    ? GH_VARIANT_F32
           : dtype == GH_BF16 ? GH_VARIANT_BF16
           : dtype == GH_F16  ? GH_VARIANT_F16
                              : GH_VARIANT_ANY;
}

static bool lies_in_packs(const gh_array *array, int64_t pack_bytes)
{
    uint64_t offsets = (uintptr_t)array->data;
    for (int32_t axis = 0; axis < array->rank - 1; axis++)
        if (array->shape[axis] > 1)
            offsets |= (uint64_t)(array->stride[axis] * gh_dtype_size(array->dtype));
    return offsets % (uint64_t)pack_bytes == 0 && array->stride[array->rank - 1] == 1;
}

gh_variant gh_variant_with(gh_variant variant, const gh_array *array)
{
    bool suits = !array->data ||
                 (gh_packed_variant(array->dtype) == variant && lies_in_packs(array, GH_CUDA_PACK_BYTES));
    return suits ? variant : GH_VARIANT_ANY;
}

gh_variant gh_vec4_with(gh_variant variant, const gh_array *array)
{
    bool has_type = gh_dtype_is_float(array->dtype) || array->dtype == GH_BOOL;
    bool suits = !array->data || (has_type && lies_in_packs(array, 4 * gh_dtype_size(array->dtype)));
    return suits ? variant : GH_VARIANT_ANY;
}

gh_variant gh_mixed_variant(const gh_array *arrays, int32_t count)
{
    gh_variant typed = GH_VARIANT_BF16, vec4 = GH_VARIANT_VEC4;
    for (int32_t i = 0; i < count; i++) {
        typed = gh_variant_with(typed, &arrays[i]);
        vec4 = gh_vec4_with(vec4, &arrays[i]);
    }
    return typed == GH_VARIANT_ANY ? vec4 : typed;
}

int64_t gh_packs_in(gh_variant variant, int64_t length)
{
    bool has_halves = variant == GH_VARIANT_BF16 || variant == GH_VARIANT_F16;
    return gh_divide_up(length, has_halves ? 8 : variant < GH_VARIANT_ANY ? 4 : 1);
}

gh_grid gh_grid_for_items(int64_t items, int64_t per_thread)
{
    return (gh_grid){gh_divide_up(items, GH_CUDA_BLOCK * per_thread), GH_CUDA_BLOCK, 1};
}

gh_grid gh_grid_for_teams(int64_t rows, int64_t packs)
{
    /* Short rows get fewer packs for each thread, so that neighbours still read whole sectors. */
    int64_t per_thread = packs <= 2 * (int64_t)WARP_THREADS ? 2 : GH_CUDA_ROW_BATCH;
    uint32_t team = 1, threads = WARP_THREADS;
    while (team < GH_CUDA_BLOCK && team * per_thread < packs)
        team *= 2;
    while (threads < GH_CUDA_BLOCK && threads < team * rows)
        threads *= 2;
    uint32_t teams = threads > team ? threads / team : 1;
    return (gh_grid){gh_divide_up(rows, teams), team, teams};
}

gh_grid gh_grid_for_lone_team(int64_t items)
{
    uint32_t threads = WARP_THREADS;
    while (threads < GH_CUDA_LONE_BLOCK && (int64_t)threads * GH_CUDA_ROW_BATCH < items)
        threads *= 2;
    return (gh_grid){1, threads, 1};
}

gh_grid gh_grid_for_columns(int64_t rows, int64_t columns, uint32_t wanted, int64_t thread_rows)
{
    uint32_t width = 1;
    while (width < GH_CUDA_BLOCK && width < columns &&
           (width < wanted || GH_CUDA_BLOCK / width * thread_rows > rows))
        width *= 2;
    return (gh_grid){gh_divide_up(columns, width), width, GH_CUDA_BLOCK / width};
}

gh_status gh_scratch_array(const gh_queue *queue, gh_dtype dtype, int32_t rank, const int64_t *shape,
                           gh_array *out)
{
    GH_TRY(gh_shape_check(rank, shape));
    *out = gh_array_row_major(dtype, rank, shape);
    out->data = queue->scratch->take(queue->scratch, gh_array_numel(out) * gh_dtype_size(dtype));
    return out->data ? GH_OK : queue->gpu->death[0] ? GH_ERR_DEVICE : GH_ERR_DEVICE_MEMORY;
}
