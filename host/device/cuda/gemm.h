/* Batches of matrix products through cuBLASLt, with cached plans. */
#pragma once
#include "device/cuda/operands.h"

gh_status gh_gemm_open(gh_gpu *gpu);
/* Also after a failed open. */
void gh_gemm_close(gh_gpu *gpu);

/* Whether a matrix of this size lies by rows or by columns, without overlap, as cuBLASLt needs. */
bool gh_gemm_takes(const gh_cuda_matrices *matrices, int64_t rows, int64_t columns);

/* a and b must have one type and be taken. The result lies by rows, and is of that type or f32. c is of the
 * result's type and may lie anyhow. A bias is of that type too, is aligned, and comes with a beta of 1.
 * What cuBLASLt has no algorithm for goes to our own gh_product. */
gh_status gh_queue_gemm(const gh_queue *queue, const gh_cuda_product *product);
