/* Rules for a * x + b * y, and for its gradients. */
#include "tensor/plan.h"

static gh_status require_like(const gh_array *array, const char *role, const gh_array *term)
{
    GH_TRY(gh_require_float_of_shape(array, role, term->rank, term->shape));
    return gh_require_same_dtype(array, role, term);
}

/* The term's shape with rows of one element. */
static gh_array one_for_each_row(const gh_array *term)
{
    gh_array rows = *term;
    rows.shape[rows.rank - 1] = 1;
    return rows;
}

/* Checks the inputs that are present against `term`, and gives the weights an element for each row. */
static gh_status arrange_inputs(gh_plan *plan, const gh_array *term)
{
    GH_TRY(gh_require_float(term, "a term"));
    GH_TRY(gh_require_rank(term, "a term", 1, GH_MAX_RANK));
    gh_array *inputs = plan->launch.inputs, rows = one_for_each_row(term);
    for (int i = GH_WEIGHTS; i < GH_TERMS; i++) {
        if (!inputs[i].data)
            continue;
        GH_TRY(gh_require_float(&inputs[i], "a weight"));
        if (!gh_array_expand(&inputs[i], rows.rank, rows.shape))
            return gh_fail(GH_ERR_ARGUMENT, "a weight of shape %s does not broadcast to %s",
                           gh_shape_text(&inputs[i]).text, gh_shape_text(&rows).text);
    }
    for (int i = GH_TERMS; i < GH_MAX_INPUTS; i++)
        if (inputs[i].data)
            GH_TRY(require_like(&inputs[i], "each term and gradient", term));
    plan->dtype = term->dtype;
    return GH_OK;
}

static void merge_leading_axes(gh_launch *launch, int32_t rank)
{
    gh_array *present[GH_MAX_INPUTS + GH_MAX_OUTPUTS];
    int32_t count = 0;
    for (int i = 0; i < GH_MAX_INPUTS + GH_MAX_OUTPUTS; i++) {
        gh_array *array = i < GH_MAX_INPUTS ? &launch->inputs[i] : &launch->outputs[i - GH_MAX_INPUTS];
        if (array->data)
            present[count++] = array;
    }
    gh_arrays_coalesce(present, count, 0, rank - 1);
}

gh_status gh_rule_weighted_sum(gh_plan *plan)
{
    const gh_array x = plan->launch.inputs[GH_TERMS];
    bool has_norm = plan->launch.kernel == GH_KERNEL_weighted_sum_rms_norm;
    GH_TRY(arrange_inputs(plan, &x));
    GH_TRY(require_like(&plan->launch.inputs[GH_TERMS + 1], "the second term", &x));
    for (int i = 0; i <= has_norm; i++)
        GH_TRY(gh_plan_output(plan, i, x.dtype, x.rank, x.shape));
    plan->cost.flops = (has_norm ? 6 : 3) * gh_array_numel(&x);
    merge_leading_axes(&plan->launch, x.rank);
    return GH_OK;
}

gh_status gh_rule_weighted_sum_backward(gh_plan *plan)
{
    const gh_array *inputs = plan->launch.inputs, *outputs = plan->launch.outputs;
    bool has_norm = plan->launch.kernel == GH_KERNEL_weighted_sum_rms_norm_backward;
    const gh_array grad = inputs[has_norm ? GH_NORM_GRAD : GH_SUM_GRAD];
    GH_TRY(arrange_inputs(plan, &grad));
    gh_array rows = one_for_each_row(&grad);
    int32_t flops = has_norm ? 10 : 0; /* Addends are not counted, as in a product. */
    for (int i = 0; i < 2; i++) {
        const gh_array *term_grad = &outputs[GH_TERM_GRADS + i], *weight_grad = &outputs[GH_WEIGHT_GRADS + i];
        if (has_norm || weight_grad->data)
            GH_TRY(require_like(&inputs[GH_TERMS + i], "each term", &grad));
        if (term_grad->data) {
            GH_TRY(require_like(term_grad, "a term's gradient", &grad));
            flops += 1;
        }
        if (weight_grad->data) {
            GH_TRY(gh_require_float_of_shape(weight_grad, "a weight's gradient", rows.rank, rows.shape));
            flops += 2;
        }
    }
    plan->cost.flops = flops * gh_array_numel(&grad);
    merge_leading_axes(&plan->launch, grad.rank);
    return GH_OK;
}
