/* Attention as batched products with our own softmax between them.
 *
 * The query heads that share a key head are folded into the rows of one matrix, position by position, which
 * also sums their gradients. Queries go in blocks, each against only the keys that some query of it sees:
 * that bounds the memory for scores, and saves most of the work that a mask hides. */
#include "device/cuda/attention.h"
#include "device/cuda/gemm.h"

enum { MOST_BLOCK_QUERIES = 256, LEAST_BLOCK_QUERIES = 8, MOST_SCORES = 1 << 26, KEY_GRAIN = 8 };

typedef struct work {
    const gh_queue *queue;
    gh_dtype dtype;
    int64_t heads, group, queries, keys, block_queries; /* `heads` counts the key heads of all sequences */
    float scale;
    gh_array q, k, v;     /* packed as [heads, rows, channels] */
    gh_cuda_scores block; /* the current one */
} work;

/* [batch, query heads, positions, channels] as [batch, key heads, positions, group, channels]. */
static gh_array by_position(const gh_array *x, int64_t group)
{
    const int64_t *shape = x->shape, *stride = x->stride;
    return (gh_array){x->data,
                      x->dtype,
                      5,
                      {shape[GH_BATCH], shape[GH_HEAD] / group, shape[GH_POSITION], group, shape[GH_CHANNEL]},
                      {stride[GH_BATCH], stride[GH_HEAD] * group, stride[GH_POSITION], stride[GH_HEAD],
                       stride[GH_CHANNEL]}};
}

static gh_status make_packed(const work *w, const gh_array *like, int64_t group, gh_dtype dtype,
                             gh_array *out)
{
    return gh_scratch_array(w->queue, dtype, 3,
                            (int64_t[]){w->heads, like->shape[GH_POSITION] * group, like->shape[GH_CHANNEL]},
                            out);
}

static gh_status move(const work *w, const gh_array *x, int64_t group, const gh_array *packed,
                      bool is_packing)
{
    gh_array outer = by_position(x, group),
             inner = gh_array_row_major(packed->dtype, outer.rank, outer.shape);
    inner.data = packed->data;
    return is_packing ? gh_queue_copy(w->queue, &inner, &outer) : gh_queue_copy(w->queue, &outer, &inner);
}

static gh_status pack(const work *w, const gh_array *x, int64_t group, gh_array *out)
{
    GH_TRY(make_packed(w, x, group, w->dtype, out));
    return move(w, x, group, out, true);
}

/* What lies past a length may be NaN, which a weight of zero would not hide. */
static gh_status pack_keys(const work *w, const gh_launch *launch, const gh_array *x, gh_array *out)
{
    GH_TRY(pack(w, x, 1, out));
    gh_array by_head = gh_array_row_major(x->dtype, x->rank, x->shape);
    by_head.data = out->data;
    return gh_queue_clear_keys(w->queue, launch, &by_head);
}

static int64_t round_keys_up(int64_t keys)
{
    return gh_divide_up(keys, KEY_GRAIN) * KEY_GRAIN;
}

static gh_status make_scores(const work *w, gh_dtype dtype, gh_cuda_operand *out)
{
    const gh_attention_attrs *attrs = &w->block.sight.attrs;
    int64_t keys = attrs->has_window && !w->block.sight.lengths.data &&
                           attrs->window < w->keys - w->block_queries - KEY_GRAIN
                       ? attrs->window + w->block_queries + KEY_GRAIN
                       : w->keys;
    gh_array scores;
    GH_TRY(gh_scratch_array(w->queue, dtype, 2,
                            (int64_t[]){w->heads * w->block_queries * w->group, round_keys_up(keys)},
                            &scores));
    *out = gh_operand_of(&scores);
    return GH_OK;
}

/* `q` is followed by k and v. */
static gh_status begin(const gh_queue *queue, const gh_launch *launch, const gh_array *q, void *log_sums,
                       work *w)
{
    const gh_array *k = q + 1;
    *w = (work){.queue = queue,
                .dtype = q->dtype,
                .heads = k->shape[GH_BATCH] * k->shape[GH_HEAD],
                .group = q->shape[GH_HEAD] / k->shape[GH_HEAD],
                .queries = q->shape[GH_POSITION],
                .keys = k->shape[GH_POSITION],
                .block_queries = MOST_BLOCK_QUERIES,
                .scale = (float)launch->attrs.attention.scale};
    while (w->block_queries > LEAST_BLOCK_QUERIES &&
           w->heads * w->group * w->block_queries > MOST_SCORES / w->keys)
        w->block_queries /= 2;
    w->block_queries = w->block_queries < w->queries ? w->block_queries : w->queries;
    w->block = (gh_cuda_scores){.sight = gh_sight_of(queue, launch), .group = w->group, .log_sums = log_sums};
    if (launch->attrs.attention.dropout != 0)
        w->block.seed = launch->inputs[GH_ATTENTION_SEED].data;
    GH_TRY(pack(w, q, w->group, &w->q));
    GH_TRY(pack_keys(w, launch, k, &w->k));
    GH_TRY(pack_keys(w, launch, q + 2, &w->v));
    GH_TRY(make_scores(w, GH_F32, &w->block.scores));
    return make_scores(w, w->dtype, &w->block.weights);
}

/* Its keys start and, if there are enough, end on whole packs, which cuBLASLt's fast kernels need. */
static void select_block(work *w, int64_t first_query)
{
    gh_cuda_scores *block = &w->block;
    int64_t first, last, unused;
    block->first_query = first_query;
    block->block_queries =
        w->queries - first_query < w->block_queries ? w->queries - first_query : w->block_queries;
    gh_attention_span(&block->sight.attrs, first_query, w->queries, w->keys, &first, &unused);
    gh_attention_span(&block->sight.attrs, first_query + block->block_queries - 1, w->queries, w->keys,
                      &unused, &last);
    block->first_key = block->sight.lengths.data ? 0 : first / KEY_GRAIN * KEY_GRAIN;
    block->pitch = round_keys_up(last + 1 - block->first_key);
    block->length = block->first_key + block->pitch < w->keys ? block->pitch : w->keys - block->first_key;
    block->rows = w->heads * block->block_queries * w->group;
}

/* A batch of matrices with their size. */
typedef struct factor {
    gh_cuda_matrices at;
    int64_t rows, columns;
} factor;

static factor rows_of(const gh_array *packed, int64_t first, int64_t count)
{
    char *data = (char *)packed->data + first * packed->stride[1] * gh_dtype_size(packed->dtype);
    return (factor){{data, packed->shape[1] * packed->shape[2], packed->shape[2], 1, packed->dtype},
                    count,
                    packed->shape[2]};
}

static factor query_rows(const work *w, const gh_array *packed)
{
    return rows_of(packed, w->block.first_query * w->group, w->block.block_queries * w->group);
}

static factor key_rows(const work *w, const gh_array *packed)
{
    return rows_of(packed, w->block.first_key, w->block.length);
}

static factor by_pair(const work *w, const gh_cuda_operand *scores)
{
    int64_t rows = w->block.block_queries * w->group;
    return (factor){
        {scores->data, rows * w->block.pitch, w->block.pitch, 1, scores->dtype}, rows, w->block.length};
}

static factor flipped(factor f)
{
    return (factor){
        {f.at.data, f.at.batch_stride, f.at.column_stride, f.at.row_stride, f.at.dtype}, f.columns, f.rows};
}

/* result = alpha * a @ b + beta * result */
static gh_status multiply(const work *w, factor result, float alpha, factor a, factor b, float beta)
{
    return gh_queue_gemm(w->queue, &(gh_cuda_product){a.at, b.at, result.at, result.at, w->heads, a.rows,
                                                      b.columns, a.columns, alpha, beta, NULL});
}

static gh_status find_scores(const work *w)
{
    return multiply(w, by_pair(w, &w->block.scores), w->scale, query_rows(w, &w->q),
                    flipped(key_rows(w, &w->k)), 0);
}

static gh_status run_softmax(const work *w, const char *name)
{
    gh_grid grid = gh_grid_for_teams(w->block.rows, gh_packs_in(GH_VARIANT_VEC4, w->block.length));
    return GH_QUEUE_KERNEL(w->queue, products, name, GH_VARIANT_VEC4, grid, w->block);
}

static gh_status forward(const gh_queue *queue, const gh_launch *launch)
{
    work w;
    gh_array result;
    GH_TRY(begin(queue, launch, &launch->inputs[0], launch->outputs[1].data, &w));
    GH_TRY(make_packed(&w, &launch->outputs[0], w.group, w.dtype, &result));
    for (int64_t query = 0; query < w.queries; query += w.block_queries) {
        select_block(&w, query);
        GH_TRY(find_scores(&w));
        GH_TRY(run_softmax(&w, "attention_softmax"));
        GH_TRY(
            multiply(&w, query_rows(&w, &result), 1, by_pair(&w, &w.block.weights), key_rows(&w, &w.v), 0));
    }
    return move(&w, &launch->outputs[0], w.group, &result, false);
}

static gh_status backward(const gh_queue *queue, const gh_launch *launch)
{
    const gh_array *outputs = launch->outputs;
    if (gh_array_numel(&outputs[0]) == 0) {
        GH_TRY(gh_queue_copy(queue, &outputs[1], NULL));
        return gh_queue_copy(queue, &outputs[2], NULL);
    }
    work w;
    gh_array grad, q_grad, k_grad, v_grad;
    GH_TRY(begin(queue, launch, &launch->inputs[1], launch->inputs[5].data, &w));
    GH_TRY(make_scores(&w, GH_F32, &w.block.score_grads));
    GH_TRY(make_scores(&w, w.dtype, &w.block.weighted_grads));
    GH_TRY(pack(&w, &launch->inputs[0], w.group, &grad));
    GH_TRY(make_packed(&w, &outputs[0], w.group, w.dtype, &q_grad));
    GH_TRY(make_packed(&w, &outputs[1], 1, GH_F32, &k_grad));
    GH_TRY(make_packed(&w, &outputs[2], 1, GH_F32, &v_grad));
    GH_TRY(gh_queue_copy(queue, &k_grad, NULL));
    GH_TRY(gh_queue_copy(queue, &v_grad, NULL));
    if (launch->attrs.attention.wants_mask_grad) {
        GH_TRY(gh_queue_copy(queue, &outputs[3], NULL));
        w.block.mask_grad = outputs[3].data;
    }

    for (int64_t query = 0; query < w.queries; query += w.block_queries) {
        select_block(&w, query);
        factor weights = by_pair(&w, &w.block.weights), score_grads = by_pair(&w, &w.block.weighted_grads);
        GH_TRY(find_scores(&w));
        GH_TRY(multiply(&w, by_pair(&w, &w.block.score_grads), 1, query_rows(&w, &grad),
                        flipped(key_rows(&w, &w.v)), 0));
        GH_TRY(run_softmax(&w, "attention_softmax_backward"));
        GH_TRY(multiply(&w, query_rows(&w, &q_grad), w.scale, score_grads, key_rows(&w, &w.k), 0));
        GH_TRY(multiply(&w, key_rows(&w, &k_grad), w.scale, flipped(score_grads), query_rows(&w, &w.q), 1));
        GH_TRY(multiply(&w, key_rows(&w, &v_grad), 1, flipped(weights), query_rows(&w, &grad), 1));
    }
    GH_TRY(move(&w, &outputs[0], w.group, &q_grad, false));
    GH_TRY(move(&w, &outputs[1], 1, &k_grad, false));
    return move(&w, &outputs[2], 1, &v_grad, false);
}

gh_status gh_queue_attention_by_products(const gh_queue *queue, const gh_launch *launch)
{
    return launch->kernel == GH_KERNEL_attention ? forward(queue, launch) : backward(queue, launch);
}
