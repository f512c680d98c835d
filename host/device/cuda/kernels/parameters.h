/* What the host passes to each kernel: one struct, by value.
 *
 * Most kernels come in variants, which end their names. f32, bf16 and f16 move 16-byte packs of that type:
 * their rows must start on 16 bytes and have adjacent elements, and a "side" operand may be f32 instead. They
 * may read, but never write, the rest of a row's last pack. `any` takes any types and strides, one element at
 * a time, and `integers` is the same in int64_t. */
#pragma once
#include "device/launch.h"

enum {
    GH_CUDA_BLOCK = 256,       /* threads */
    GH_CUDA_LONE_BLOCK = 1024, /* threads of a kernel that is one block */
    GH_CUDA_PACK_BYTES = 16,
    GH_CUDA_PACKS = 2,          /* for each thread of a kernel that works element by element */
    GH_CUDA_ROW_BATCH = 4,      /* packs that a thread fetches at once from a row that it shares */
    GH_CUDA_RANDOM_GROUP = 8,   /* elements for each thread of a generator */
    GH_CUDA_PARTIAL_BYTES = 16, /* room for one partial result of a reduction */
    GH_CUDA_TILE = 16,          /* the side of a block of gh_product */
};

/* The leading axes that some operands share, and the length of their last. */
typedef struct gh_cuda_rows {
    int64_t count, length;
    int64_t shape[GH_MAX_RANK];
    int32_t axes;
} gh_cuda_rows;

typedef struct gh_cuda_operand {
    char *data; /* NULL: absent */
    int64_t stride_bytes[GH_MAX_RANK];
    int64_t step_bytes; /* along a row */
    gh_dtype dtype;
} gh_cuda_operand;

/* The error slot is host memory. Whoever sets the claim, in device memory, writes it. */
typedef struct gh_cuda_blame {
    gh_fault *slot;
    int32_t *claim;
    gh_origin origin;
} gh_cuda_blame;

typedef struct gh_cuda_indices {
    const void *data;
    gh_dtype dtype;
} gh_cuda_indices;

/* Operands: result, a, b, c. An input may also be the same all along a row, as a side operand. */
typedef struct gh_cuda_formula {
    gh_cuda_rows rows;
    gh_cuda_operand operands[4];
    float numbers[3];
    int64_t integers[3];
    bool on_integers;
    gh_cuda_blame blame;
} gh_cuda_formula;

/* "along" has its rows among the reduced axes and "across" among the kept ones; the other side's axes are all
 * leading. With several parts, results wait in `partials` for the finishing kernel. */
typedef struct gh_cuda_reduction {
    gh_cuda_rows kept, reduced;
    gh_cuda_operand by_kept, by_reduced; /* the input; the second has no data and gives offsets */
    gh_cuda_operand result;
    void *partials;
    int64_t results, parts, part_length;
    double count, divisor; /* the elements in one result, and what their sum is divided by */
    bool squares, seeks_largest, gives_position;
} gh_cuda_reduction;

/* The rows are those of one slice. Operands: result, source, base. */
typedef struct gh_cuda_slices {
    gh_cuda_rows rows;
    gh_cuda_operand operands[3];
    int64_t slice_bytes[3];
    gh_cuda_indices index;
    int64_t index_count, limit;
    gh_cuda_blame blame;
    /* index_add: each slice's sources are sorted[starts[slice]] onwards. counts[limit] is the fill mark. */
    uint32_t *counts, *starts, *unsorted, *sorted;
} gh_cuda_slices;

/* Operands: result, x, then softmax's result or the incoming gradient, then a gradient's addend. Weight and
 * bias are side operands. */
typedef struct gh_cuda_row_work {
    gh_cuda_rows rows;
    gh_cuda_operand operands[4];
    gh_cuda_operand weight, bias;
    float eps;
} gh_cuda_row_work;

/* Operands: logits, their gradient. */
typedef struct gh_cuda_loss {
    gh_cuda_rows rows;
    gh_cuda_operand operands[2];
    gh_cuda_indices targets;
    float *losses, *log_sums, *loss, *divisor;
    const float *grad;
    int64_t ignore_index;
    int32_t reduction;
    float cap;
    gh_cuda_blame blame;
} gh_cuda_loss;

typedef struct gh_cuda_generation {
    gh_cuda_operand result;
    int64_t count;
    const uint64_t *start; /* may be NULL */
    uint64_t seed, draw;
    double alpha, beta;
    gh_kernel kernel;
} gh_cuda_generation;

/* Operands: parameter, gradient, and the state as side operands. */
typedef struct gh_cuda_update {
    gh_cuda_rows rows;
    gh_cuda_operand operands[4];
    const float *lr;
    const int64_t *step;
    float beta1, rate1, rate2, log_beta1, log_beta2, eps, weight_decay;
    bool nesterov, decoupled;
} gh_cuda_update;

typedef struct gh_cuda_matrices {
    char *data;
    int64_t batch_stride, row_stride, column_stride; /* in elements */
    gh_dtype dtype;
} gh_cuda_matrices;

/* result = alpha * a @ b + beta * c + bias, where a is m x k. With beta 0, c is not read. */
typedef struct gh_cuda_product {
    gh_cuda_matrices a, b, c, result;
    int64_t batches, m, n, k;
    float alpha, beta;
    void *bias; /* NULL, or n adjacent elements; gh_product takes none */
} gh_cuda_product;
