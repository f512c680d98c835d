#include "device/layout.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const int64_t max_elements = INT64_C(1) << 56;

const char *gh_dtype_name(gh_dtype dtype)
{
    static const char *const names[GH_DTYPE_COUNT] = {"bool", "i32", "i64", "f16", "bf16", "f32"};
    return names[dtype];
}

int32_t gh_dtype_size(gh_dtype dtype)
{
    static const int32_t sizes[GH_DTYPE_COUNT] = {1, 4, 8, 2, 2, 4};
    return sizes[dtype];
}

gh_short_text gh_sizes_text(int32_t rank, const int64_t *sizes)
{
    gh_short_text result = {"["};
    size_t length = 1;
    for (int32_t axis = 0; axis < rank && axis < GH_MAX_RANK; axis++)
        length += (size_t)snprintf(result.text + length, sizeof result.text - length, "%s%" PRId64,
                                   axis ? ", " : "", sizes[axis]);
    result.text[length] = ']';
    return result;
}

gh_short_text gh_shape_text(const gh_array *array)
{
    return gh_sizes_text(array->rank, array->shape);
}

gh_status gh_shape_check(int32_t rank, const int64_t *shape)
{
    if (rank < 0 || rank > GH_MAX_RANK)
        return gh_fail(GH_ERR_ARGUMENT, "a tensor has at most %d axes, got %d", GH_MAX_RANK, rank);
    int64_t count = 1;
    for (int32_t axis = 0; axis < rank; axis++) {
        if (shape[axis] < 0)
            return gh_fail(GH_ERR_ARGUMENT, "shape %s has a negative size", gh_sizes_text(rank, shape).text);
        if (shape[axis] > max_elements / count)
            return gh_fail(GH_ERR_ARGUMENT, "shape %s has too many elements for any memory",
                           gh_sizes_text(rank, shape).text);
        count *= shape[axis] ? shape[axis] : 1;
    }
    return GH_OK;
}

gh_array gh_array_row_major(gh_dtype dtype, int32_t rank, const int64_t *shape)
{
    gh_array array = {.dtype = dtype, .rank = rank};
    int64_t stride = 1;
    for (int32_t axis = rank - 1; axis >= 0; axis--) {
        array.shape[axis] = shape[axis];
        array.stride[axis] = stride;
        stride *= shape[axis] ? shape[axis] : 1;
    }
    return array;
}

bool gh_array_same_shape(const gh_array *a, const gh_array *b)
{
    return a->rank == b->rank && !memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape);
}

bool gh_array_is_contiguous(const gh_array *array)
{
    int64_t expected = 1;
    for (int32_t axis = array->rank - 1; axis >= 0; axis--) {
        if (array->shape[axis] != 1 && array->stride[axis] != expected)
            return gh_array_numel(array) == 0;
        expected *= array->shape[axis];
    }
    return true;
}

bool gh_array_is_broadcast(const gh_array *array)
{
    for (int32_t axis = 0; axis < array->rank; axis++)
        if (array->stride[axis] == 0 && array->shape[axis] > 1)
            return gh_array_numel(array) > 0;
    return false;
}

int64_t gh_array_bytes(const gh_array *array)
{
    if (!array->data)
        return 0;
    int64_t size_bytes = gh_dtype_size(array->dtype);
    for (int32_t axis = 0; axis < array->rank; axis++)
        if (array->stride[axis] != 0 || array->shape[axis] == 0)
            size_bytes *= array->shape[axis];
    return size_bytes;
}

bool gh_array_broadcast_shape(gh_array *result, const gh_array *operand)
{
    while (result->rank < operand->rank)
        gh_array_insert_unit_axis(result, 0);
    int64_t *sizes = result->shape + (result->rank - operand->rank);
    for (int32_t axis = 0; axis < operand->rank; axis++) {
        if (sizes[axis] == 1)
            sizes[axis] = operand->shape[axis];
        else if (operand->shape[axis] != 1 && operand->shape[axis] != sizes[axis])
            return false;
    }
    return true;
}

bool gh_array_expand(gh_array *array, int32_t rank, const int64_t *shape)
{
    int32_t added = rank - array->rank;
    if (added < 0)
        return false;
    for (int32_t axis = added; axis < rank; axis++)
        if (array->shape[axis - added] != shape[axis] && array->shape[axis - added] != 1)
            return false;
    for (int32_t axis = rank - 1; axis >= 0; axis--) {
        bool is_kept = axis >= added && array->shape[axis - added] == shape[axis];
        array->stride[axis] = is_kept ? array->stride[axis - added] : 0;
        array->shape[axis] = shape[axis];
    }
    array->rank = rank;
    return true;
}

gh_array gh_array_at(const gh_array *array, int64_t position)
{
    gh_array part = *array;
    gh_array_move_axis(&part, 0, part.rank - 1);
    part.rank--;
    part.data = (char *)array->data + position * array->stride[0] * gh_dtype_size(array->dtype);
    return part;
}

void gh_array_move_axis(gh_array *array, int32_t from, int32_t to)
{
    int64_t size = array->shape[from], stride = array->stride[from];
    for (int32_t step = from < to ? 1 : -1; from != to; from += step) {
        array->shape[from] = array->shape[from + step];
        array->stride[from] = array->stride[from + step];
    }
    array->shape[to] = size;
    array->stride[to] = stride;
}

void gh_array_insert_unit_axis(gh_array *array, int32_t axis)
{
    array->shape[array->rank] = 1;
    array->stride[array->rank] = 1;
    gh_array_move_axis(array, array->rank++, axis);
}

static void remove_axis(gh_array *array, int32_t axis)
{
    gh_array_move_axis(array, axis, --array->rank);
}

int32_t gh_arrays_coalesce(gh_array *const *arrays, int32_t count, int32_t first, int32_t end)
{
    for (int32_t axis = end - 1; axis >= first; axis--) {
        bool is_unit = arrays[0]->shape[axis] == 1, merges = !is_unit && axis + 1 < end;
        for (int32_t i = 0; i < count && merges; i++)
            merges = arrays[i]->stride[axis] == arrays[i]->stride[axis + 1] * arrays[i]->shape[axis + 1];
        if (!is_unit && !merges)
            continue;
        for (int32_t i = 0; i < count; i++) {
            if (merges)
                arrays[i]->shape[axis + 1] *= arrays[i]->shape[axis];
            remove_axis(arrays[i], axis);
        }
        end--;
    }
    return end - first;
}
