/* The rule for matrix products. */
#include "tensor/plan.h"

/* When every matrix of the batch meets the same b, their rows make one taller matrix. */
static void fold_batch_into_rows(gh_launch *launch)
{
    gh_array a = launch->inputs[0], c = launch->inputs[2], result = launch->outputs[0];
    gh_array *b = &launch->inputs[1];
    int32_t batch_rank = b->rank - 2;
    for (int32_t axis = 0; axis < batch_rank; axis++)
        if (b->stride[axis] != 0 && b->shape[axis] != 1)
            return;
    if (batch_rank == 0 || launch->attrs.matmul.symmetric)
        return;
    gh_array *arrays[] = {&a, &result, &c};
    int32_t count = c.data ? 3 : 2, row_axes = gh_arrays_coalesce(arrays, count, 0, batch_rank + 1);
    if (row_axes > 1)
        return;
    for (int32_t i = 0; i < count && row_axes == 0; i++)
        gh_array_insert_unit_axis(arrays[i], 0);
    launch->inputs[0] = a;
    launch->inputs[2] = c;
    launch->outputs[0] = result;
    *b = (gh_array){b->data,
                    b->dtype,
                    2,
                    {b->shape[batch_rank], b->shape[batch_rank + 1]},
                    {b->stride[batch_rank], b->stride[batch_rank + 1]}};
}

static void expand_batch(gh_array *matrices, const gh_array *result)
{
    gh_array shape = *result;
    shape.shape[shape.rank - 2] = matrices->shape[matrices->rank - 2];
    shape.shape[shape.rank - 1] = matrices->shape[matrices->rank - 1];
    gh_array_expand(matrices, shape.rank, shape.shape);
}

gh_status gh_rule_matmul(gh_plan *plan)
{
    gh_launch *launch = &plan->launch;
    gh_array *a = &launch->inputs[0], *b = &launch->inputs[1], *c = &launch->inputs[2], *bias = c + 1;
    GH_TRY(gh_require_float(a, "the input"));
    GH_TRY(gh_require_same_dtype(b, "the second operand", a));
    GH_TRY(gh_require_rank(a, "the input", 2, GH_MAX_RANK));
    GH_TRY(gh_require_rank(b, "the second operand", 2, GH_MAX_RANK));
    if (launch->attrs.matmul.transposes_b)
        gh_array_move_axis(b, b->rank - 1, b->rank - 2);

    int64_t rows = a->shape[a->rank - 2], inner = a->shape[a->rank - 1], columns = b->shape[b->rank - 1];
    gh_array result = *a, b_batch = *b;
    result.rank -= 2;
    b_batch.rank -= 2;
    if (inner != b->shape[b->rank - 2] || !gh_array_broadcast_shape(&result, &b_batch))
        return gh_fail(GH_ERR_ARGUMENT, "shapes %s and %s cannot be multiplied", gh_shape_text(a).text,
                       gh_shape_text(b).text);
    result.shape[result.rank++] = rows;
    result.shape[result.rank++] = columns;
    if (launch->attrs.matmul.is_wide)
        result.dtype = GH_F32;
    if (bias->data) {
        GH_TRY(gh_require_float(c, "the addend"));
        GH_TRY(gh_require_same_dtype(bias, "the bias", &result));
        GH_TRY(gh_require_float_of_shape(bias, "the bias", 1, &columns));
    }
    if (c->data) {
        GH_TRY(gh_require_same_dtype(c, "the bias", &result));
        if (!gh_array_expand(c, result.rank, result.shape))
            return gh_fail(GH_ERR_ARGUMENT, "a bias of shape %s does not broadcast to %s",
                           gh_shape_text(c).text, gh_shape_text(&result).text);
    }
    if (launch->attrs.matmul.symmetric && rows != columns)
        return gh_fail(GH_ERR_ARGUMENT, "a result of shape %s cannot be symmetric",
                       gh_shape_text(&result).text);
    GH_TRY(gh_plan_output(plan, 0, result.dtype, result.rank, result.shape));
    GH_TRY(gh_require_dense(&launch->outputs[0], "the result", result.dtype, plan->outputs[0]->numel));

    int64_t sums = gh_array_count(&result, 0, result.rank - 2) *
                   (launch->attrs.matmul.symmetric ? rows * (rows + 1) / 2 : rows * columns);
    plan->is_product = true;
    plan->cost.flops = 2 * sums * inner;
    expand_batch(a, &result);
    expand_batch(b, &result);
    fold_batch_into_rows(launch);
    return GH_OK;
}
