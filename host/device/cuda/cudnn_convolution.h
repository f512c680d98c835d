/* A convolution or one of its gradients as a cuDNN graph of one operation, through the backend API. */
#pragma once
#include "device/cuda/cudnn_graph.h"
#include "device/images.h"

/* What an engine must be like. */
typedef struct gh_cudnn_demands {
    bool allows_tf32;
    int64_t most_workspace_bytes;
} gh_cudnn_demands;

/* Adds the operation to an empty graph. The arrays are dense, all row-major or all channels-last. A run's
 * arguments are their addresses, in the order of their roles. */
void gh_cudnn_convolution_build(gh_cudnn_graph *graph, const gh_convolution *convolution);

/* Plans that graph with the first engine of cuDNN's heuristics that multiplies and adds directly, in f32 and
 * in a fixed order. Failing that, it takes any that keeps the inputs' precision, and *repeats may become
 * false. */
gh_status gh_cudnn_convolution_plan(gh_cudnn_graph *graph, gh_dtype dtype, gh_cudnn_demands demands,
                                    bool *repeats);
