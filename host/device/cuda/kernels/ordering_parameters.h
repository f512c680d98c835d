/* What the host passes to the kernels of device/launch_ordering.h; see parameters.h. */
#pragma once
#include "device/cuda/kernels/parameters.h"

enum {
    GH_CUDA_TILE_ITEMS = 8, /* for each thread of a block that sorts or scans */
    GH_CUDA_TILE_LENGTH = GH_CUDA_BLOCK * GH_CUDA_TILE_ITEMS,
};

/* Operands: x, values (may be absent), positions. A row is cut into `runs` of run_length elements, each of
 * which keeps its `wanted` first items, in order. A pass reads them from `from`, joins `ways` of them and
 * writes them to `to`; the last pass has no `to`, and writes the results. */
typedef struct gh_cuda_sort {
    gh_cuda_rows rows;
    gh_cuda_operand operands[3];
    const void *from;
    void *to;
    int64_t wanted, runs, run_length, ways;
    bool descending;
} gh_cuda_sort;

/* Operands: x, result. A block takes one part of a row. With several parts, `totals` has the sum of each. */
typedef struct gh_cuda_scan {
    gh_cuda_rows rows;
    gh_cuda_operand operands[2];
    void *totals;
    int64_t parts, part_length;
} gh_cuda_scan;

/* Operands: the one that the index points into, the one with the index's shape (absent for a number), the
 * index, and, if the index has been sorted along the axis, where each of its elements came from. All have
 * stride 0 for the axis here, and their real one in axis_bytes. */
enum { GH_CUDA_PICKED, GH_CUDA_LISTED, GH_CUDA_INDEX, GH_CUDA_ORDER, GH_CUDA_INDEXING_OPERANDS };

typedef struct gh_cuda_indexing {
    gh_cuda_rows rows;
    gh_cuda_operand operands[GH_CUDA_INDEXING_OPERANDS];
    int64_t axis_bytes[GH_CUDA_INDEXING_OPERANDS];
    int64_t length, limit; /* the sizes of the axis in the index and in what it points into */
    int64_t inner;         /* elements under one position of the axis */
    int64_t parts;         /* index_copy: blocks for each slice */
    bool *rises;           /* index_copy: NULL, or whether each index is above the one before */
    double number;
    bool is_unique;
    gh_cuda_blame blame;
} gh_cuda_indexing;

/* Operands: weights or x, and the result. `work` has an i64 sum or an f32 score for each weight. */
typedef struct gh_cuda_sampling {
    gh_cuda_rows rows;
    gh_cuda_operand operands[2];
    void *work;
    const uint64_t *start; /* may be NULL */
    uint64_t seed, draw;
    int64_t count;
    float p, scale;
    gh_cuda_blame blame;
} gh_cuda_sampling;
