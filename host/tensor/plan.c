#include "tensor/plan.h"

#include "device/images.h"

#include <inttypes.h>
#include <string.h>

#define FORMULA_ENTRY(name, inputs, kind, flops, ...)                                                        \
    {#name, gh_rule_formula, "formula", inputs, GH_FORMULA_##kind, flops},
#define KERNEL_ENTRY(kernel, its_rule, member)                                                               \
    {.name = #kernel, .rule = gh_rule_##its_rule, .attrs_member = #member},
const gh_kernel_info gh_kernel_table[GH_KERNEL_COUNT] = {GH_FORMULAS(FORMULA_ENTRY) GH_KERNELS(KERNEL_ENTRY)};

gh_status gh_plan_output(gh_plan *plan, int32_t index, gh_dtype dtype, int32_t rank, const int64_t *shape)
{
    gh_tensor **output = &plan->outputs[index];
    if (!*output) {
        GH_TRY(gh_tensor_create(plan->device, dtype, rank, shape, output));
        plan->launch.outputs[index] = (*output)->array;
        return GH_OK;
    }
    GH_TRY(gh_shape_check(rank, shape));
    gh_array wanted = gh_array_row_major(dtype, rank, shape);
    const gh_array *given = &(*output)->array;
    if (given->dtype != dtype || !gh_array_same_shape(given, &wanted))
        return gh_fail(GH_ERR_ARGUMENT, "the result is %s %s and cannot be written into %s %s",
                       gh_dtype_name(dtype), gh_shape_text(&wanted).text, gh_dtype_name(given->dtype),
                       gh_shape_text(given).text);
    return GH_OK;
}

gh_status gh_plan_channels_last_output(gh_plan *plan, int32_t index, gh_dtype dtype, const int64_t *shape)
{
    bool is_given = plan->outputs[index];
    GH_TRY(gh_plan_output(plan, index, dtype, GH_IMAGE_RANK, shape));
    if (!is_given) {
        gh_array *made = &plan->outputs[index]->array;
        memcpy(made->stride, gh_array_channels_last(dtype, shape).stride, sizeof made->stride);
        plan->launch.outputs[index] = *made;
    }
    return GH_OK;
}

void gh_plan_flatten(gh_plan *plan, int32_t input_count)
{
    gh_launch *launch = &plan->launch;
    gh_array *arrays[GH_MAX_INPUTS + GH_MAX_OUTPUTS] = {&launch->outputs[0]};
    int32_t count = 1;
    for (int32_t i = 1; i < GH_MAX_OUTPUTS; i++)
        if (launch->outputs[i].data)
            arrays[count++] = &launch->outputs[i];
    for (int32_t i = 0; i < input_count; i++) {
        if (launch->inputs[i].data) {
            gh_array_expand(&launch->inputs[i], arrays[0]->rank, arrays[0]->shape);
            arrays[count++] = &launch->inputs[i];
        }
    }
    gh_arrays_flatten(arrays, count);
}

static gh_status require_present(const gh_array *array, const char *role)
{
    return array->data ? GH_OK : gh_fail(GH_ERR_ARGUMENT, "%s must be a tensor", role);
}

gh_status gh_require_rank(const gh_array *array, const char *role, int32_t least, int32_t most)
{
    GH_TRY(require_present(array, role));
    if (array->rank >= least && array->rank <= most)
        return GH_OK;
    int32_t limit = array->rank < least ? least : most;
    const char *bound = least == most ? "" : array->rank < least ? "at least " : "at most ";
    return gh_fail(GH_ERR_ARGUMENT, "%s must have %s%d ax%cs, got shape %s", role, bound, limit,
                   limit == 1 ? 'i' : 'e', gh_shape_text(array).text);
}

gh_status gh_require_float(const gh_array *array, const char *role)
{
    GH_TRY(require_present(array, role));
    if (!gh_dtype_is_float(array->dtype))
        return gh_fail(GH_ERR_ARGUMENT, "%s must be f32, bf16 or f16, got %s", role,
                       gh_dtype_name(array->dtype));
    return GH_OK;
}

gh_status gh_require_indices(const gh_array *array, const char *role)
{
    GH_TRY(require_present(array, role));
    if (array->dtype != GH_I32 && array->dtype != GH_I64)
        return gh_fail(GH_ERR_ARGUMENT, "%s must be i32 or i64, got %s", role, gh_dtype_name(array->dtype));
    return gh_array_is_contiguous(array) ? GH_OK : gh_fail(GH_ERR_ARGUMENT, "%s must be contiguous", role);
}

gh_status gh_require_same_dtype(const gh_array *array, const char *role, const gh_array *other)
{
    GH_TRY(require_present(array, role));
    if (array->dtype != other->dtype)
        return gh_fail(GH_ERR_ARGUMENT, "%s is %s but the input is %s; convert one with :to()", role,
                       gh_dtype_name(array->dtype), gh_dtype_name(other->dtype));
    return GH_OK;
}

gh_status gh_require_float_of_shape(const gh_array *array, const char *role, int32_t rank,
                                    const int64_t *shape)
{
    GH_TRY(gh_require_float(array, role));
    gh_array wanted = gh_array_row_major(array->dtype, rank, shape);
    if (!gh_array_same_shape(array, &wanted))
        return gh_fail(GH_ERR_ARGUMENT, "%s must have shape %s, got %s", role, gh_shape_text(&wanted).text,
                       gh_shape_text(array).text);
    return GH_OK;
}

gh_status gh_require_dense(const gh_array *array, const char *role, gh_dtype dtype, int64_t numel)
{
    GH_TRY(require_present(array, role));
    if (array->dtype != dtype || gh_array_numel(array) != numel || !gh_array_is_contiguous(array))
        return gh_fail(GH_ERR_ARGUMENT, "%s must be %" PRId64 " contiguous %s values, got %s %s", role, numel,
                       gh_dtype_name(dtype), gh_dtype_name(array->dtype), gh_shape_text(array).text);
    return GH_OK;
}

gh_status gh_require_axis(const gh_array *array, int32_t axis)
{
    if (axis < 0 || axis >= array->rank)
        return gh_fail(GH_ERR_ARGUMENT, "axis %d is out of range for shape %s", axis,
                       gh_shape_text(array).text);
    return GH_OK;
}
