/* What the host passes to the kernels of pool.cu and batch_norm.cu, which come in the variants of
 * parameters.h. */
#pragma once
#include "device/cuda/kernels/parameters.h"

/* The operands' axes are batch, height, width and channel. A thread has one pack of one written pixel. */
typedef struct gh_cuda_pool {
    gh_cuda_operand image, pooled; /* with no `pooled`, the forward kernel only finds the winners */
    void *winners; /* NULL, or each maximum's place in its window, in the order of the threads */
    int64_t images, channels, image_extent[2], pooled_extent[2];
    int32_t size[2], stride[2], padding[2];
    bool by_channels; /* neighbouring threads have neighbouring channels, rather than pixels */
} gh_cuda_pool;

/* The rows are pixels. A block's columns (columns.cuh) are neighbouring packs of channels, and it has one of
 * `parts` shares of the pixels. Operands: x, the incoming gradient, what is written. */
typedef struct gh_cuda_batch_norm {
    gh_cuda_rows rows;
    gh_cuda_operand operands[3];
    gh_cuda_operand mean, variance, weight, bias;
    float *statistics; /* the moments or the scaling */
    float *weight_grad, *bias_grad;
    double *partials; /* two sums for each channel of each part */
    int64_t parts;
    gh_batch_norm_attrs attrs;
} gh_cuda_batch_norm;

enum { GH_CUDA_CHANNEL_THREADS = 32 }; /* the most columns that such a block has */
