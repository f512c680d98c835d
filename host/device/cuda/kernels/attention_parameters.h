/* What the host passes to attention's kernels, in the manner of parameters.h. */
#pragma once
#include "device/cuda/kernels/parameters.h"

enum {
    GH_CUDA_FEW_ROWS = 4,   /* queries that a block of gh_attention_few takes */
    GH_CUDA_FEW_KEYS = 128, /* and its keys */
};

/* What decides which keys a query sees. */
typedef struct gh_cuda_sight {
    gh_attention_attrs attrs;
    int64_t heads, queries, keys;
    gh_cuda_operand mask, lengths;
    gh_cuda_blame blame;
} gh_cuda_sight;

/* A block of f32 scores, [key heads of all sequences, queries, group, keys] with `pitch` elements from row to
 * row. */
typedef struct gh_cuda_scores {
    gh_cuda_sight sight;
    gh_cuda_operand scores, score_grads, weights, weighted_grads;
    int64_t rows, length, pitch;
    int64_t block_queries, group, first_query, first_key;
    float *log_sums;
    float *mask_grad;     /* may be NULL */
    const uint64_t *seed; /* of dropout */
} gh_cuda_scores;

/* `partials` is [batch, heads, queries, parts, value_depth], with weighted sums of values, and then [batch,
 * heads, queries, parts, 2], with the highest scores and the totals of the weights. */
typedef struct gh_cuda_few_queries {
    gh_cuda_sight sight;
    gh_cuda_operand q, k, v, result;
    float *partials, *log_sums;
    int64_t rows, group, depth, value_depth, parts;
} gh_cuda_few_queries;

/* For the kernels before and after cuDNN's. `target` has four axes, with these sizes. */
typedef struct gh_cuda_fused_support {
    gh_cuda_sight sight;
    gh_cuda_operand target;
    int64_t shape[4];
    gh_cuda_operand shares; /* an f32 for each row of the bias, 0 if it hides every key; expanded to [batch,
                               heads, queries] */
    float *log_sums;
    int32_t *key_lengths, *query_lengths;
} gh_cuda_fused_support;
