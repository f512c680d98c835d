/* Rules for matrix products and attention. */
#include "tensor/plan.h"

#include <inttypes.h>

/* When every matrix of the batch meets the same b, their rows make one taller matrix. */
static void fold_batch_into_rows(gh_launch *launch)
{
    gh_array a = launch->inputs[0], c = launch->inputs[2], result = launch->outputs[0];
    gh_array *b = &launch->inputs[1];
    int32_t batch_rank = b->rank - 2;
    for (int32_t axis = 0; axis < batch_rank; axis++)
        if (b->stride[axis] != 0 && b->shape[axis] != 1)
            return;
    if (batch_rank == 0 || launch->attrs.matmul.symmetric ||
        gh_arrays_coalesce((gh_array *[]){&a, &result, &c}, c.data ? 3 : 2, 0, batch_rank + 1) != 1)
        return;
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
    gh_array *a = &launch->inputs[0], *b = &launch->inputs[1], *c = &launch->inputs[2];
    GH_TRY(gh_require_float(a, "the input"));
    GH_TRY(gh_require_same_dtype(b, "the second operand", a));
    GH_TRY(gh_require_rank(a, "the input", 2, GH_MAX_RANK));
    GH_TRY(gh_require_rank(b, "the second operand", 2, GH_MAX_RANK));

    int64_t rows = a->shape[a->rank - 2], inner = a->shape[a->rank - 1], columns = b->shape[b->rank - 1];
    gh_array result = *a, b_batch = *b;
    result.rank -= 2;
    b_batch.rank -= 2;
    if (inner != b->shape[b->rank - 2] || !gh_array_broadcast_shape(&result, &b_batch))
        return gh_fail(GH_ERR_ARGUMENT, "shapes %s and %s cannot be multiplied", gh_shape_text(a).text,
                       gh_shape_text(b).text);
    result.shape[result.rank++] = rows;
    result.shape[result.rank++] = columns;
    if (c->data) {
        GH_TRY(gh_require_same_dtype(c, "the bias", a));
        if (!gh_array_expand(c, result.rank, result.shape))
            return gh_fail(GH_ERR_ARGUMENT, "a bias of shape %s does not broadcast to %s",
                           gh_shape_text(c).text, gh_shape_text(&result).text);
    }
    if (launch->attrs.matmul.symmetric && rows != columns)
        return gh_fail(GH_ERR_ARGUMENT, "a result of shape %s cannot be symmetric",
                       gh_shape_text(&result).text);
    GH_TRY(gh_plan_output(plan, 0, a->dtype, result.rank, result.shape));
    GH_TRY(gh_require_dense(&launch->outputs[0], "the result", a->dtype, plan->outputs[0]->numel));

    int64_t sums = gh_array_count(&result, 0, result.rank - 2) *
                   (launch->attrs.matmul.symmetric ? rows * (rows + 1) / 2 : rows * columns);
    plan->is_product = true;
    plan->cost.flops = 2 * sums * inner;
    expand_batch(a, &result);
    expand_batch(b, &result);
    fold_batch_into_rows(launch);
    return GH_OK;
}

enum { BATCH, HEAD, POSITION, CHANNEL };

/* Checks q, k and v, and counts the forward FLOPs: two products over the pairs that the mask leaves. */
static gh_status check_attention(gh_plan *plan, const gh_array *q)
{
    const gh_array *k = q + 1, *v = q + 2;
    const gh_attention_attrs *attrs = &plan->launch.attrs.attention;
    GH_TRY(gh_require_float(q, "q"));
    GH_TRY(gh_require_same_dtype(k, "k", q));
    GH_TRY(gh_require_same_dtype(v, "v", q));
    if (q->rank != 4 || k->rank != 4 || v->rank != 4 || k->shape[BATCH] != q->shape[BATCH] ||
        v->shape[BATCH] != q->shape[BATCH] || v->shape[HEAD] != k->shape[HEAD] ||
        v->shape[POSITION] != k->shape[POSITION] || k->shape[CHANNEL] != q->shape[CHANNEL])
        return gh_fail(GH_ERR_ARGUMENT,
                       "q %s, k %s and v %s do not match as [batch, heads, positions, channels]",
                       gh_shape_text(q).text, gh_shape_text(k).text, gh_shape_text(v).text);
    if (k->shape[HEAD] == 0 || q->shape[HEAD] % k->shape[HEAD] != 0)
        return gh_fail(GH_ERR_ARGUMENT, "%" PRId64 " query heads cannot share %" PRId64 " key heads evenly",
                       q->shape[HEAD], k->shape[HEAD]);
    if (q->shape[CHANNEL] == 0 || v->shape[CHANNEL] == 0)
        return gh_fail(GH_ERR_ARGUMENT, "q %s and v %s need at least one channel", gh_shape_text(q).text,
                       gh_shape_text(v).text);
    int64_t queries = q->shape[POSITION], keys = k->shape[POSITION];
    if (queries > 0 && (keys == 0 || (attrs->causal && queries > keys)))
        return gh_fail(GH_ERR_ARGUMENT,
                       "with %" PRId64 " queries and %" PRId64 " keys, some query sees no key", queries,
                       keys);
    if (attrs->has_window && (!attrs->causal || attrs->window < 0))
        return gh_fail(GH_ERR_ARGUMENT, "a window must be causal and not negative, got %" PRId64,
                       attrs->window);

    int64_t pairs = 0;
    for (int64_t query = 0, first, last; query < queries && q->shape[BATCH] * q->shape[HEAD] > 0; query++) {
        gh_attention_span(attrs, query, queries, keys, &first, &last);
        pairs += last - first + 1;
    }
    plan->is_product = true;
    plan->cost.flops = 2 * q->shape[BATCH] * q->shape[HEAD] * pairs * (q->shape[CHANNEL] + v->shape[CHANNEL]);
    return GH_OK;
}

/* Models keep positions outside heads and pass transposed views; such an input gets such an output, so
 * that transposing back needs no copy. */
static gh_status output_like(gh_plan *plan, int32_t index, const gh_array *like, int64_t channels)
{
    gh_array layout = *like;
    layout.shape[CHANNEL] = channels;
    if (plan->outputs[index] || like->stride[HEAD] >= like->stride[POSITION])
        return gh_plan_output(plan, index, layout.dtype, 4, layout.shape);
    gh_array_move_axis(&layout, HEAD, POSITION);
    GH_TRY(gh_plan_output(plan, index, layout.dtype, 4, layout.shape));
    gh_array_move_axis(&plan->outputs[index]->array, POSITION, HEAD);
    plan->launch.outputs[index] = plan->outputs[index]->array;
    return GH_OK;
}

gh_status gh_rule_attention(gh_plan *plan)
{
    const gh_array *q = &plan->launch.inputs[0], *v = q + 2;
    GH_TRY(check_attention(plan, q));
    GH_TRY(output_like(plan, 0, q, v->shape[CHANNEL]));
    return gh_plan_output(plan, 1, GH_F32, 3, q->shape);
}

gh_status gh_rule_attention_backward(gh_plan *plan)
{
    const gh_array *inputs = plan->launch.inputs, *q = &inputs[1], *v = &inputs[3];
    GH_TRY(check_attention(plan, q));
    int64_t result_shape[] = {q->shape[BATCH], q->shape[HEAD], q->shape[POSITION], v->shape[CHANNEL]};
    GH_TRY(gh_require_float_of_shape(&inputs[0], "the gradient", 4, result_shape));
    GH_TRY(gh_require_float_of_shape(&inputs[4], "the result", 4, result_shape));
    GH_TRY(gh_require_dense(&inputs[5], "the logsumexp", GH_F32, gh_array_count(q, 0, 3)));
    plan->cost.flops *= 2; /* Four products; computing the scores again is not useful work. */
    for (int32_t i = 0; i < 3; i++)
        GH_TRY(output_like(plan, i, &q[i], q[i].shape[CHANNEL]));
    return GH_OK;
}
