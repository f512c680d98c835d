/* Rules for the kernels that work row by row: softmax, norms, rotary and cross-entropy. */
#include "tensor/plan.h"

static gh_status require_rows(const gh_array *x, const char *role)
{
    GH_TRY(gh_require_float(x, role));
    return gh_require_rank(x, role, 1, GH_MAX_RANK);
}

static gh_status output_like(gh_plan *plan, const gh_array *x, int32_t flops_per_element)
{
    plan->cost.flops = flops_per_element * gh_array_numel(x);
    return gh_plan_output(plan, 0, x->dtype, x->rank, x->shape);
}

gh_status gh_rule_softmax(gh_plan *plan)
{
    gh_launch *launch = &plan->launch;
    gh_array *x = &launch->inputs[0];
    bool is_backward = launch->kernel == GH_KERNEL_softmax_backward;
    GH_TRY(require_rows(x, "the input"));
    GH_TRY(gh_require_axis(x, launch->attrs.along.axis));
    if (is_backward)
        GH_TRY(gh_require_float_of_shape(&launch->inputs[1], "the result", x->rank, x->shape));
    GH_TRY(output_like(plan, x, is_backward ? 4 : 5));
    gh_array *arrays[] = {x, &launch->outputs[0], &launch->inputs[1]};
    for (int i = 0; i < 2 + is_backward; i++)
        gh_array_move_axis(arrays[i], launch->attrs.along.axis, arrays[i]->rank - 1);
    return GH_OK;
}

static gh_status check_gain(const gh_array *gain, const char *role, const gh_array *x)
{
    return gain->data ? gh_require_float_of_shape(gain, role, 1, &x->shape[x->rank - 1]) : GH_OK;
}

gh_status gh_rule_norm(gh_plan *plan)
{
    const gh_array *x = &plan->launch.inputs[0], *weight = x + 1, *bias = x + 2;
    GH_TRY(require_rows(x, "the input"));
    GH_TRY(check_gain(weight, "the weight", x));
    GH_TRY(check_gain(bias, "the bias", x));
    int32_t flops = plan->launch.kernel == GH_KERNEL_layer_norm ? 5 : 3;
    gh_array result = *x;
    if (plan->launch.attrs.norm.has_dtype)
        result.dtype = plan->launch.attrs.norm.dtype;
    return output_like(plan, &result, flops + (weight->data != NULL) + (bias->data != NULL));
}

gh_status gh_rule_norm_backward(gh_plan *plan)
{
    const gh_array *grad = &plan->launch.inputs[0], *x = grad + 1, *weight = grad + 2, *addend = grad + 3;
    GH_TRY(require_rows(x, "the input"));
    GH_TRY(gh_require_float_of_shape(grad, "the gradient", x->rank, x->shape));
    GH_TRY(check_gain(weight, "the weight", x));
    if (addend->data)
        GH_TRY(gh_require_float_of_shape(addend, "the addend", x->rank, x->shape));
    int32_t flops = plan->launch.kernel == GH_KERNEL_layer_norm_backward ? 11 : 7;
    return output_like(plan, x, flops + (weight->data != NULL));
}

gh_status gh_rule_rotary(gh_plan *plan)
{
    gh_array *x = &plan->launch.inputs[0];
    GH_TRY(require_rows(x, "the input"));
    if (x->shape[x->rank - 1] % 2 != 0)
        return gh_fail(GH_ERR_ARGUMENT, "the last axis must have an even size, got shape %s",
                       gh_shape_text(x).text);
    gh_array half = *x;
    half.shape[half.rank - 1] /= 2;
    for (int i = 1; i <= 2; i++) {
        const char *role = i == 1 ? "cos" : "sin";
        GH_TRY(gh_require_float(&x[i], role));
        if (!gh_array_expand(&x[i], half.rank, half.shape))
            return gh_fail(GH_ERR_ARGUMENT, "%s of shape %s does not broadcast to %s, half of the input",
                           role, gh_shape_text(&x[i]).text, gh_shape_text(&half).text);
    }
    if (plan->launch.kernel != GH_KERNEL_rotary_rms_norm_backward)
        return output_like(plan, x, plan->launch.kernel == GH_KERNEL_rotary ? 3 : 6);
    GH_TRY(gh_require_float_of_shape(&x[3], "the gradient", x->rank, x->shape));
    return output_like(plan, x, 13);
}

static gh_status check_cross_entropy(gh_plan *plan, const gh_array *logits, gh_array *rows)
{
    const gh_array *targets = logits + 1;
    GH_TRY(require_rows(logits, "the logits"));
    GH_TRY(gh_require_indices(targets, "the targets"));
    *rows = *logits;
    rows->rank--;
    if (!gh_array_same_shape(targets, rows))
        return gh_fail(GH_ERR_ARGUMENT, "logits of shape %s need targets of shape %s, got %s",
                       gh_shape_text(logits).text, gh_shape_text(rows).text, gh_shape_text(targets).text);
    if (!(plan->launch.attrs.loss.softcap >= 0))
        return gh_fail(GH_ERR_ARGUMENT, "softcap must be positive, got %g", plan->launch.attrs.loss.softcap);
    plan->dtype = logits->dtype;
    return GH_OK;
}

gh_status gh_rule_cross_entropy(gh_plan *plan)
{
    const gh_loss_attrs *attrs = &plan->launch.attrs.loss;
    gh_array rows;
    GH_TRY(check_cross_entropy(plan, &plan->launch.inputs[0], &rows));
    plan->cost.flops = (attrs->softcap > 0 ? 7 : 4) * gh_array_numel(&plan->launch.inputs[0]);
    GH_TRY(gh_plan_output(plan, 0, GH_F32, attrs->reduction == GH_REDUCE_NONE ? rows.rank : 0, rows.shape));
    GH_TRY(gh_plan_output(plan, 1, GH_F32, rows.rank, rows.shape));
    return gh_plan_output(plan, 2, GH_F32, 0, rows.shape);
}

gh_status gh_rule_cross_entropy_backward(gh_plan *plan)
{
    const gh_array *inputs = plan->launch.inputs;
    const gh_loss_attrs *attrs = &plan->launch.attrs.loss;
    gh_array rows;
    GH_TRY(check_cross_entropy(plan, &inputs[1], &rows));
    int64_t row_count = gh_array_numel(&rows);
    GH_TRY(gh_require_dense(&inputs[0], "the gradient", GH_F32,
                            attrs->reduction == GH_REDUCE_NONE ? row_count : 1));
    GH_TRY(gh_require_dense(&inputs[3], "the logsumexp", GH_F32, row_count));
    GH_TRY(gh_require_dense(&inputs[4], "the divisor", GH_F32, 1));
    return output_like(plan, &inputs[1], attrs->softcap > 0 ? 9 : 3);
}
