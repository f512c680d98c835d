/* The rule for sum, mean, var, max, min, argmax and argmin. */
#include "tensor/plan.h"

static gh_dtype result_type(const gh_launch *launch)
{
    gh_dtype input = launch->inputs[0].dtype;
    if (launch->kernel == GH_KERNEL_argmax || launch->kernel == GH_KERNEL_argmin)
        return GH_I64;
    if (launch->attrs.reduce.has_dtype)
        return launch->attrs.reduce.dtype;
    if (gh_dtype_is_float(input))
        return input;
    return launch->kernel == GH_KERNEL_sum ? GH_I64 : launch->kernel == GH_KERNEL_mean ? GH_F32 : input;
}

gh_status gh_rule_reduce(gh_plan *plan)
{
    gh_launch *launch = &plan->launch;
    gh_array *x = &launch->inputs[0];
    GH_TRY(gh_require_rank(x, "the input", 0, GH_MAX_RANK));
    bool is_variance = launch->kernel == GH_KERNEL_var;
    if (is_variance)
        GH_TRY(gh_require_float(x, "the input"));
    const gh_array original = *x;

    int64_t shape[GH_MAX_RANK];
    int32_t rank = 0, kept = 0;
    for (int32_t axis = 0; axis < original.rank; axis++) {
        bool is_reduced = launch->attrs.reduce.axes >> axis & 1;
        if (!is_reduced)
            gh_array_move_axis(x, axis, kept++);
        if (!is_reduced || launch->attrs.reduce.keepdim)
            shape[rank++] = is_reduced ? 1 : original.shape[axis];
    }
    bool has_identity = launch->kernel == GH_KERNEL_sum || launch->kernel == GH_KERNEL_mean || is_variance;
    if (!has_identity && gh_array_count(x, kept, x->rank) == 0)
        return gh_fail(GH_ERR_ARGUMENT, "an axis of shape %s has no element to choose",
                       gh_shape_text(&original).text);

    gh_dtype dtype = result_type(launch);
    GH_TRY(gh_plan_output(plan, 0, dtype, rank, shape));
    GH_TRY(gh_require_dense(&launch->outputs[0], "the result", dtype, plan->outputs[0]->numel));
    launch->on_integers = !gh_dtype_is_float(x->dtype) && !gh_dtype_is_float(dtype);
    plan->cost.flops = launch->on_integers ? 0 : (is_variance ? 3 : 1) * gh_array_numel(x);

    gh_arrays_coalesce(&x, 1, kept, x->rank);
    launch->attrs.reduce.kept = gh_arrays_coalesce(&x, 1, 0, kept);
    return GH_OK;
}
