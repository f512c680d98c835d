/* cuDNN recognises attention by the pattern of a graph, and takes the mask's meaning from that pattern
 * rather than from its arithmetic. So the operations, their order and their types are those that NVIDIA's
 * cudnn-frontend emits, even where an equivalent would be shorter. */
#include "device/cuda/cudnn_attention.h"

#include "device/cuda/cudnn_graph.h"

#include <math.h>
#include <stdlib.h>

enum { BATCH, HEAD, POSITION, CHANNEL };
enum { ROWS = POSITION, COLUMNS = CHANNEL };

/* A run's arguments: the launch's inputs, then its outputs, then the scale. */
enum { OUTPUT_SLOTS = GH_MAX_INPUTS, SCALE_SLOT = OUTPUT_SLOTS + GH_MAX_OUTPUTS, SLOT_COUNT };

struct gh_cudnn_attention {
    gh_cudnn_graph graph;
    int64_t sequences; /* that the graph takes; a larger batch runs in parts */
};

/* An axis of size 1 may come with any stride, but cuDNN wants every stride aligned. */
static gh_cudnn_layout layout_of(const gh_array *operand)
{
    gh_cudnn_layout layout = {.type = operand->dtype == GH_F32   ? CUDNN_DATA_FLOAT
                                      : operand->dtype == GH_F16 ? CUDNN_DATA_HALF
                                                                 : CUDNN_DATA_BFLOAT16};
    int64_t next_stride = 1;
    for (int32_t axis = CHANNEL; axis >= BATCH; axis--) {
        layout.shape[axis] = operand->shape[axis];
        layout.stride[axis] = operand->shape[axis] == 1 ? next_stride : operand->stride[axis];
        if (layout.shape[axis] * layout.stride[axis] > next_stride)
            next_stride = layout.shape[axis] * layout.stride[axis];
    }
    return layout;
}

static gh_cudnn_tensor input(gh_cudnn_graph *graph, const gh_launch *launch, int32_t index)
{
    return gh_cudnn_argument(graph, index, layout_of(&launch->inputs[index]));
}

static gh_cudnn_tensor transposed_input(gh_cudnn_graph *graph, const gh_launch *launch, int32_t index)
{
    return gh_cudnn_argument(graph, index, gh_cudnn_transposed(layout_of(&launch->inputs[index])));
}

static gh_cudnn_tensor output(gh_cudnn_graph *graph, const gh_launch *launch, int32_t index)
{
    return gh_cudnn_argument(graph, OUTPUT_SLOTS + index, layout_of(&launch->outputs[index]));
}

/* What hides keys besides the attributes. A tensor that is absent has no descriptor. */
typedef struct extras {
    gh_cudnn_tensor bias, key_lengths, query_lengths;
} extras;

static extras extras_of(gh_cudnn_graph *graph, const gh_launch *launch)
{
    extras found = {0};
    gh_array bias = launch->inputs[GH_ATTENTION_MASK];
    for (int32_t axis = BATCH; axis <= HEAD && bias.data; axis++)
        bias.shape[axis] = bias.stride[axis] == 0 ? 1 : bias.shape[axis];
    if (bias.data)
        found.bias = gh_cudnn_argument(graph, GH_ATTENTION_MASK, layout_of(&bias));
    if (launch->inputs[GH_ATTENTION_LENGTHS].data) {
        gh_cudnn_layout layout =
            gh_cudnn_row_major(CUDNN_DATA_INT32, launch->inputs[0].shape[BATCH], 1, 1, 1);
        found.key_lengths = gh_cudnn_argument(graph, GH_ATTENTION_LENGTHS, layout);
        found.query_lengths = gh_cudnn_argument(graph, GH_CUDNN_QUERY_LENGTHS, layout);
    }
    return found;
}

/* x's batch, heads and rows, with another number of columns. */
static gh_cudnn_layout with_columns(gh_cudnn_tensor x, int64_t columns, cudnnDataType_t type)
{
    const int64_t *shape = x.layout.shape;
    return gh_cudnn_row_major(type, shape[BATCH], shape[HEAD], shape[ROWS], columns);
}

static gh_cudnn_layout one_per_row(gh_cudnn_tensor x)
{
    return with_columns(x, 1, CUDNN_DATA_FLOAT);
}

/* The operations below make their own virtual results. */

static gh_cudnn_tensor evaluate(gh_cudnn_graph *graph, gh_cudnn_formula formula, cudnnDataType_t type)
{
    gh_cudnn_layout layout = with_columns(formula.x, formula.x.layout.shape[COLUMNS], type);
    gh_cudnn_tensor result = gh_cudnn_virtual(graph, layout);
    result.used_rows = formula.x.used_rows;
    result.used_columns = formula.x.used_columns;
    return gh_cudnn_pointwise(graph, formula, result);
}

static gh_cudnn_formula in_float(cudnnPointwiseMode_t mode, gh_cudnn_tensor x, gh_cudnn_tensor b)
{
    return (gh_cudnn_formula){mode, CUDNN_DATA_FLOAT, .x = x, .b = b};
}

static gh_cudnn_tensor unary(gh_cudnn_graph *graph, cudnnPointwiseMode_t mode, gh_cudnn_tensor x)
{
    return evaluate(graph, (gh_cudnn_formula){mode, CUDNN_DATA_FLOAT, .x = x}, CUDNN_DATA_FLOAT);
}

static gh_cudnn_tensor binary(gh_cudnn_graph *graph, cudnnPointwiseMode_t mode, gh_cudnn_tensor x,
                              gh_cudnn_tensor b)
{
    return evaluate(graph, in_float(mode, x, b), CUDNN_DATA_FLOAT);
}

static gh_cudnn_tensor product(gh_cudnn_graph *graph, gh_cudnn_tensor a, gh_cudnn_tensor b,
                               cudnnDataType_t type)
{
    return gh_cudnn_matmul(graph, a, b,
                           gh_cudnn_virtual(graph, with_columns(a, b.layout.shape[COLUMNS], type)));
}

static gh_cudnn_tensor reduce_rows(gh_cudnn_graph *graph, cudnnReduceTensorOp_t reduction, gh_cudnn_tensor x)
{
    return gh_cudnn_reduce(graph, reduction, x, gh_cudnn_virtual(graph, one_per_row(x)));
}

static gh_cudnn_tensor transpose(gh_cudnn_graph *graph, gh_cudnn_tensor x, cudnnDataType_t type)
{
    gh_cudnn_layout layout = gh_cudnn_transposed(x.layout);
    layout.type = type;
    gh_cudnn_tensor result = gh_cudnn_virtual(graph, layout);
    result.used_rows = x.used_columns;
    result.used_columns = x.used_rows;
    return gh_cudnn_reshape(graph, x, result);
}

static gh_cudnn_tensor index_along(gh_cudnn_graph *graph, gh_cudnn_tensor x, int64_t axis,
                                   cudnnDataType_t math_type)
{
    gh_cudnn_formula index = {CUDNN_POINTWISE_GEN_INDEX, math_type, .x = x, .axis = axis};
    return evaluate(graph, index, CUDNN_DATA_INT32);
}

static gh_cudnn_tensor shift_index(gh_cudnn_graph *graph, cudnnPointwiseMode_t mode, gh_cudnn_tensor index,
                                   gh_cudnn_tensor distance)
{
    return evaluate(graph, (gh_cudnn_formula){mode, CUDNN_DATA_INT32, .x = index, .b = distance},
                    CUDNN_DATA_INT32);
}

static gh_cudnn_tensor test(gh_cudnn_graph *graph, gh_cudnn_tensor left, cudnnPointwiseMode_t mode,
                            gh_cudnn_tensor right)
{
    return evaluate(graph, (gh_cudnn_formula){mode, CUDNN_DATA_BOOLEAN, .x = left, .b = right},
                    CUDNN_DATA_BOOLEAN);
}

/* The scores for which a test holds, and minus infinity for the others. */
static gh_cudnn_tensor keep_where(gh_cudnn_graph *graph, gh_cudnn_tensor scores, gh_cudnn_tensor holds)
{
    gh_cudnn_formula select =
        in_float(CUDNN_POINTWISE_BINARY_SELECT, scores, gh_cudnn_float_constant(graph, -INFINITY));
    select.t = holds;
    return evaluate(graph, select, CUDNN_DATA_FLOAT);
}

static gh_cudnn_tensor hide_padding(gh_cudnn_graph *graph, gh_cudnn_tensor scores, const extras *more)
{
    gh_cudnn_tensor query = index_along(graph, scores, ROWS, CUDNN_DATA_INT32);
    gh_cudnn_tensor key = index_along(graph, scores, COLUMNS, CUDNN_DATA_INT32);
    gh_cudnn_tensor is_query = test(graph, query, CUDNN_POINTWISE_CMP_LT, more->query_lengths);
    gh_cudnn_tensor is_key = test(graph, key, CUDNN_POINTWISE_CMP_LT, more->key_lengths);
    return keep_where(graph, scores, test(graph, is_query, CUDNN_POINTWISE_LOGICAL_AND, is_key));
}

static gh_cudnn_tensor hide_later_keys(gh_cudnn_graph *graph, gh_cudnn_tensor scores, const extras *more)
{
    int32_t queries = (int32_t)scores.layout.shape[ROWS], keys = (int32_t)scores.layout.shape[COLUMNS];
    gh_cudnn_tensor query = index_along(graph, scores, ROWS, CUDNN_DATA_FLOAT);
    gh_cudnn_tensor key = index_along(graph, scores, COLUMNS, CUDNN_DATA_FLOAT);
    if (more->key_lengths.descriptor) {
        query = shift_index(graph, CUDNN_POINTWISE_ADD, query, more->key_lengths);
        query = shift_index(graph, CUDNN_POINTWISE_SUB, query, more->query_lengths);
    } else if (queries != keys) {
        query = shift_index(graph, CUDNN_POINTWISE_ADD, query, gh_cudnn_int_constant(graph, keys));
        query = shift_index(graph, CUDNN_POINTWISE_SUB, query, gh_cudnn_int_constant(graph, queries));
    }
    return keep_where(graph, scores, test(graph, query, CUDNN_POINTWISE_CMP_GE, key));
}

/* A query keeps its own position and the `window` before it. */
static gh_cudnn_tensor hide_distant_keys(gh_cudnn_graph *graph, gh_cudnn_tensor scores, int64_t window,
                                         const extras *more)
{
    int64_t queries = scores.layout.shape[ROWS], keys = scores.layout.shape[COLUMNS];
    gh_cudnn_tensor query = index_along(graph, scores, ROWS, CUDNN_DATA_FLOAT);
    gh_cudnn_tensor key = index_along(graph, scores, COLUMNS, CUDNN_DATA_FLOAT);
    gh_cudnn_tensor too_late; /* the first query that no longer sees the key */
    if (more->key_lengths.descriptor) {
        too_late =
            shift_index(graph, CUDNN_POINTWISE_ADD, key, gh_cudnn_int_constant(graph, (int32_t)window + 1));
        too_late = shift_index(graph, CUDNN_POINTWISE_SUB, too_late, more->key_lengths);
        too_late = shift_index(graph, CUDNN_POINTWISE_ADD, too_late, more->query_lengths);
    } else {
        gh_cudnn_tensor reach = gh_cudnn_float_constant(graph, (float)(window + 1 - (keys - queries)));
        too_late = binary(graph, CUDNN_POINTWISE_ADD, key, reach);
    }
    return keep_where(graph, scores, test(graph, too_late, CUDNN_POINTWISE_CMP_GT, query));
}

/* Leaves out a mask that would hide nothing. */
static gh_cudnn_tensor mask(gh_cudnn_graph *graph, gh_cudnn_tensor scores, const gh_launch *launch,
                            const extras *more)
{
    if (more->key_lengths.descriptor)
        scores = hide_padding(graph, scores, more);
    if (gh_cudnn_attention_is_masked(launch))
        scores = hide_later_keys(graph, scores, more);
    if (gh_cudnn_attention_has_window(launch))
        scores = hide_distant_keys(graph, scores, launch->attrs.attention.window, more);
    return scores;
}

/* A product of rows for each query with columns for each key. */
static gh_cudnn_tensor by_pair(gh_cudnn_graph *graph, gh_cudnn_tensor by_query, gh_cudnn_tensor by_key,
                               const extras *more)
{
    by_query.used_rows = more->query_lengths.descriptor;
    by_key.used_columns = more->key_lengths.descriptor;
    return product(graph, by_query, by_key, CUDNN_DATA_FLOAT);
}

static gh_cudnn_tensor scaled_scores(gh_cudnn_graph *graph, gh_cudnn_tensor q, gh_cudnn_tensor k_transposed,
                                     gh_cudnn_tensor scale, const extras *more)
{
    gh_cudnn_tensor scores = binary(graph, CUDNN_POINTWISE_MUL, by_pair(graph, q, k_transposed, more), scale);
    return more->bias.descriptor ? binary(graph, CUDNN_POINTWISE_ADD, scores, more->bias) : scores;
}

static void build_forward(gh_cudnn_graph *graph, const gh_launch *launch)
{
    gh_cudnn_tensor q = input(graph, launch, 0);
    gh_cudnn_tensor k_transposed = transposed_input(graph, launch, 1);
    gh_cudnn_tensor v = input(graph, launch, 2);
    gh_cudnn_tensor result = output(graph, launch, 0);
    gh_cudnn_tensor logsumexp = gh_cudnn_argument(graph, OUTPUT_SLOTS + 1, one_per_row(q));
    gh_cudnn_tensor scale = gh_cudnn_float_argument(graph, SCALE_SLOT);
    const extras more = extras_of(graph, launch);

    gh_cudnn_tensor scores = mask(graph, scaled_scores(graph, q, k_transposed, scale, &more), launch, &more);
    gh_cudnn_tensor peak = reduce_rows(graph, CUDNN_REDUCE_TENSOR_MAX, scores);
    gh_cudnn_tensor powers =
        unary(graph, CUDNN_POINTWISE_EXP, binary(graph, CUDNN_POINTWISE_SUB, scores, peak));
    gh_cudnn_tensor total = reduce_rows(graph, CUDNN_REDUCE_TENSOR_ADD, powers);
    gh_cudnn_tensor log_total = unary(graph, CUDNN_POINTWISE_LOG, total);
    gh_cudnn_pointwise(graph, in_float(CUDNN_POINTWISE_ADD, peak, log_total), logsumexp);
    gh_cudnn_tensor weights = evaluate(graph, in_float(CUDNN_POINTWISE_DIV, powers, total), q.layout.type);
    gh_cudnn_matmul(graph, weights, v, result);
}

/* gradient = pairs transposed @ by_query, summed over the query heads that share a key head. */
static void gather_for_keys(gh_cudnn_graph *graph, gh_cudnn_tensor pairs, gh_cudnn_tensor by_query,
                            gh_cudnn_tensor gradient)
{
    cudnnDataType_t type = gradient.layout.type;
    gh_cudnn_tensor by_key = transpose(graph, pairs, type);
    if (gradient.layout.shape[HEAD] == by_query.layout.shape[HEAD])
        gh_cudnn_matmul(graph, by_key, by_query, gradient);
    else
        gh_cudnn_reduce(graph, CUDNN_REDUCE_TENSOR_ADD, product(graph, by_key, by_query, type), gradient);
}

/* Each row's sum of grad * result. The factor of 1 stands where the pattern has dropout's. */
static gh_cudnn_tensor mean_weight_gradient(gh_cudnn_graph *graph, gh_cudnn_tensor grad,
                                            gh_cudnn_tensor result)
{
    gh_cudnn_tensor sums =
        reduce_rows(graph, CUDNN_REDUCE_TENSOR_ADD, binary(graph, CUDNN_POINTWISE_MUL, grad, result));
    gh_cudnn_tensor one = gh_cudnn_float_constant(graph, 1);
    return gh_cudnn_pointwise(graph, in_float(CUDNN_POINTWISE_MUL, sums, one),
                              gh_cudnn_scratch(graph, sums.layout.shape));
}

static void build_backward(gh_cudnn_graph *graph, const gh_launch *launch, bool repeats)
{
    gh_cudnn_tensor grad = input(graph, launch, 0);
    gh_cudnn_tensor q = input(graph, launch, 1);
    gh_cudnn_tensor k_transposed = transposed_input(graph, launch, 2);
    gh_cudnn_tensor v_transposed = transposed_input(graph, launch, 3);
    gh_cudnn_tensor result = input(graph, launch, 4);
    gh_cudnn_tensor logsumexp = gh_cudnn_argument(graph, 5, one_per_row(q));
    gh_cudnn_tensor q_grad = output(graph, launch, 0);
    gh_cudnn_tensor k_grad = output(graph, launch, 1);
    gh_cudnn_tensor v_grad = output(graph, launch, 2);
    gh_cudnn_tensor scale = gh_cudnn_float_argument(graph, SCALE_SLOT);
    const extras more = extras_of(graph, launch);

    gh_cudnn_tensor mean = mean_weight_gradient(graph, grad, result);
    gh_cudnn_tensor scores = scaled_scores(graph, q, k_transposed, scale, &more);
    gh_cudnn_tensor log_weights =
        mask(graph, binary(graph, CUDNN_POINTWISE_SUB, scores, logsumexp), launch, &more);
    gh_cudnn_tensor weights = unary(graph, CUDNN_POINTWISE_EXP, log_weights);
    gather_for_keys(graph, weights, grad, v_grad);

    gh_cudnn_tensor weights_grad = by_pair(graph, grad, v_transposed, &more);
    gh_cudnn_tensor centred = binary(graph, CUDNN_POINTWISE_SUB, weights_grad, mean);
    gh_cudnn_tensor scores_grad = binary(graph, CUDNN_POINTWISE_MUL, centred, weights);
    gh_cudnn_tensor products_grad = binary(graph, CUDNN_POINTWISE_MUL, scores_grad, scale);
    gather_for_keys(graph, products_grad, q, k_grad);

    gh_cudnn_tensor k = transpose(graph, k_transposed, CUDNN_DATA_FLOAT);
    if (repeats) {
        /* cuDNN then keeps products_grad in its workspace, and multiplies in a kernel of its own. */
        gh_cudnn_matmul(graph, products_grad, k, q_grad);
        return;
    }
    /* Each block of keys adds its share atomically, to floats that the kernels clear themselves. */
    gh_cudnn_tensor sums = gh_cudnn_matmul(graph, products_grad, k, gh_cudnn_scratch(graph, q.layout.shape));
    gh_cudnn_pointwise(graph, (gh_cudnn_formula){CUDNN_POINTWISE_IDENTITY, CUDNN_DATA_FLOAT, .x = sums},
                       q_grad);
}

static gh_status make_plan(const gh_cudnn_target *target, const gh_launch *launch, bool repeats,
                           gh_cudnn_attention **out)
{
    *out = NULL;
    const char *obstacle = gh_cudnn_attention_version_obstacle(target->cudnn, launch);
    if (obstacle)
        return gh_fail(GH_ERR_DEVICE, "%s", obstacle);
    gh_cudnn_attention *plan = malloc(sizeof *plan);
    if (!plan)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for an attention plan");

    plan->sequences = launch->inputs[0].shape[BATCH];
    gh_cudnn_graph_init(&plan->graph, target);
    if (launch->kernel == GH_KERNEL_attention)
        build_forward(&plan->graph, launch);
    else
        build_backward(&plan->graph, launch, repeats);
    gh_status status = gh_cudnn_graph_plan(&plan->graph);
    if (status != GH_OK) {
        gh_cudnn_attention_destroy(plan);
        return status;
    }
    *out = plan;
    return GH_OK;
}

gh_status gh_cudnn_attention_plan(const gh_cudnn_target *target, const gh_launch *launch,
                                  gh_cudnn_attention **out)
{
    return make_plan(target, launch, false, out);
}

static int64_t whole_parts(int64_t count, int64_t part)
{
    return (count + part - 1) / part;
}

/* What the workspace needs for the gradients of one sequence's scores, which cuDNN pads to whole tiles. */
static int64_t sequence_bytes(const gh_array *q, const gh_array *k)
{
    enum { TILE_QUERIES = 64, TILE_KEYS = 128, TILE_BYTES = TILE_QUERIES * TILE_KEYS * 2 };
    return q->shape[HEAD] * whole_parts(q->shape[POSITION], TILE_QUERIES) *
           whole_parts(k->shape[POSITION], TILE_KEYS) * TILE_BYTES;
}

gh_status gh_cudnn_attention_plan_repeatable(const gh_cudnn_target *target, const gh_launch *launch,
                                             int64_t most_bytes, gh_cudnn_attention **out)
{
    *out = NULL;
    const gh_array *q = &launch->inputs[1], *logsumexp = &launch->inputs[5];
    int64_t batch = q->shape[BATCH], each_bytes = sequence_bytes(q, q + 1);
    bool can_divide = !launch->inputs[GH_ATTENTION_LENGTHS].data &&
                      logsumexp->stride[BATCH] * sizeof(float) % GH_CUDNN_ALIGNMENT_BYTES == 0;
    int64_t least_bytes = can_divide ? each_bytes : each_bytes * batch;
    if (least_bytes > most_bytes)
        return gh_fail(GH_ERR_DEVICE, "it needs %s of workspace, and the limit is %s",
                       gh_bytes_text(least_bytes).text, gh_bytes_text(most_bytes).text);

    int64_t sequences = whole_parts(batch, whole_parts(batch, most_bytes / each_bytes));
    gh_launch part = *launch;
    for (int32_t i = 0; i < GH_MAX_INPUTS; i++)
        part.inputs[i].shape[BATCH] = sequences;
    for (int32_t i = 0; i < GH_MAX_OUTPUTS; i++)
        part.outputs[i].shape[BATCH] = sequences;
    return make_plan(target, &part, true, out);
}

void gh_cudnn_attention_destroy(gh_cudnn_attention *plan)
{
    if (plan)
        gh_cudnn_graph_release(&plan->graph);
    free(plan);
}

int64_t gh_cudnn_attention_scratch_bytes(const gh_cudnn_attention *plan)
{
    return plan->graph.scratch_tensor_bytes + plan->graph.workspace_bytes;
}

static void *sequence_at(const gh_array *operand, int64_t index)
{
    if (!operand->data)
        return NULL;
    return (char *)operand->data + index * operand->stride[BATCH] * gh_dtype_size(operand->dtype);
}

gh_status gh_cudnn_attention_run(const gh_cudnn_attention *plan, const gh_launch *launch, void *scratch)
{
    _Alignas(GH_CUDNN_ALIGNMENT_BYTES) float scale = (float)launch->attrs.attention.scale;
    void *arguments[SLOT_COUNT] = {[SCALE_SLOT] = &scale};
    int64_t batch = launch->inputs[0].shape[BATCH];
    for (int64_t done = 0; done < batch; done += plan->sequences) {
        /* A last part that would be short overlaps the one before, and writes the same values again. */
        int64_t first = done + plan->sequences <= batch ? done : batch - plan->sequences;
        for (int32_t i = 0; i < GH_MAX_INPUTS; i++)
            arguments[i] = sequence_at(&launch->inputs[i], first);
        for (int32_t i = 0; i < GH_MAX_OUTPUTS; i++)
            arguments[OUTPUT_SLOTS + i] = sequence_at(&launch->outputs[i], first);
        GH_TRY(gh_cudnn_graph_run(&plan->graph, arguments, scratch));
    }
    return GH_OK;
}
