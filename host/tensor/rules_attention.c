/* Rules for attention and its gradient. */
#include "tensor/device.h"
#include "tensor/plan.h"

#include <inttypes.h>

enum { BATCH, HEAD, POSITION, CHANNEL };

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
    return GH_OK;
}

/* Checks the inputs that may be absent, and expands them. */
static gh_status check_extras(gh_launch *launch, const gh_array *q)
{
    gh_array *mask = &launch->inputs[GH_ATTENTION_MASK], *lengths = &launch->inputs[GH_ATTENTION_LENGTHS];
    gh_array scores = *q;
    scores.shape[CHANNEL] = q[1].shape[POSITION];
    if (mask->data && mask->dtype != GH_BOOL && !gh_dtype_is_float(mask->dtype))
        return gh_fail(GH_ERR_ARGUMENT,
                       "the mask must be bool or floats to add, got %s; try mask:to(\"bool\")",
                       gh_dtype_name(mask->dtype));
    if (mask->data && !gh_array_expand(mask, 4, scores.shape))
        return gh_fail(GH_ERR_ARGUMENT,
                       "a mask of shape %s does not broadcast to %s, which is [batch, heads, queries, keys]",
                       gh_shape_text(mask).text, gh_shape_text(&scores).text);
    if (lengths->data && lengths->dtype != GH_I32 && lengths->dtype != GH_I64)
        return gh_fail(GH_ERR_ARGUMENT, "key_lengths must be i32 or i64, got %s",
                       gh_dtype_name(lengths->dtype));
    if (lengths->data && !gh_array_expand(lengths, 1, q->shape))
        return gh_fail(GH_ERR_ARGUMENT,
                       "key_lengths must have one length, or one for each of %" PRId64
                       " sequences; got shape %s",
                       q->shape[BATCH], gh_shape_text(lengths).text);
    if (launch->attrs.attention.dropout == 0)
        return GH_OK;
    return gh_require_dense(&launch->inputs[GH_ATTENTION_SEED], "the seed", GH_I64, 1);
}

/* How many keys a sequence has, or a negative number if the host cannot know. */
static int64_t known_length(const gh_plan *plan, int64_t sequence, int64_t keys)
{
    const gh_array *lengths = &plan->launch.inputs[GH_ATTENTION_LENGTHS];
    const gh_backend *backend = plan->device->backend;
    if (!lengths->data)
        return keys;
    int64_t length = (int64_t)(plan->launch.attrs.attention.mean_key_length + 0.5);
    if (backend->runs_on_host && !backend->is_dry && !plan->device->capturing) {
        int64_t at = sequence * lengths->stride[0];
        length = lengths->dtype == GH_I32 ? ((const int32_t *)lengths->data)[at]
                                          : ((const int64_t *)lengths->data)[at];
    } else if (length == 0) {
        return GH_UNKNOWN;
    }
    return length < keys ? length : keys;
}

/* Two products over the pairs that `causal`, the window and the lengths leave, and of k and v only the keys
 * that some query sees. */
static void count_cost(gh_plan *plan, const gh_array *q)
{
    const gh_launch *launch = &plan->launch;
    const gh_array *k = q + 1, *v = q + 2;
    int64_t queries = q->shape[POSITION], channels = k->shape[CHANNEL] + v->shape[CHANNEL];
    int64_t pairs = 0, keys_read = 0, alike = launch->inputs[GH_ATTENTION_LENGTHS].data ? 1 : q->shape[BATCH];
    plan->is_product = true;
    for (int64_t sequence = 0; sequence < q->shape[BATCH] && q->shape[HEAD] > 0; sequence += alike) {
        int64_t keys = known_length(plan, sequence, k->shape[POSITION]), first, last;
        plan->has_unknown_cost |= keys < 0;
        for (int64_t query = 0; query < queries; query++) {
            gh_attention_span(&launch->attrs.attention, query, queries, keys, &first, &last);
            pairs += last < first ? 0 : alike * (last - first + 1);
            keys_read += query == 0 ? alike * (keys - first) : 0;
        }
    }
    plan->cost.flops = 2 * q->shape[HEAD] * pairs * channels;

    int64_t all_keys = k->shape[BATCH] * k->shape[POSITION];
    double share = all_keys ? (double)keys_read / (double)all_keys : 0;
    plan->cost.bytes = (int64_t)(share * (double)(gh_array_bytes(k) + gh_array_bytes(v)) + 0.5);
    for (int32_t i = 0; i < GH_MAX_INPUTS; i++)
        if (&launch->inputs[i] != k && &launch->inputs[i] != v)
            plan->cost.bytes += gh_array_bytes(&launch->inputs[i]);
    for (int32_t i = 0; i < GH_MAX_OUTPUTS; i++)
        plan->cost.bytes += gh_array_bytes(&launch->outputs[i]);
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
    GH_TRY(check_extras(&plan->launch, q));
    GH_TRY(output_like(plan, 0, q, v->shape[CHANNEL]));
    GH_TRY(gh_plan_output(plan, 1, GH_F32, 3, q->shape));
    count_cost(plan, q);
    return GH_OK;
}

gh_status gh_rule_attention_backward(gh_plan *plan)
{
    const gh_array *inputs = plan->launch.inputs, *q = &inputs[1], *v = &inputs[3];
    GH_TRY(check_attention(plan, q));
    GH_TRY(check_extras(&plan->launch, q));
    int64_t result_shape[] = {q->shape[BATCH], q->shape[HEAD], q->shape[POSITION], v->shape[CHANNEL]};
    GH_TRY(gh_require_float_of_shape(&inputs[0], "the gradient", 4, result_shape));
    GH_TRY(gh_require_float_of_shape(&inputs[4], "the result", 4, result_shape));
    GH_TRY(gh_require_dense(&inputs[5], "the logsumexp", GH_F32, gh_array_count(q, 0, 3)));
    for (int32_t i = 0; i < 3; i++)
        GH_TRY(output_like(plan, i, &q[i], q[i].shape[CHANNEL]));
    int64_t scores_shape[] = {q->shape[BATCH], q->shape[HEAD], q->shape[POSITION], v->shape[POSITION]};
    if (plan->launch.attrs.attention.wants_mask_grad)
        GH_TRY(gh_plan_output(plan, 3, GH_F32, 4, scores_shape));
    count_cost(plan, q);
    plan->cost.flops *= 2; /* Four products; computing the scores again is not useful work. */
    return GH_OK;
}
