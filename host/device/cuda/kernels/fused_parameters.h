/* What the host passes to the kernels of rotary.cu and weighted_sum.cu. */
#pragma once
#include "device/cuda/kernels/parameters.h"

/* The rows are half rows. Operands: result, x, the incoming gradient, cos and sin. */
enum { GH_ROTARY_RESULT, GH_ROTARY_X, GH_ROTARY_GRAD, GH_ROTARY_COS, GH_ROTARY_SIN, GH_ROTARY_OPERANDS };
typedef struct gh_cuda_rotary {
    gh_cuda_rows rows;
    gh_cuda_operand operands[GH_ROTARY_OPERANDS];
    float direction, eps, gain;
} gh_cuda_rotary;

/* The operands are the launch's inputs and then its outputs. The forward kernels have four and two. */
typedef struct gh_cuda_weighted_sum {
    gh_cuda_rows rows;
    gh_cuda_operand operands[GH_WEIGHTED_INPUTS + GH_MAX_OUTPUTS];
    float numbers[2], eps;
} gh_cuda_weighted_sum;
