/* Rules for the formulas and for the kernels that generate values. */
#include "device/float16.h"
#include "device/images.h"
#include "tensor/plan.h"

#include <math.h>

/* 0 bool, 1 integer, 2 floating. */
static int category(gh_dtype dtype)
{
    return dtype == GH_BOOL ? 0 : gh_dtype_is_float(dtype) ? 2 : 1;
}

static gh_dtype promote(gh_dtype a, gh_dtype b)
{
    if ((a == GH_F16 && b == GH_BF16) || (a == GH_BF16 && b == GH_F16))
        return GH_F32;
    return a > b ? a : b;
}

static bool is_whole(double number)
{
    return number == floor(number) && fabs(number) <= 0x1p53;
}

/* Floats round a number and bool asks only whether it is 0, but an integer type must hold it exactly. */
static bool holds(gh_dtype dtype, double number)
{
    double limit = dtype == GH_I32 ? 0x1p31 : 0x1p63;
    return category(dtype) != 1 || (number == floor(number) && number >= -limit && number < limit);
}

static gh_status require_held(double number, gh_dtype dtype)
{
    if (!holds(dtype, number))
        return gh_fail(GH_ERR_ARGUMENT, "%.16g does not fit in %s", number, gh_dtype_name(dtype));
    return GH_OK;
}

/* PyTorch's rule: tensors with axes outrank those without, which outrank plain numbers, and a lower rank
 * has a say only if it is of a higher category. A number that i64 holds counts as an integer. */
static gh_dtype promoted_type(const gh_launch *launch, int32_t first, int32_t end)
{
    gh_dtype by_rank[3] = {-1, -1, -1};
    for (int32_t i = first; i < end; i++) {
        const gh_array *input = &launch->inputs[i];
        int rank = !input->data ? 2 : input->rank == 0;
        gh_dtype number_type = holds(GH_I64, launch->attrs.formula.scalars[i]) ? GH_I64 : GH_F32;
        by_rank[rank] = promote(by_rank[rank], input->data ? input->dtype : number_type);
    }
    gh_dtype result = -1;
    for (int rank = 0; rank < 3; rank++)
        if (by_rank[rank] >= 0 && (result < 0 || category(by_rank[rank]) > category(result)))
            result = by_rank[rank];
    return result;
}

/* The first plain number among a formula's inputs that the type cannot hold, or 0. */
static double first_not_held(const gh_launch *launch, const gh_kernel_info *formula, gh_dtype dtype)
{
    for (int32_t i = 0; i < formula->input_count; i++)
        if (!launch->inputs[i].data && !holds(dtype, launch->attrs.formula.scalars[i]))
            return launch->attrs.formula.scalars[i];
    return 0;
}

static gh_dtype choose_conversion(gh_plan *plan)
{
    gh_launch *launch = &plan->launch;
    const gh_array *source = &launch->inputs[0];
    plan->dtype = plan->outputs[0]                  ? launch->outputs[0].dtype
                  : launch->attrs.formula.has_dtype ? launch->attrs.formula.dtype
                                                    : source->dtype;
    launch->on_integers =
        !gh_dtype_is_float(plan->dtype) && !(source->data && gh_dtype_is_float(source->dtype));
    return plan->dtype;
}

static gh_status choose_types(gh_plan *plan, const gh_kernel_info *formula, gh_dtype *result)
{
    gh_launch *launch = &plan->launch;
    const gh_array *first = &launch->inputs[0], *target = &launch->outputs[0];
    bool selects = formula->kind == GH_FORMULA_SELECTION, compares = formula->kind == GH_FORMULA_COMPARISON;
    if (selects && (!first->data || first->dtype != GH_BOOL))
        return gh_fail(GH_ERR_ARGUMENT, "the condition must be a bool tensor, got %s",
                       first->data ? gh_dtype_name(first->dtype) : "a number");

    gh_dtype compute = promoted_type(launch, selects, formula->input_count);
    if (selects && launch->attrs.formula.has_dtype)
        compute = launch->attrs.formula.dtype;
    /* Integers are compared as i64, so there a number need not fit the tensor's own type. */
    else if (formula->kind == GH_FORMULA_FLOATING
                 ? !gh_dtype_is_float(compute)
                 : !compares && first_not_held(launch, formula, compute) != 0)
        compute = GH_F32;
    if (compute == GH_BOOL && (launch->kernel == GH_KERNEL_sub || launch->kernel == GH_KERNEL_neg))
        return gh_fail(GH_ERR_ARGUMENT, "bool cannot hold -1; use :logical_not(), :ne() or :to()");
    if (compute == GH_BOOL &&
        (launch->kernel == GH_KERNEL_remainder || launch->kernel == GH_KERNEL_floor_divide))
        return gh_fail(GH_ERR_ARGUMENT, "bools cannot be divided with a remainder; convert them with :to()");
    launch->on_integers = !gh_dtype_is_float(compute);
    *result = compares ? GH_BOOL : compute;
    plan->dtype = compute;

    /* Only a write in place converts its result, and never to a lower category. */
    if (!target->data || (target->data != first->data && !compares))
        return GH_OK;
    if (!compares)
        GH_TRY(require_held(first_not_held(launch, formula, target->dtype), target->dtype));
    if (category(*result) > category(target->dtype))
        return gh_fail(GH_ERR_ARGUMENT, "the result is %s and cannot be written into a tensor of %s",
                       gh_dtype_name(*result), gh_dtype_name(target->dtype));
    *result = target->dtype;
    return GH_OK;
}

static gh_status broadcast_inputs(const gh_plan *plan, int32_t input_count, gh_array *result)
{
    for (int32_t i = 1; i < input_count; i++) {
        const gh_array *input = &plan->launch.inputs[i];
        if (!input->data || gh_array_same_shape(result, input))
            continue;
        gh_array so_far = *result;
        if (!gh_array_broadcast_shape(result, input))
            return gh_fail(GH_ERR_ARGUMENT, "shapes %s and %s do not broadcast", gh_shape_text(&so_far).text,
                           gh_shape_text(input).text);
    }
    const gh_array *target = &plan->launch.outputs[0];
    if (target->data && !gh_array_expand(result, target->rank, target->shape))
        return gh_fail(GH_ERR_ARGUMENT, "shape %s does not broadcast to %s", gh_shape_text(result).text,
                       gh_shape_text(target).text);
    return GH_OK;
}

/* Makes the plain numbers what the kernel should see. One that stands for a truth value becomes 0 or 1. One
 * that is compared is rounded as the tensor's type would store it, so that full(0.1, bf16) equals 0.1. So is
 * one in a remainder, which would otherwise jump by a whole divisor. */
static gh_status settle_numbers(gh_plan *plan, const gh_kernel_info *formula)
{
    gh_launch *launch = &plan->launch;
    bool is_logical = launch->kernel == GH_KERNEL_logical_and || launch->kernel == GH_KERNEL_logical_or;
    for (int32_t i = 0; i < formula->input_count; i++) {
        double *number = &launch->attrs.formula.scalars[i];
        if (launch->inputs[i].data)
            continue;
        if (is_logical || plan->dtype == GH_BOOL)
            *number = *number != 0;
        else if (formula->kind != GH_FORMULA_COMPARISON &&
                 (launch->kernel != GH_KERNEL_remainder || launch->on_integers))
            GH_TRY(require_held(*number, plan->dtype));
        else if (!launch->on_integers)
            *number = gh_round_to_dtype((float)*number, plan->dtype);
    }
    return GH_OK;
}

/* Images stay channels-last if the first input that is not broadcast is. A plain copy is row-major, as is the
 * result of any other layout. */
static bool keeps_channels_last(const gh_launch *launch, const gh_kernel_info *formula,
                                const gh_array *result)
{
    if (formula->kind == GH_FORMULA_CONVERSION && !launch->attrs.formula.has_dtype)
        return false;
    for (int32_t i = 0; i < formula->input_count; i++) {
        const gh_array *input = &launch->inputs[i];
        if (input->data && gh_array_same_shape(input, result) && !gh_array_is_broadcast(input))
            return gh_array_is_channels_last(input);
    }
    return false;
}

gh_status gh_rule_formula(gh_plan *plan)
{
    const gh_kernel_info *formula = &gh_kernel_table[plan->launch.kernel];
    gh_array result = plan->launch.inputs[0]; /* An absent input has no axes. */
    if (formula->kind == GH_FORMULA_CONVERSION)
        result.dtype = choose_conversion(plan);
    else
        GH_TRY(choose_types(plan, formula, &result.dtype));
    GH_TRY(settle_numbers(plan, formula));
    GH_TRY(broadcast_inputs(plan, formula->input_count, &result));
    if (result.rank == GH_IMAGE_RANK && keeps_channels_last(&plan->launch, formula, &result))
        GH_TRY(gh_plan_channels_last_output(plan, 0, result.dtype, result.shape));
    else
        GH_TRY(gh_plan_output(plan, 0, result.dtype, result.rank, result.shape));
    plan->cost.flops = plan->launch.on_integers ? 0 : formula->flops_per_element * plan->outputs[0]->numel;
    gh_plan_flatten(plan, formula->input_count);
    return GH_OK;
}

gh_status gh_rule_generate(gh_plan *plan)
{
    gh_launch *launch = &plan->launch;
    const gh_array *result = &launch->outputs[0];
    double span = launch->attrs.generate.alpha, first = launch->attrs.generate.beta;
    GH_TRY(gh_require_dense(result, "the result", result->dtype, gh_array_numel(result)));
    plan->dtype = result->dtype;
    launch->on_integers = !gh_dtype_is_float(result->dtype);
    if (launch->inputs[0].data)
        GH_TRY(gh_require_dense(&launch->inputs[0], "the generator's start", GH_I64, 2));
    if (launch->kernel == GH_KERNEL_uniform || launch->kernel == GH_KERNEL_normal)
        return gh_require_float(result, "the result");

    bool is_random = launch->kernel == GH_KERNEL_randint;
    if ((is_random || launch->on_integers) && !(is_whole(first) && is_whole(span)))
        return gh_fail(GH_ERR_ARGUMENT, "%s values need whole numbers, got %g and %g",
                       is_random ? "random integer" : gh_dtype_name(result->dtype), first, span);
    if (is_random && span < 1)
        return gh_fail(GH_ERR_ARGUMENT, "there is no integer from %.0f to below %.0f", first, first + span);
    static const double last_exact[GH_DTYPE_COUNT] = {
        [GH_F16] = 0x1p11, [GH_BF16] = 0x1p8, [GH_F32] = 0x1p24};
    double lowest = -last_exact[result->dtype], highest = result->dtype == GH_BOOL ? 1 : -lowest;
    if (is_random && category(result->dtype) != 1 && (first < lowest || first + span - 1 > highest))
        return gh_fail(GH_ERR_ARGUMENT,
                       "%s cannot hold every integer from %.0f to %.0f; draw i64 and convert with :to()",
                       gh_dtype_name(result->dtype), first, first + span - 1);
    GH_TRY(require_held(first, result->dtype));
    int64_t steps = gh_array_numel(result) > 0 ? gh_array_numel(result) - 1 : 0;
    return require_held(first + (is_random ? span - 1 : span * (double)steps), result->dtype);
}
