/* What the host passes to the kernels of muon.cu. */
#pragma once
#include "device/cuda/kernels/parameters.h"

/* The rows and operands are those of one matrix, and `starts` says where each matrix of the stack begins.
 * Operands: direction, then momentum and gradient, or parameter. */
typedef struct gh_cuda_muon {
    gh_cuda_rows rows;
    gh_cuda_operand operands[3];
    char *starts[3][GH_MAX_LISTED];
    uint32_t matrix_blocks, matrix_shares; /* the second: the blocks that muon_momentum had */
    float *energies;                       /* of each block, or of each line */
    float *moments[GH_MAX_LISTED];
    int64_t lines, line_length;
    const float *lr;
    double lr_scale;
    float momentum, rate, weight_decay;
    bool by_rows;
} gh_cuda_muon;
