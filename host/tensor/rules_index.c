/* Rules for the kernels that pick slices by index. */
#include "tensor/plan.h"

#include <inttypes.h>

/* Leaves the indexed axis first and at least one axis after it. */
static void arrange_slices(gh_array *const *arrays, int32_t count, int32_t axis)
{
    for (int32_t i = 0; i < count; i++)
        gh_array_move_axis(arrays[i], axis, 0);
    if (gh_arrays_coalesce(arrays, count, 1, arrays[0]->rank) == 0)
        for (int32_t i = 0; i < count; i++)
            gh_array_insert_unit_axis(arrays[i], 1);
}

static gh_status check_index(const gh_launch *launch, const gh_array *indexed)
{
    GH_TRY(gh_require_rank(indexed, "the input", 1, GH_MAX_RANK));
    GH_TRY(gh_require_axis(indexed, launch->attrs.along.axis));
    GH_TRY(gh_require_indices(&launch->inputs[1], "the index"));
    return gh_require_rank(&launch->inputs[1], "the index", 0, 1);
}

gh_status gh_rule_index_select(gh_plan *plan)
{
    gh_launch *launch = &plan->launch;
    gh_array *x = &launch->inputs[0], *index = &launch->inputs[1], *result = &launch->outputs[0];
    GH_TRY(check_index(launch, x));
    gh_array selected = *x;
    selected.shape[launch->attrs.along.axis] = gh_array_numel(index);
    GH_TRY(gh_plan_output(plan, 0, x->dtype, selected.rank, selected.shape));

    launch->on_integers = !gh_dtype_is_float(x->dtype);
    plan->cost.bytes = gh_array_bytes(index) + 2 * gh_array_bytes(result);
    arrange_slices((gh_array *[]){result, x}, 2, launch->attrs.along.axis);
    return GH_OK;
}

/* Without a base the caller supplies the output, and the slices are added to zeros. */
gh_status gh_rule_index_add(gh_plan *plan)
{
    gh_launch *launch = &plan->launch;
    gh_array *base = &launch->inputs[0], *source = &launch->inputs[2], *result = &launch->outputs[0];
    const gh_array like = base->data ? *base : *result;
    GH_TRY(check_index(launch, &like));
    GH_TRY(gh_require_same_dtype(source, "the source", &like));
    gh_array expected = like;
    expected.shape[launch->attrs.along.axis] = gh_array_numel(&launch->inputs[1]);
    if (!gh_array_same_shape(source, &expected))
        return gh_fail(GH_ERR_ARGUMENT,
                       "%" PRId64 " indices on axis %d of %s need a source of shape %s, got %s",
                       expected.shape[launch->attrs.along.axis], launch->attrs.along.axis,
                       gh_shape_text(&like).text, gh_shape_text(&expected).text, gh_shape_text(source).text);
    GH_TRY(gh_plan_output(plan, 0, like.dtype, like.rank, like.shape));

    plan->dtype = like.dtype;
    launch->on_integers = !gh_dtype_is_float(like.dtype);
    plan->cost.flops = launch->on_integers ? 0 : gh_array_numel(source);
    arrange_slices((gh_array *[]){result, source, base}, base->data ? 3 : 2, launch->attrs.along.axis);
    return GH_OK;
}
