/* What the host passes to each kernel: one struct, by value.
 *
 * Most kernels come in variants, which end their names. f32, bf16 and f16 move 16-byte packs of that type:
 * their rows must start on 16 bytes and have adjacent elements. vec4 likewise moves packs of four elements,
 * and each operand has its own type: any float, and in formulas also bool. They may read, but never write,
 * the rest of a row's last pack. `any` takes any types and strides, one element at a time, and `integers` is
 * the same in int64_t. */
#pragma once
#include "device/launch.h"

enum {
    GH_CUDA_BLOCK = 256,       /* threads */
    GH_CUDA_LONE_BLOCK = 1024, /* threads of a kernel that is one block */
    GH_CUDA_PACK_BYTES = 16,
    GH_CUDA_PACKS = 2,          /* for each thread of a kernel that works element by element */
    GH_CUDA_ROW_BATCH = 4,      /* packs that a thread fetches at once from a row that it shares */
    GH_CUDA_HELD_ELEMENTS = 32, /* that a thread of a norm or a softmax keeps in registers */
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

/* A formula of numbers has kernels of its own for f32 and bf16, and those listed here for f16. Copies,
 * comparisons and `where` have their own vec4, and copies their own `any`. The rest share gh_unary, gh_binary
 * and gh_ternary, whose `any` serves integers too. */
#define GH_CUDA_F16_FORMULAS(X) X(copy) X(add) X(mul) X(relu) X(silu) X(gelu) X(gelu_tanh)

enum { GH_CUDA_FILL_STRETCH = 512 /* elements */, GH_CUDA_FILL_ROWS = 8 };

/* Operands: result, a, b, c. An input may also be the same all along a row: in f32 or the variant's type,
 * and for vec4 in any. */
typedef struct gh_cuda_formula {
    gh_cuda_rows rows;
    gh_cuda_operand operands[4];
    float numbers[3];
    int64_t integers[3];
    gh_kernel kernel;
    bool on_integers;
    gh_cuda_blame blame;
} gh_cuda_formula;

/* Operands: result, source; `batches` and their strides are those of the other axes. Of the two axes that
 * change places, each operand has one as its adjacent elements. A block takes a tile. */
enum { GH_CUDA_LONG, GH_CUDA_SHORT };
enum {
    GH_CUDA_TRANSPOSED_BAND = 256, /* a tile's long side is whole bands of this length */
    GH_CUDA_TRANSPOSED_LINES = 32, /* the most that its bands times its short side may be */
};

typedef struct gh_cuda_transpose {
    gh_cuda_rows batches;
    gh_cuda_operand operands[2];
    int64_t axis_bytes[2][2]; /* by operand and axis */
    int64_t lengths[2];
    uint32_t tile_lengths[2], tiles[2];
    int32_t adjacent_axis_of_result;
} gh_cuda_transpose;

/* "along" has its rows among the reduced axes and "across" among the kept ones; the other side's axes are all
 * leading. With several parts, results wait in `partials` for the finishing kernel. */
typedef struct gh_cuda_reduction {
    gh_cuda_rows kept, reduced;
    gh_cuda_operand by_kept, by_reduced; /* the input, with the strides of those axes */
    gh_cuda_operand result;
    void *partials;
    int64_t results, parts, part_length;
    int64_t part_blocks;   /* across: the blocks that share the results of one part */
    double count, divisor; /* the elements in one result, and what their sum is divided by */
    bool squares, seeks_largest, gives_position;
} gh_cuda_reduction;

enum { GH_CUDA_MOST_UNCROWDED = 64 }; /* sources of one slice of index_add */

typedef struct gh_cuda_listed {
    uint32_t sources, crowded;
} gh_cuda_listed;

/* The rows are those of one slice. Operands: result, source, base. */
typedef struct gh_cuda_slices {
    gh_cuda_rows rows;
    gh_cuda_operand operands[3];
    int64_t slice_bytes[3];
    gh_cuda_indices index;
    int64_t index_count, limit;
    gh_cuda_blame blame;
    /* index_add: each slice's sources are sorted[starts[slice]] onwards, and their groups likewise. */
    uint32_t *counts, *group_counts, *starts, *groups, *sorted;
    int64_t *crowded; /* those slices, in any order */
    gh_cuda_listed *totals;
    uint32_t crowd_blocks; /* the grid's first, which add up the crowded slices */
} gh_cuda_slices;

/* Operands: result, x, then softmax's result or the incoming gradient, then a gradient's addend. */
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

/* Operands: parameter, gradient, and the state. */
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
