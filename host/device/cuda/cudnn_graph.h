/* A cuDNN operation graph over four-axis tensors: built, planned once, run many times. Building reports no
 * failure; the first one comes back from gh_cudnn_graph_plan. */
#pragma once
#include "device/cuda/cudnn_descriptors.h"

enum {
    GH_CUDNN_RANK = 4,
    GH_CUDNN_ALIGNMENT_BYTES = 16, /* promised for every tensor's address */
    GH_CUDNN_MAX_OPERATIONS = 48,
    GH_CUDNN_MAX_BINDINGS = 24,
};

typedef struct gh_cudnn_layout {
    cudnnDataType_t type;
    int64_t shape[GH_CUDNN_RANK], stride[GH_CUDNN_RANK];
} gh_cudnn_layout;

typedef struct gh_cudnn_tensor {
    cudnnBackendDescriptor_t descriptor;
    gh_cudnn_layout layout;
    /* May be NULL. Tensors that say how many of each sequence's rows, and columns, take part in a product. */
    cudnnBackendDescriptor_t used_rows, used_columns;
} gh_cudnn_tensor;

/* Where a tensor that is not virtual lies when the graph runs. */
typedef struct gh_cudnn_binding {
    enum { GH_CUDNN_IN_ARGUMENT, GH_CUDNN_IN_SCRATCH, GH_CUDNN_IN_CONSTANT } place;
    union {
        int32_t slot;
        int64_t offset_bytes;
        _Alignas(GH_CUDNN_ALIGNMENT_BYTES) float real;
        int32_t integer;
    };
} gh_cudnn_binding;

typedef struct gh_cudnn_graph {
    gh_cudnn_target target;
    gh_cudnn_pool pool;
    int64_t tensor_count, operation_count, binding_count;
    cudnnBackendDescriptor_t operations[GH_CUDNN_MAX_OPERATIONS];
    int64_t bound_ids[GH_CUDNN_MAX_BINDINGS];
    gh_cudnn_binding bindings[GH_CUDNN_MAX_BINDINGS];
    int64_t scratch_tensor_bytes, workspace_bytes; /* a run's scratch memory holds them in this order */
    cudnnBackendDescriptor_t plan;
} gh_cudnn_graph;

void gh_cudnn_graph_init(gh_cudnn_graph *graph, const gh_cudnn_target *target);
void gh_cudnn_graph_release(gh_cudnn_graph *graph);

gh_cudnn_layout gh_cudnn_row_major(cudnnDataType_t type, int64_t batch, int64_t heads, int64_t rows,
                                   int64_t columns);
/* The same memory with the last two axes exchanged. */
gh_cudnn_layout gh_cudnn_transposed(gh_cudnn_layout layout);

/* Device memory whose address a run finds in arguments[slot]. */
gh_cudnn_tensor gh_cudnn_argument(gh_cudnn_graph *graph, int32_t slot, gh_cudnn_layout layout);
/* A float in host memory, likewise. It is read as the run is queued. */
gh_cudnn_tensor gh_cudnn_float_argument(gh_cudnn_graph *graph, int32_t slot);
gh_cudnn_tensor gh_cudnn_float_constant(gh_cudnn_graph *graph, float value);
gh_cudnn_tensor gh_cudnn_int_constant(gh_cudnn_graph *graph, int32_t value);
/* Row-major floats in the run's scratch memory. */
gh_cudnn_tensor gh_cudnn_scratch(gh_cudnn_graph *graph, const int64_t shape[GH_CUDNN_RANK]);
/* An intermediate value, which cuDNN need not store. */
gh_cudnn_tensor gh_cudnn_virtual(gh_cudnn_graph *graph, gh_cudnn_layout layout);

/* Each of these adds an operation that writes `result`, and returns that. */

typedef struct gh_cudnn_formula {
    cudnnPointwiseMode_t mode;
    cudnnDataType_t math_type;
    gh_cudnn_tensor x, b, t; /* named as in cuDNN; those that the mode does not take are left zero */
    int64_t axis;            /* for CUDNN_POINTWISE_GEN_INDEX */
} gh_cudnn_formula;

gh_cudnn_tensor gh_cudnn_pointwise(gh_cudnn_graph *graph, gh_cudnn_formula formula, gh_cudnn_tensor result);
/* The result uses the rows that `a` does, and the columns that `b` does. */
gh_cudnn_tensor gh_cudnn_matmul(gh_cudnn_graph *graph, gh_cudnn_tensor a, gh_cudnn_tensor b,
                                gh_cudnn_tensor result);
/* Along the axes on which `result` is shorter. */
gh_cudnn_tensor gh_cudnn_reduce(gh_cudnn_graph *graph, cudnnReduceTensorOp_t reduction, gh_cudnn_tensor x,
                                gh_cudnn_tensor result);
/* x's elements as they lie, seen through the layout of `result`. */
gh_cudnn_tensor gh_cudnn_reshape(gh_cudnn_graph *graph, gh_cudnn_tensor x, gh_cudnn_tensor result);

/* Compiles the first engine that cuDNN's heuristics propose and that accepts the graph. */
gh_status gh_cudnn_graph_plan(gh_cudnn_graph *graph);

/* Queues a planned graph on the handle's stream. `scratch` is aligned to 256 bytes. */
gh_status gh_cudnn_graph_run(const gh_cudnn_graph *graph, void *const *arguments, void *scratch);
