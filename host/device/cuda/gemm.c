/* cuBLASLt is column-major, so it is asked for the transposed result: b's transpose times a's. */
#include "device/cuda/gemm.h"

#include "device/cuda/launches.h"
#include "device/cuda/own_product.h"

#include <inttypes.h>
#include <stdio.h>

enum { WORKSPACE_BYTES = 32 << 20 };
enum { FIRST, SECOND, ADDEND, RESULT, OPERANDS };
/* Some algorithms lay the batch along a grid axis that ends at 65535. This count keeps parts aligned. */
enum { MOST_BATCHES = 255 * GH_ALIGNMENT_BYTES };

/* A matrix as it is stored, by columns. All fields have 64 bits, so that a key has no padding. */
typedef struct stored {
    int64_t type, rows, columns, pitch, batch_stride, is_transposed, alignment_bytes;
} stored;

typedef struct problem {
    stored operands[OPERANDS];
    int64_t batches, compute_type, has_bias;
} problem;

typedef struct plan {
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t layouts[OPERANDS];
    cublasLtMatmulHeuristicResult_t choice;
    bool has_algorithm;
    cublasStatus_t refusal; /* if it has none */
} plan;

static gh_status check(gh_gpu *gpu, cublasStatus_t status, const char *action)
{
    if (status == CUBLAS_STATUS_SUCCESS)
        return GH_OK;
    gh_set_error("cuBLASLt cannot %s: %s; %s", action, gh_lt.cublasLtGetStatusName(status),
                 status == CUBLAS_STATUS_ALLOC_FAILED ? "nvidia-smi shows what holds the GPU's memory"
                                                      : "gpuhost doctor checks that it fits the driver");
    return gh_gpu_library_failed(gpu);
}

/* Some releases call a product with a single row or column invalid. */
static bool is_refusal(cublasStatus_t status)
{
    return status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE;
}

gh_status gh_gemm_open(gh_gpu *gpu)
{
    return check(gpu, gh_lt.cublasLtCreate(&gpu->cublaslt), "start");
}

static void destroy_plan(void *value)
{
    plan *made = value;
    for (int i = 0; i < OPERANDS; i++)
        if (made->layouts[i])
            gh_lt.cublasLtMatrixLayoutDestroy(made->layouts[i]);
    if (made->operation)
        gh_lt.cublasLtMatmulDescDestroy(made->operation);
    free(made);
}

void gh_gemm_close(gh_gpu *gpu)
{
    gh_cache_clear(&gpu->product_plans, destroy_plan);
    if (gpu->cublaslt)
        gh_lt.cublasLtDestroy(gpu->cublaslt);
}

static bool lies_by_rows(const gh_cuda_matrices *matrices, int64_t rows, int64_t columns)
{
    return (matrices->column_stride == 1 || columns == 1) && (matrices->row_stride >= columns || rows == 1);
}

static gh_cuda_matrices transposed(gh_cuda_matrices matrices)
{
    return (gh_cuda_matrices){matrices.data, matrices.batch_stride, matrices.column_stride,
                              matrices.row_stride, matrices.dtype};
}

bool gh_gemm_takes(const gh_cuda_matrices *matrices, int64_t rows, int64_t columns)
{
    gh_cuda_matrices other_way = transposed(*matrices);
    return lies_by_rows(matrices, rows, columns) || lies_by_rows(&other_way, columns, rows);
}

/* The heuristic assumes 256 bytes unless told. Between 16 and that it makes no difference to it. */
static int64_t alignment_of(const void *data, int64_t batch_stride_bytes)
{
    uint64_t offsets = (uintptr_t)data | (uint64_t)batch_stride_bytes | GH_ALIGNMENT_BYTES;
    int64_t alignment = (int64_t)(offsets & -offsets);
    return alignment == GH_ALIGNMENT_BYTES || alignment < GH_CUDA_PACK_BYTES ? alignment : GH_CUDA_PACK_BYTES;
}

/* The transpose of a matrix of this size. */
static stored describe(const gh_cuda_matrices *matrices, int64_t batches, int64_t rows, int64_t columns)
{
    bool by_rows = lies_by_rows(matrices, rows, columns);
    stored made = {.type = matrices->dtype == GH_F32    ? CUDA_R_32F
                           : matrices->dtype == GH_BF16 ? CUDA_R_16BF
                                                        : CUDA_R_16F,
                   .rows = by_rows ? columns : rows,
                   .columns = by_rows ? rows : columns,
                   .pitch = by_rows ? matrices->row_stride : matrices->column_stride,
                   .batch_stride = batches > 1 ? matrices->batch_stride : 0,
                   .is_transposed = !by_rows};
    made.pitch = made.columns == 1 ? made.rows : made.pitch;
    made.alignment_bytes = alignment_of(matrices->data, made.batch_stride * gh_dtype_size(matrices->dtype));
    return made;
}

#define TRY_LT(call)                                                                                         \
    do {                                                                                                     \
        cublasStatus_t lt_status = (call);                                                                   \
        if (lt_status != CUBLAS_STATUS_SUCCESS)                                                              \
            return lt_status;                                                                                \
    } while (0)

/* cuBLASLt checks the width of every attribute. */
#define SET(kind, object, attribute, type, value)                                                            \
    TRY_LT(gh_lt.cublasLt##kind##SetAttribute(object, attribute, &(type){(type)(value)}, sizeof(type)))

static cublasStatus_t set_bias(const plan *made, const void *bias)
{
    return gh_lt.cublasLtMatmulDescSetAttribute(made->operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias,
                                                sizeof bias);
}

static cublasStatus_t make_descriptors(const problem *key, const void *bias, plan *made)
{
    TRY_LT(
        gh_lt.cublasLtMatmulDescCreate(&made->operation, (cublasComputeType_t)key->compute_type, CUDA_R_32F));
    SET(MatmulDesc, made->operation, CUBLASLT_MATMUL_DESC_TRANSA, int32_t,
        key->operands[FIRST].is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    SET(MatmulDesc, made->operation, CUBLASLT_MATMUL_DESC_TRANSB, int32_t,
        key->operands[SECOND].is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    if (key->has_bias) {
        SET(MatmulDesc, made->operation, CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t, CUBLASLT_EPILOGUE_BIAS);
        TRY_LT(set_bias(made, bias));
    }
    for (int i = 0; i < OPERANDS; i++) {
        const stored *matrix = &key->operands[i];
        TRY_LT(gh_lt.cublasLtMatrixLayoutCreate(&made->layouts[i], (cudaDataType)matrix->type,
                                                (uint64_t)matrix->rows, (uint64_t)matrix->columns,
                                                matrix->pitch));
        if (key->batches > 1) {
            SET(MatrixLayout, made->layouts[i], CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t, key->batches);
            SET(MatrixLayout, made->layouts[i], CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t,
                matrix->batch_stride);
        }
    }
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t choose_algorithm(gh_gpu *gpu, const problem *key, cublasLtMatmulPreference_t wishes,
                                       plan *made)
{
    static const cublasLtMatmulPreferenceAttributes_t alignments[OPERANDS] = {
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES};
    SET(MatmulPreference, wishes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t, WORKSPACE_BYTES);
    /* The other schemes add the parts of a split sum up in the result's type. */
    SET(MatmulPreference, wishes, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t,
        key->operands[RESULT].type == CUDA_R_32F ? CUBLASLT_REDUCTION_SCHEME_MASK
                                                 : CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    for (int i = 0; i < OPERANDS; i++)
        SET(MatmulPreference, wishes, alignments[i], uint32_t, key->operands[i].alignment_bytes);

    int count = 0;
    cublasStatus_t status = gh_lt.cublasLtMatmulAlgoGetHeuristic(
        gpu->cublaslt, made->operation, made->layouts[FIRST], made->layouts[SECOND], made->layouts[ADDEND],
        made->layouts[RESULT], wishes, 1, &made->choice, &count);
    made->has_algorithm =
        status == CUBLAS_STATUS_SUCCESS && count > 0 && made->choice.state == CUBLAS_STATUS_SUCCESS;
    made->refusal = status == CUBLAS_STATUS_SUCCESS ? CUBLAS_STATUS_NOT_SUPPORTED : status;
    return is_refusal(status) ? CUBLAS_STATUS_SUCCESS : status;
}

static gh_status find_plan(gh_gpu *gpu, const problem *key, const void *bias, plan **out)
{
    void **slot = gh_cache_slot(&gpu->product_plans, key, sizeof *key);
    if (!slot)
        return GH_ERR_HOST_MEMORY;
    if (!*slot) {
        plan *made = calloc(1, sizeof *made);
        if (!made)
            return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a product's plan");
        cublasLtMatmulPreference_t wishes = NULL;
        CUstreamCaptureMode mode = gh_gpu_begin_setup(gpu);
        cublasStatus_t status = make_descriptors(key, bias, made);
        if (status == CUBLAS_STATUS_SUCCESS)
            status = gh_lt.cublasLtMatmulPreferenceCreate(&wishes);
        if (status == CUBLAS_STATUS_SUCCESS) {
            status = choose_algorithm(gpu, key, wishes, made);
            gh_lt.cublasLtMatmulPreferenceDestroy(wishes);
        }
        gh_gpu_end_setup(gpu, mode);
        if (status != CUBLAS_STATUS_SUCCESS) {
            destroy_plan(made);
            (void)check(gpu, status, "plan a product");
            return GH_ERR_DEVICE;
        }
        *slot = made;
    }
    *out = *slot;
    return GH_OK;
}

/* c is absent or lies as the result does. A refusal is no failure, and is left in *outcome. */
static gh_status try_cublaslt(const gh_queue *queue, const gh_cuda_product *p, cublasStatus_t *outcome)
{
    bool has_addend = p->beta != 0, has_bias = p->bias;
    const gh_cuda_matrices *addend = has_addend ? &p->c : &p->result;
    problem key = {{describe(&p->b, p->batches, p->k, p->n), describe(&p->a, p->batches, p->m, p->k),
                    describe(addend, p->batches, p->m, p->n), describe(&p->result, p->batches, p->m, p->n)},
                   p->batches,
                   p->a.dtype == GH_F32 && queue->modes.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                             : CUBLAS_COMPUTE_32F,
                   has_bias};
    plan *found;
    GH_TRY(find_plan(queue->gpu, &key, p->bias, &found));
    *outcome = found->refusal;
    if (!found->has_algorithm)
        return GH_OK;

    size_t workspace_bytes = found->choice.workspaceSize;
    void *workspace =
        workspace_bytes ? queue->scratch->take_for_library(queue->scratch, (int64_t)workspace_bytes) : NULL;
    if (workspace_bytes && !workspace)
        return queue->gpu->death[0] ? GH_ERR_DEVICE : GH_ERR_DEVICE_MEMORY;
    CUstreamCaptureMode mode = gh_gpu_begin_setup(queue->gpu); /* A first call may load a kernel. */
    cublasStatus_t status = has_bias ? set_bias(found, p->bias) : CUBLAS_STATUS_SUCCESS;
    if (status == CUBLAS_STATUS_SUCCESS)
        status = gh_lt.cublasLtMatmul(
            queue->gpu->cublaslt, found->operation, &p->alpha, p->b.data, found->layouts[FIRST], p->a.data,
            found->layouts[SECOND], &p->beta, addend->data, found->layouts[ADDEND], p->result.data,
            found->layouts[RESULT], &found->choice.algo, workspace, workspace_bytes, queue->stream);
    gh_gpu_end_setup(queue->gpu, mode);
    if (workspace)
        queue->scratch->give_back(queue->scratch);
    *outcome = found->refusal = status;
    found->has_algorithm = !is_refusal(status);
    return is_refusal(status) ? GH_OK : check(queue->gpu, status, "multiply");
}

static bool has_bias_as_c(const gh_cuda_product *p)
{
    return !p->bias && p->beta == 1 && p->c.row_stride == 0 && p->c.column_stride == 1 &&
           (p->batches == 1 || p->c.batch_stride == 0) && (uintptr_t)p->c.data % GH_ALIGNMENT_BYTES == 0;
}

static bool lies_as_result(const gh_cuda_product *p)
{
    return (p->c.column_stride == 1 || p->n == 1) && (p->c.row_stride == p->result.row_stride || p->m == 1) &&
           (p->c.batch_stride == p->result.batch_stride || p->batches == 1);
}

/* Writes c, with the bias if there is one, into the result, which then serves as c. */
static gh_status seed_result(const gh_queue *queue, gh_cuda_product *p)
{
    gh_cuda_matrices bias = {p->bias, 0, 0, 1, p->result.dtype};
    gh_array result = gh_product_array(p, &p->result), c = gh_product_array(p, &p->c);
    gh_launch sum = {.kernel = GH_KERNEL_add, .inputs = {c, gh_product_array(p, &bias)}, .outputs = {result}};
    p->c = p->result;
    p->bias = NULL;
    return bias.data ? gh_queue_formula(queue, &sum) : gh_queue_copy(queue, &result, &c);
}

/* gh_product uses no tensor cores, so the user must hear of it. */
static void note_refusal(gh_device_info *info, const gh_cuda_product *p, cublasStatus_t refusal)
{
    if (!info->product_reason[0] && p->k > 0)
        snprintf(info->product_reason, sizeof info->product_reason,
                 "cuBLASLt answers %s for %s matrices of %" PRId64 " x %" PRId64 " by %" PRId64 " x %" PRId64,
                 gh_lt.cublasLtGetStatusName(refusal), gh_dtype_name(p->a.dtype), p->m, p->k, p->k, p->n);
}

static gh_status queue_part(const gh_queue *queue, gh_cuda_product p)
{
    cublasStatus_t outcome = CUBLAS_STATUS_NOT_SUPPORTED;
    bool fits = p.k > 0 && (p.m | p.n | p.k) <= INT32_MAX;
    if (fits && has_bias_as_c(&p)) {
        gh_cuda_product with_bias = p;
        with_bias.bias = p.c.data;
        with_bias.beta = 0;
        GH_TRY(try_cublaslt(queue, &with_bias, &outcome));
    } else if (fits && p.bias && lies_as_result(&p)) {
        GH_TRY(try_cublaslt(queue, &p, &outcome));
    }
    if (outcome == CUBLAS_STATUS_SUCCESS)
        return GH_OK;
    if (p.bias || (fits && p.beta != 0 && !lies_as_result(&p)))
        GH_TRY(seed_result(queue, &p));
    if (fits)
        GH_TRY(try_cublaslt(queue, &p, &outcome));
    if (outcome == CUBLAS_STATUS_SUCCESS)
        return GH_OK;
    note_refusal(queue->gpu->info, &p, outcome);
    return gh_queue_own_product(queue, &p);
}

gh_status gh_queue_gemm(const gh_queue *queue, const gh_cuda_product *product)
{
    for (int64_t first = 0; first < product->batches; first += MOST_BATCHES) {
        gh_cuda_product part = *product;
        part.batches = product->batches - first < MOST_BATCHES ? product->batches - first : MOST_BATCHES;
        gh_cuda_matrices *operands[] = {&part.a, &part.b, &part.c, &part.result};
        for (int i = 0; i < OPERANDS; i++)
            if (operands[i]->data)
                operands[i]->data += first * operands[i]->batch_stride * gh_dtype_size(operands[i]->dtype);
        GH_TRY(queue_part(queue, part));
    }
    return GH_OK;
}
