/* The fake cuBLASLt against a plain product. With FAKE_CUDA set, the tests of that setting run instead. */
#include "buffers.h"

#include <cublasLt.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { A, B, C, D, MATRIX_COUNT, WORKSPACE_BYTES = 1 << 18 };

typedef struct problem {
    gh_dtype input, output;
    int64_t m, n, k, padding; /* of each leading dimension */
    int32_t batches;
    bool transpose_a, transpose_b, shares_a, has_bias, tf32;
    float beta;
} problem;

typedef struct matrix {
    buffer memory;
    int64_t ld, batch_stride;
    cublasLtMatrixLayoutOpaque_t layout;
} matrix;

/* Everything that a call takes, for a test to spoil. */
typedef struct call {
    problem problem;
    matrix matrices[MATRIX_COUNT];
    buffer bias, workspace;
    size_t workspace_bytes;
    cublasLtMatmulDescOpaque_t operation;
    cublasLtMatmulPreferenceOpaque_t preference;
    cublasLtMatmulHeuristicResult_t choice;
    int choice_count;
} call;

static const float alpha = 0.5F;
static const problem small = {GH_BF16, GH_BF16, 24, 16, 8, .batches = 1};
static const problem deep = {GH_BF16, GH_BF16, 19, 7, 600, .batches = 2};
static cublasLtHandle_t handle;

#define assert_success(call) assert_int_equal(call, CUBLAS_STATUS_SUCCESS)
#define SET(kind, descriptor, attribute, type, value)                                                        \
    assert_success(                                                                                          \
        cublasLt##kind##SetAttribute(descriptor, CUBLASLT_##attribute, &(type){value}, sizeof(type)))

static matrix make_matrix(problem p, gh_dtype dtype, int64_t rows, int64_t cols, bool transposed, bool shared)
{
    int64_t stored_rows = transposed ? cols : rows, stored_cols = transposed ? rows : cols;
    int64_t ld = stored_rows + p.padding, size = ld * stored_cols + p.padding;
    matrix x = {.memory = random_buffer(dtype, size * (shared ? 1 : p.batches)), ld, shared ? 0 : size};
    cudaDataType half_type = dtype == GH_F16 ? CUDA_R_16F : CUDA_R_16BF;
    assert_success(cublasLtMatrixLayoutInit(&x.layout, dtype == GH_F32 ? CUDA_R_32F : half_type, stored_rows,
                                            stored_cols, ld));
    SET(MatrixLayout, &x.layout, MATRIX_LAYOUT_BATCH_COUNT, int32_t, p.batches);
    SET(MatrixLayout, &x.layout, MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t, x.batch_stride);
    return x;
}

static call prepare(problem p)
{
    call c = {p,
              {make_matrix(p, p.input, p.m, p.k, p.transpose_a, p.shares_a),
               make_matrix(p, p.input, p.k, p.n, p.transpose_b, false),
               make_matrix(p, p.output, p.m, p.n, false, false),
               make_matrix(p, p.output, p.m, p.n, false, false)},
              .bias = random_buffer(p.output, p.m)};
    assert_success(cublasLtMatmulDescInit(
        &c.operation, p.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F));
    SET(MatmulDesc, &c.operation, MATMUL_DESC_TRANSA, int32_t, p.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N);
    SET(MatmulDesc, &c.operation, MATMUL_DESC_TRANSB, int32_t, p.transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N);
    if (p.has_bias) {
        SET(MatmulDesc, &c.operation, MATMUL_DESC_EPILOGUE, uint32_t, CUBLASLT_EPILOGUE_BIAS);
        SET(MatmulDesc, &c.operation, MATMUL_DESC_BIAS_POINTER, void *, c.bias.device);
    }
    assert_success(cublasLtMatmulPreferenceInit(&c.preference));
    return c;
}

static void offer_workspace(call *c)
{
    c->workspace = random_buffer(GH_F32, WORKSPACE_BYTES / sizeof(float) + 64);
    c->workspace_bytes = WORKSPACE_BYTES;
    SET(MatmulPreference, &c->preference, MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t, WORKSPACE_BYTES);
    SET(MatmulPreference, &c->preference, MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t,
        CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
}

static cublasStatus_t choose(call *c)
{
    matrix *x = c->matrices;
    return cublasLtMatmulAlgoGetHeuristic(handle, &c->operation, &x[A].layout, &x[B].layout, &x[C].layout,
                                          &x[D].layout, &c->preference, 1, &c->choice, &c->choice_count);
}

static cublasStatus_t multiply(call *c)
{
    matrix *x = c->matrices;
    return cublasLtMatmul(handle, &c->operation, &alpha, x[A].memory.device, &x[A].layout, x[B].memory.device,
                          &x[B].layout, &c->problem.beta, x[C].memory.device, &x[C].layout,
                          x[D].memory.device, &x[D].layout, &c->choice.algo, c->workspace.device,
                          c->workspace_bytes, NULL);
}

static cublasStatus_t choose_and_multiply(call *c)
{
    assert_success(choose(c));
    assert_int_equal(c->choice_count, 1);
    return multiply(c);
}

static float *at(const matrix *x, int64_t batch, int64_t row, int64_t col, bool transposed)
{
    return &x->memory.values[batch * x->batch_stride + (transposed ? row * x->ld + col : col * x->ld + row)];
}

static double expected_at(const call *c, int64_t batch, int64_t row, int64_t col)
{
    const problem *p = &c->problem;
    double sum = 0;
    for (int64_t i = 0; i < p->k; i++)
        sum += (double)*at(&c->matrices[A], batch, row, i, p->transpose_a) *
               *at(&c->matrices[B], batch, i, col, p->transpose_b);
    sum = alpha * sum + (p->has_bias ? c->bias.values[row] : 0);
    return p->beta == 0 ? sum : sum + p->beta * *at(&c->matrices[C], batch, row, col, false);
}

/* Padding must keep its values too. */
static void check_product(call *c)
{
    const problem *p = &c->problem;
    buffer result = c->matrices[D].memory;
    matrix expected = c->matrices[D];
    expected.memory.values =
        memcpy(test_malloc(result.count * sizeof(float)), result.values, result.count * sizeof(float));
    for (int64_t batch = 0; batch < p->batches; batch++)
        for (int64_t i = 0; i < p->m * p->n; i++)
            *at(&expected, batch, i % p->m, i / p->m, false) =
                (float)expected_at(c, batch, i % p->m, i / p->m);
    assert_success(choose_and_multiply(c));
    download(result);
    for (int64_t i = 0; i < result.count; i++) {
        double value = expected.memory.values[i];
        assert_near(result.values[i], value, fabs(value) * rounding_error(p->output) + 2e-5);
    }
    test_free(expected.memory.values);
}

static void multiplies_every_type_and_transpose(void **state)
{
    const gh_dtype types[][2] = {
        {GH_F32, GH_F32}, {GH_BF16, GH_BF16}, {GH_F16, GH_F16}, {GH_BF16, GH_F32}, {GH_F16, GH_F32}};
    for (size_t i = 0; i < sizeof types / sizeof *types; i++)
        for (int flags = 0; flags < 8; flags++) {
            call c =
                prepare((problem){types[i][0], types[i][1], 37, 5, 21, .padding = 3, .batches = 3,
                                  .transpose_a = flags & 1, .transpose_b = flags & 2, .shares_a = flags == 5,
                                  .has_bias = flags & 4, .beta = (float)(flags % 3)});
            check_product(&c);
        }
}

static void accumulates_in_place(void **state)
{
    call c = prepare(small);
    c.problem.beta = 1;
    c.matrices[C] = c.matrices[D];
    check_product(&c);
}

static void does_not_read_c_when_beta_is_zero(void **state)
{
    call c = prepare(small);
    c.matrices[C].memory.values[0] = NAN;
    upload(c.matrices[C].memory);
    check_product(&c);
}

static void splits_deep_products_only_given_a_workspace(void **state)
{
    call whole = prepare(deep), split = prepare(deep);
    offer_workspace(&split);
    check_product(&whole);
    check_product(&split);
    assert_int_equal(whole.choice.workspaceSize, 0);
    assert_true(split.choice.workspaceSize > 0);
}

static void tf32_keeps_ten_bits_of_each_factor(void **state)
{
    for (int tf32 = 0; tf32 < 2; tf32++) {
        call c = prepare((problem){GH_F32, GH_F32, 1, 1, 1, .batches = 1, .tf32 = tf32});
        c.matrices[A].memory.values[0] = 1 + 0x1p-10F + 0x1p-12F;
        c.matrices[B].memory.values[0] = 2;
        upload(c.matrices[A].memory);
        upload(c.matrices[B].memory);
        assert_success(choose_and_multiply(&c));
        download(c.matrices[D].memory);
        assert_near(c.matrices[D].memory.values[0], 1 + 0x1p-10 + (tf32 ? 0 : 0x1p-12), 0);
    }
}

static void refuses_attributes_of_the_wrong_width(void **state)
{
    call c = prepare(small);
    int64_t wide = 1;
    int32_t narrow = 1;
    assert_int_equal(cublasLtMatrixLayoutSetAttribute(&c.matrices[A].layout,
                                                      CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &wide, sizeof wide),
                     CUBLAS_STATUS_INVALID_VALUE);
    assert_int_equal(cublasLtMatmulPreferenceSetAttribute(
                         &c.preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &narrow, sizeof narrow),
                     CUBLAS_STATUS_INVALID_VALUE);
}

static void refuses_descriptors_that_do_not_fit(void **state)
{
    call good = prepare(small), bad[] = {good, good, good, good, good, good, good};
    SET(MatrixLayout, &bad[0].matrices[A].layout, MATRIX_LAYOUT_LD, int64_t, small.m - 1);
    SET(MatrixLayout, &bad[1].matrices[B].layout, MATRIX_LAYOUT_BATCH_COUNT, int32_t, 2);
    SET(MatmulDesc, &bad[2].operation, MATMUL_DESC_TRANSA, int32_t, CUBLAS_OP_T);
    SET(MatrixLayout, &bad[3].matrices[B].layout, MATRIX_LAYOUT_TYPE, uint32_t, CUDA_R_16F);
    SET(MatrixLayout, &bad[4].matrices[D].layout, MATRIX_LAYOUT_TYPE, uint32_t, CUDA_R_32F);
    SET(MatmulDesc, &bad[5].operation, MATMUL_DESC_SCALE_TYPE, int32_t, CUDA_R_16BF);
    SET(MatmulDesc, &bad[6].operation, MATMUL_DESC_COMPUTE_TYPE, int32_t, CUBLAS_COMPUTE_32F_FAST_TF32);
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        assert_int_equal(choose(&bad[i]), i < 3 ? CUBLAS_STATUS_INVALID_VALUE : CUBLAS_STATUS_NOT_SUPPORTED);
}

static void holds_operands_to_the_alignment_that_was_promised(void **state)
{
    problem padded = small;
    padded.padding = 8;
    call c = prepare(padded);
    c.matrices[A].memory.device += 16;
    c.matrices[A].memory.values += 8;
    assert_int_equal(choose_and_multiply(&c), CUBLAS_STATUS_NOT_SUPPORTED);
    SET(MatmulPreference, &c.preference, MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, uint32_t, 16);
    check_product(&c);
}

static void refuses_an_algo_chosen_for_other_descriptors(void **state)
{
    call c = prepare(small), other = prepare(deep);
    assert_success(choose(&other));
    c.choice = other.choice;
    assert_int_equal(multiply(&c), CUBLAS_STATUS_NOT_SUPPORTED);
}

static void refuses_memory_that_is_not_fit_for_the_call(void **state)
{
    call good = prepare(deep);
    offer_workspace(&good);
    assert_success(choose_and_multiply(&good));
    call bad[] = {good, good, good, good, good};
    bad[0].workspace_bytes = good.choice.workspaceSize - 1;
    bad[1].workspace.device += 128;
    bad[2].matrices[A].memory.device += 256;
    bad[3].matrices[B].memory.device = (char *)good.matrices[B].memory.values;
    bad[4].matrices[D].memory.device = good.matrices[A].memory.device;
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        assert_int_equal(multiply(&bad[i]), CUBLAS_STATUS_INVALID_VALUE);
}

static void finds_no_algo_when_told_to_refuse(void **state)
{
    problem biased = small;
    biased.has_bias = true;
    call plain = prepare(small), with_bias = prepare(biased);
    const char *setting = getenv("FAKE_CUDA");
    assert_success(choose(&plain));
    assert_success(choose(&with_bias));
    assert_int_equal(plain.choice_count, setting && strcmp(setting, "lt_refuses_bias") == 0);
    assert_int_equal(with_bias.choice_count, 0);
}

static int create_handle(void **state)
{
    bool needs_context = cublasLtCreate(&handle) == CUBLAS_STATUS_NOT_INITIALIZED;
    return !needs_context || make_context_current(state) || cublasLtCreate(&handle);
}

static int destroy_handle(void **state)
{
    return cublasLtDestroy(handle);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_teardown(name, free_buffers)
    const struct CMUnitTest refusing[] = {TEST(finds_no_algo_when_told_to_refuse)};
    const struct CMUnitTest tests[] = {
        TEST(multiplies_every_type_and_transpose),
        TEST(accumulates_in_place),
        TEST(does_not_read_c_when_beta_is_zero),
        TEST(splits_deep_products_only_given_a_workspace),
        TEST(tf32_keeps_ten_bits_of_each_factor),
        TEST(refuses_attributes_of_the_wrong_width),
        TEST(refuses_descriptors_that_do_not_fit),
        TEST(holds_operands_to_the_alignment_that_was_promised),
        TEST(refuses_an_algo_chosen_for_other_descriptors),
        TEST(refuses_memory_that_is_not_fit_for_the_call),
    };
    const char *setting = getenv("FAKE_CUDA");
    if (setting && *setting)
        return cmocka_run_group_tests(refusing, create_handle, destroy_handle);
    return cmocka_run_group_tests(tests, create_handle, destroy_handle);
}
