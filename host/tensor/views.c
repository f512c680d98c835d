/* Other ways to look at the same storage. */
#include "device/layout.h"
#include "tensor/tensor.h"

#include <inttypes.h>

gh_status gh_tensor_alias(const gh_tensor *tensor, gh_tensor **out)
{
    return gh_tensor_derive(tensor, &tensor->array, out);
}

/* Fills in a size of -1, and gives a row-major array of the resulting shape. */
static gh_status resolve_shape(const gh_tensor *tensor, int32_t rank, const int64_t *shape,
                               gh_array *resolved)
{
    int64_t sizes[GH_MAX_RANK];
    int32_t inferred = -1;
    for (int32_t axis = 0; axis < rank && axis < GH_MAX_RANK; axis++) {
        sizes[axis] = shape[axis];
        if (shape[axis] == -1 && inferred < 0)
            sizes[inferred = axis] = 1;
        else if (shape[axis] < 0)
            return gh_fail(GH_ERR_ARGUMENT, "shape %s may have one size of -1 and no other negative one",
                           gh_sizes_text(rank, shape).text);
    }
    GH_TRY(gh_shape_check(rank, sizes));
    *resolved = gh_array_row_major(tensor->array.dtype, rank, sizes);
    int64_t known = gh_array_numel(resolved);
    if (inferred >= 0 ? known == 0 || tensor->numel % known != 0 : known != tensor->numel)
        return gh_fail(GH_ERR_ARGUMENT, "shape %s does not fit the %" PRId64 " elements of %s",
                       gh_sizes_text(rank, shape).text, tensor->numel, gh_shape_text(&tensor->array).text);
    if (inferred >= 0) {
        sizes[inferred] = tensor->numel / known;
        *resolved = gh_array_row_major(tensor->array.dtype, rank, sizes);
    }
    return GH_OK;
}

/* Coalesced, the source is a list of evenly strided runs. A view exists if its axes subdivide them. */
static bool fit_strides(gh_array source, gh_array *view)
{
    gh_arrays_coalesce((gh_array *[]){&source}, 1, 0, source.rank);
    int32_t run = source.rank - 1;
    int64_t covered = 1;
    for (int32_t axis = view->rank - 1; axis >= 0; axis--) {
        if (view->shape[axis] == 1)
            continue;
        view->stride[axis] = covered * source.stride[run];
        covered *= view->shape[axis];
        if (source.shape[run] % covered != 0)
            return false;
        if (covered == source.shape[run]) {
            run--;
            covered = 1;
        }
    }
    return true;
}

gh_status gh_tensor_view(const gh_tensor *tensor, int32_t rank, const int64_t *shape, gh_tensor **out)
{
    *out = NULL;
    gh_array view;
    GH_TRY(resolve_shape(tensor, rank, shape, &view));
    if (!gh_tensor_is_contiguous(tensor) && !fit_strides(tensor->array, &view))
        return gh_fail(
            GH_ERR_STATE, "a tensor of shape %s and strides %s has no view of shape %s; use reshape",
            gh_shape_text(&tensor->array).text, gh_sizes_text(tensor->array.rank, tensor->array.stride).text,
            gh_shape_text(&view).text);
    view.data = tensor->array.data;
    return gh_tensor_derive(tensor, &view, out);
}

gh_status gh_tensor_expand(const gh_tensor *tensor, int32_t rank, const int64_t *shape, gh_tensor **out)
{
    *out = NULL;
    GH_TRY(gh_shape_check(rank, shape));
    gh_array view = tensor->array;
    if (!gh_array_expand(&view, rank, shape))
        return gh_fail(GH_ERR_ARGUMENT, "shape %s does not broadcast to %s", gh_shape_text(&view).text,
                       gh_sizes_text(rank, shape).text);
    return gh_tensor_derive(tensor, &view, out);
}

gh_status gh_tensor_permute(const gh_tensor *tensor, int32_t rank, const int64_t *axes, gh_tensor **out)
{
    *out = NULL;
    gh_array view = tensor->array;
    uint32_t seen = 0;
    for (int32_t i = 0; i < rank && rank == view.rank && axes[i] >= 0 && axes[i] < rank; i++) {
        seen |= 1u << axes[i];
        view.shape[i] = tensor->array.shape[axes[i]];
        view.stride[i] = tensor->array.stride[axes[i]];
    }
    if (rank != view.rank || seen != (1u << view.rank) - 1)
        return gh_fail(GH_ERR_ARGUMENT, "axes %s do not name each axis of shape %s once",
                       gh_sizes_text(rank, axes).text, gh_shape_text(&tensor->array).text);
    return gh_tensor_derive(tensor, &view, out);
}

gh_status gh_tensor_transpose(const gh_tensor *tensor, int32_t first, int32_t second, gh_tensor **out)
{
    int64_t axes[GH_MAX_RANK];
    for (int32_t axis = 0; axis < tensor->array.rank; axis++)
        axes[axis] = axis == first ? second : axis == second ? first : axis;
    return gh_tensor_permute(tensor, tensor->array.rank, axes, out);
}

gh_status gh_tensor_slice(const gh_tensor *tensor, int32_t axis, int64_t start, int64_t stop, int64_t step,
                          gh_tensor **out)
{
    *out = NULL;
    gh_array view = tensor->array;
    if (axis < 0 || axis >= view.rank || start < 0 || start > stop || stop > view.shape[axis] || step < 1)
        return gh_fail(GH_ERR_ARGUMENT,
                       "shape %s has no slice %" PRId64 ":%" PRId64 ":%" PRId64 " on axis %d",
                       gh_shape_text(&view).text, start, stop, step, axis);
    view.shape[axis] = stop > start ? (stop - start - 1) / step + 1 : 0;
    if (gh_array_numel(&view) > 0)
        view.data = (char *)view.data + start * view.stride[axis] * gh_dtype_size(view.dtype);
    if (view.shape[axis] > 1)
        view.stride[axis] *= step;
    return gh_tensor_derive(tensor, &view, out);
}
