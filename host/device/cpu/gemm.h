/* Matrix products through oneDNN 2 or 3. They raise the shield of shield.h; the launch's end lowers it. */
#pragma once
#include "device/cpu/cpu.h"

/* One of the two strides is 1, and the other at least the length that it steps over. */
typedef struct gh_matrix {
    void *data;
    int64_t row_stride, column_stride;
} gh_matrix;

/* c = alpha * a @ b + beta * c, with a of m by k and b of k by n. No size is 0, and c is row-major. */
typedef struct gh_gemm {
    gh_dtype dtype;
    int64_t m, n, k;
    gh_matrix a, b, c;
    float alpha, beta;
    bool is_wide; /* c is f32, though a and b are not */
} gh_gemm;

/* Runs a matmul primitive on as many threads as OpenMP now offers the caller. The primitive is kept in
 * *cache, which starts as NULL and belongs to one thread at a time. */
gh_status gh_gemm_run(gh_gemm_cache **cache, const gh_gemm *gemm);
void gh_gemm_cache_destroy(gh_gemm_cache *cache);

/* The same for f32 with no primitive to look up, which suits tiles of ever-changing sizes. */
gh_status gh_gemm_run_tile(const gh_gemm *gemm);

/* Whether the processor multiplies bf16 in hardware. */
bool gh_gemm_has_bf16(void);

/* Such as "oneDNN 2.6.3". */
void gh_gemm_library(char *text, size_t size_bytes);
