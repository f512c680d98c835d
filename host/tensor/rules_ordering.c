/* Rules for the kernels of device/launch_ordering.h. */
#include "tensor/plan.h"

#include <inttypes.h>
#include <math.h>

/* As in PyTorch, a tensor without axes counts as one element along axis 0. */
static void give_an_axis(gh_array *array)
{
    if (array->data && array->rank == 0)
        gh_array_insert_unit_axis(array, 0);
}

static gh_status require_line(gh_array *x, int32_t axis)
{
    GH_TRY(gh_require_rank(x, "the input", 0, GH_MAX_RANK));
    give_an_axis(x);
    return gh_require_axis(x, axis);
}

/* Positions along a sorted axis have 32 bits inside the kernels. */
static gh_status require_sortable(int64_t length)
{
    if (length > INT32_MAX)
        return gh_fail(GH_ERR_ARGUMENT, "the axis must have fewer than 2^31 elements, got %" PRId64, length);
    return GH_OK;
}

/* Makes `axis` the last, and merges what it can of the others. */
static void arrange_rows(gh_array *const *arrays, int32_t count, int32_t axis)
{
    for (int32_t i = 0; i < count; i++) {
        give_an_axis(arrays[i]);
        gh_array_move_axis(arrays[i], axis, arrays[i]->rank - 1);
    }
    gh_arrays_coalesce(arrays, count, 0, arrays[0]->rank - 1);
}

gh_status gh_rule_sort(gh_plan *plan)
{
    gh_launch *launch = &plan->launch;
    const gh_sort_attrs *attrs = &launch->attrs.sort;
    gh_array *x = &launch->inputs[0], sorted = *x;
    GH_TRY(require_line(x, attrs->axis));
    int64_t length = x->shape[attrs->axis];
    GH_TRY(require_sortable(length));
    if (attrs->count < (sorted.rank == 0) || attrs->count > length)
        return gh_fail(GH_ERR_ARGUMENT, "cannot take %" PRId64 " elements from axis %d of shape %s",
                       attrs->count, attrs->axis, gh_shape_text(&sorted).text);
    sorted.shape[attrs->axis] = attrs->count;
    GH_TRY(gh_plan_output(plan, 0, x->dtype, sorted.rank, sorted.shape));
    GH_TRY(gh_plan_output(plan, 1, GH_I64, sorted.rank, sorted.shape));
    launch->on_integers = !gh_dtype_is_float(x->dtype);
    arrange_rows((gh_array *[]){x, &launch->outputs[0], &launch->outputs[1]}, 3, attrs->axis);
    return GH_OK;
}

gh_status gh_rule_cumsum(gh_plan *plan)
{
    gh_launch *launch = &plan->launch;
    gh_array *x = &launch->inputs[0];
    int32_t rank = x->rank;
    GH_TRY(require_line(x, launch->attrs.scan.axis));
    launch->on_integers = !gh_dtype_is_float(x->dtype);
    GH_TRY(gh_plan_output(plan, 0, launch->on_integers ? GH_I64 : x->dtype, rank, x->shape));
    plan->cost.flops = launch->on_integers ? 0 : gh_array_numel(x);
    arrange_rows((gh_array *[]){x, &launch->outputs[0]}, 2, launch->attrs.scan.axis);
    return GH_OK;
}

static gh_status require_index(gh_array *index)
{
    GH_TRY(gh_require_rank(index, "the index", 0, GH_MAX_RANK));
    give_an_axis(index);
    if (index->dtype != GH_I32 && index->dtype != GH_I64)
        return gh_fail(GH_ERR_ARGUMENT, "the index must be i32 or i64, got %s", gh_dtype_name(index->dtype));
    return GH_OK;
}

/* Cuts the array down to the index's sizes, on every axis but `free_axis`. */
static gh_status cut_to_index(gh_array *array, const char *role, const gh_array *index, int32_t free_axis)
{
    const gh_array whole = *array;
    if (index->rank != whole.rank)
        return gh_fail(GH_ERR_ARGUMENT, "the index must have as many axes as %s, got shapes %s and %s", role,
                       gh_shape_text(index).text, gh_shape_text(&whole).text);
    for (int32_t axis = 0; axis < whole.rank; axis++) {
        if (axis == free_axis)
            continue;
        if (index->shape[axis] > whole.shape[axis])
            return gh_fail(GH_ERR_ARGUMENT,
                           "the index, of shape %s, is longer on axis %d than %s, of shape %s",
                           gh_shape_text(index).text, axis, role, gh_shape_text(&whole).text);
        array->shape[axis] = index->shape[axis];
    }
    return GH_OK;
}

/* Merges what it can of the axes on either side of the indexed one. */
static void arrange_around(gh_array *const *arrays, int32_t count, int32_t *axis)
{
    gh_arrays_coalesce(arrays, count, *axis + 1, arrays[0]->rank);
    *axis = gh_arrays_coalesce(arrays, count, 0, *axis);
}

gh_status gh_rule_gather(gh_plan *plan)
{
    gh_launch *launch = &plan->launch;
    gh_array *x = &launch->inputs[0], *index = &launch->inputs[1], *result = &launch->outputs[0];
    int32_t rank = index->rank, *axis = &launch->attrs.scatter.axis;
    GH_TRY(require_line(x, *axis));
    GH_TRY(require_index(index));
    GH_TRY(cut_to_index(x, "the input", index, *axis));
    GH_TRY(gh_plan_output(plan, 0, x->dtype, rank, index->shape));
    give_an_axis(result);
    launch->on_integers = !gh_dtype_is_float(x->dtype);
    plan->cost.bytes = gh_array_bytes(index) + 2 * gh_array_bytes(result);
    arrange_around((gh_array *[]){result, index, x}, 3, axis);
    return GH_OK;
}

/* Gives index_copy's index, which names whole slices, the source's shape. */
static gh_status expand_over_slices(gh_array *index, const gh_array *source, const gh_array *target,
                                    int32_t axis)
{
    GH_TRY(gh_require_rank(index, "the index", 1, 1));
    gh_array expanded = {index->data, index->dtype, target->rank, {0}, {0}};
    for (int32_t i = 0; i < target->rank; i++)
        expanded.shape[i] = i == axis ? index->shape[0] : target->shape[i];
    expanded.stride[axis] = index->stride[0];
    if (!gh_array_same_shape(source, &expanded))
        return gh_fail(GH_ERR_ARGUMENT,
                       "%" PRId64 " indices on axis %d of %s need a source of shape %s, got %s",
                       index->shape[0], axis, gh_shape_text(target).text, gh_shape_text(&expanded).text,
                       gh_shape_text(source).text);
    *index = expanded;
    return GH_OK;
}

static gh_status settle_number(double *number, gh_dtype dtype)
{
    double limit = dtype == GH_I32 ? 0x1p31 : 0x1p63;
    if (dtype == GH_BOOL)
        *number = *number != 0;
    else if (!gh_dtype_is_float(dtype) &&
             !(*number == floor(*number) && *number >= -limit && *number < limit))
        return gh_fail(GH_ERR_ARGUMENT, "%.16g does not fit in %s", *number, gh_dtype_name(dtype));
    return GH_OK;
}

gh_status gh_rule_scatter(gh_plan *plan)
{
    gh_launch *launch = &plan->launch;
    gh_scatter_attrs *attrs = &launch->attrs.scatter;
    gh_array *index = &launch->inputs[0], *source = &launch->inputs[1], *target = &launch->outputs[0];
    GH_TRY(require_line(target, attrs->axis));
    GH_TRY(require_index(index));
    give_an_axis(source);
    if (source->data || launch->kernel != GH_KERNEL_scatter)
        GH_TRY(gh_require_same_dtype(source, "the source", target));
    else
        GH_TRY(settle_number(&attrs->number, target->dtype));
    if (launch->kernel == GH_KERNEL_index_copy)
        GH_TRY(expand_over_slices(index, source, target, attrs->axis));
    GH_TRY(cut_to_index(target, "the input", index, attrs->axis));
    if (source->data)
        GH_TRY(cut_to_index(source, "the source", index, -1));
    GH_TRY(require_sortable(index->shape[attrs->axis]));
    int64_t moved = gh_array_numel(index);
    if (moved > 0 && target->shape[attrs->axis] == 0)
        return gh_fail(GH_ERR_ARGUMENT, "every index is out of range, since axis %d is empty", attrs->axis);

    bool adds = launch->kernel == GH_KERNEL_scatter_add;
    plan->dtype = target->dtype;
    launch->on_integers = !gh_dtype_is_float(target->dtype);
    plan->cost.flops = adds && !launch->on_integers ? moved : 0;
    int64_t written = moved < gh_array_numel(target) ? moved : gh_array_numel(target);
    plan->cost.bytes = gh_array_bytes(index) + gh_array_bytes(source) +
                       (adds ? 2 : 1) * written * gh_dtype_size(target->dtype);
    arrange_around((gh_array *[]){index, target, source}, source->data ? 3 : 2, &attrs->axis);
    return GH_OK;
}

static gh_status check_start(const gh_array *start)
{
    return start->data ? gh_require_dense(start, "the generator's start", GH_I64, 2) : GH_OK;
}

gh_status gh_rule_multinomial(gh_plan *plan)
{
    gh_launch *launch = &plan->launch;
    gh_sample_attrs *attrs = &launch->attrs.sample;
    gh_array *weights = &launch->inputs[0], samples = *weights;
    GH_TRY(gh_require_float(weights, "the weights"));
    GH_TRY(gh_require_rank(weights, "the weights", 1, 2));
    GH_TRY(check_start(&launch->inputs[1]));
    int64_t length = weights->shape[weights->rank - 1];
    GH_TRY(require_sortable(length));
    if (attrs->count < 1 || length == 0 || (!attrs->replacement && attrs->count > length))
        return gh_fail(GH_ERR_ARGUMENT, "cannot draw %" PRId64 " sample%s from %" PRId64 " weights%s",
                       attrs->count, attrs->count == 1 ? "" : "s", length,
                       attrs->replacement || length == 0 ? "" : " without replacement");
    samples.shape[samples.rank - 1] = attrs->count;
    GH_TRY(gh_plan_output(plan, 0, GH_I64, samples.rank, samples.shape));
    attrs->replacement |= attrs->count == 1; /* For one sample the two are the same, and this is quicker. */
    plan->cost.flops = 2 * gh_array_numel(weights);
    if (weights->rank == 1) {
        gh_array_insert_unit_axis(weights, 0);
        gh_array_insert_unit_axis(&launch->outputs[0], 0);
    }
    return GH_OK;
}

gh_status gh_rule_dropout(gh_plan *plan)
{
    gh_launch *launch = &plan->launch;
    const gh_array *x = &launch->inputs[0];
    GH_TRY(gh_require_float(x, "the input"));
    GH_TRY(gh_require_dense(x, "the input", x->dtype, gh_array_numel(x)));
    GH_TRY(check_start(&launch->inputs[1]));
    GH_TRY(gh_plan_output(plan, 0, x->dtype, x->rank, x->shape));
    plan->cost.flops = gh_array_numel(x);
    gh_plan_flatten(plan, 1);
    return GH_OK;
}
