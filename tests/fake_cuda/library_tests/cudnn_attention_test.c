/* The host's attention graphs, evaluated by the fake cuDNN, against plain loops. With FAKE_CUDA set, the test
 * of that setting runs instead. */
#include "cudnn_target.h"
#include "device/cuda/cudnn_attention.h"

#include <math.h>
#include <stdlib.h>

enum { BATCH = 2, MAX_KEYS = 64, NO_WINDOW = -1 };
enum { Q, K, V, GRAD, RESULT, LOGSUMEXP, Q_GRAD, K_GRAD, V_GRAD, OPERAND_COUNT };

typedef struct problem {
    gh_dtype dtype;
    int64_t heads, key_heads, queries, keys, channels, value_channels;
    bool causal;
    int64_t window, most_workspace_bytes;
} problem;

/* For those that are written, `expected` is laid out like the memory. */
typedef struct operand {
    buffer memory;
    gh_array array;
    double *expected;
} operand;

static const double scale = 0.7;
static const problem windowed = {GH_BF16, 6, 2, 19, 33, 16, 24, true, 5, 0};

/* Stored as batch, position, head, channel, with a gap after the channels. */
static operand make_operand(problem p, int64_t heads, int64_t positions, int64_t channels, int64_t gap)
{
    int64_t row = channels + gap;
    buffer memory = random_buffer(p.dtype, BATCH * positions * heads * row);
    gh_array array = {memory.device,
                      p.dtype,
                      4,
                      {BATCH, heads, positions, channels},
                      {positions * heads * row, row, heads * row, 1}};
    return (operand){memory, array, test_calloc(memory.count, sizeof(double))};
}

static operand make_logsumexp(problem p)
{
    buffer memory = random_buffer(GH_F32, BATCH * p.heads * p.queries);
    gh_array array = {
        memory.device, GH_F32, 3, {BATCH, p.heads, p.queries}, {p.heads * p.queries, p.queries, 1}};
    return (operand){memory, array, test_calloc(memory.count, sizeof(double))};
}

static int64_t offset(const operand *x, int64_t batch, int64_t head, int64_t position)
{
    return batch * x->array.stride[0] + head * x->array.stride[1] + position * x->array.stride[2];
}

static double dot(const float *a, const float *b, int64_t count)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

static void add_scaled(double *sums, double factor, const float *terms, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        sums[i] += factor * terms[i];
}

static void expect_for_query(problem p, const operand *x, int64_t batch, int64_t head, int64_t query)
{
    int64_t key_head = head / (p.heads / p.key_heads), own_key = query + p.keys - p.queries;
#define FOR_QUERY(name, field) (x[name].field + offset(&x[name], batch, head, query))
#define FOR_KEY(name, field) (x[name].field + offset(&x[name], batch, key_head, key))
    const float *q = FOR_QUERY(Q, memory.values), *grad = FOR_QUERY(GRAD, memory.values);
    double powers[MAX_KEYS], weight_grads[MAX_KEYS], total = 0, mean = 0;
    for (int64_t key = 0; key < p.keys; key++) {
        bool hidden = (p.causal && key > own_key) || (p.window != NO_WINDOW && own_key - key > p.window);
        powers[key] = hidden ? 0 : exp(scale * dot(q, FOR_KEY(K, memory.values), p.channels));
        weight_grads[key] = dot(grad, FOR_KEY(V, memory.values), p.value_channels);
        total += powers[key];
        mean += powers[key] * weight_grads[key];
    }
    *FOR_QUERY(LOGSUMEXP, expected) = log(total);
    for (int64_t key = 0; key < p.keys; key++) {
        double weight = powers[key] / total,
               product_grad = scale * weight * (weight_grads[key] - mean / total);
        add_scaled(FOR_QUERY(RESULT, expected), weight, FOR_KEY(V, memory.values), p.value_channels);
        add_scaled(FOR_QUERY(Q_GRAD, expected), product_grad, FOR_KEY(K, memory.values), p.channels);
        add_scaled(FOR_KEY(K_GRAD, expected), product_grad, q, p.channels);
        add_scaled(FOR_KEY(V_GRAD, expected), weight, grad, p.value_channels);
    }
}

/* The largest error, as a share of the largest expected value or of 1. */
static double error_of(const operand *x)
{
    double error = 0, largest = 1;
    download(x->memory);
    for (int64_t i = 0; i < x->memory.count; i++) {
        assert_true(isfinite(x->memory.values[i]));
        error = fmax(error, fabs(x->memory.values[i] - x->expected[i]));
        largest = fmax(largest, fabs(x->expected[i]));
    }
    return error / largest;
}

/* With a limit on the workspace, the plan is a repeatable one. */
static gh_status run(const gh_launch *launch, int64_t most_bytes)
{
    gh_cudnn_attention *plan;
    assert_null(gh_cudnn_attention_obstacle(launch));
    gh_status status = most_bytes > 0 ? gh_cudnn_attention_plan_repeatable(&target, launch, most_bytes, &plan)
                                      : gh_cudnn_attention_plan(&target, launch, &plan);
    if (status != GH_OK)
        return status;
    buffer scratch = random_buffer(GH_F32, gh_cudnn_attention_scratch_bytes(plan) / element_bytes(GH_F32));
    assert_ok(gh_cudnn_attention_run(plan, launch, scratch.device));
    assert_int_equal(cuCtxSynchronize(), CUDA_SUCCESS);
    gh_cudnn_attention_destroy(plan);
    return GH_OK;
}

/* Runs both ways, and gives the error of each operand that is written. */
static gh_status measure(problem p, double errors[OPERAND_COUNT])
{
    const operand x[OPERAND_COUNT] = {
        [Q] = make_operand(p, p.heads, p.queries, p.channels, 8),
        [K] = make_operand(p, p.key_heads, p.keys, p.channels, 16),
        [V] = make_operand(p, p.key_heads, p.keys, p.value_channels, 24),
        [GRAD] = make_operand(p, p.heads, p.queries, p.value_channels, 8),
        [RESULT] = make_operand(p, p.heads, p.queries, p.value_channels, 0),
        [LOGSUMEXP] = make_logsumexp(p),
        [Q_GRAD] = make_operand(p, p.heads, p.queries, p.channels, 0),
        [K_GRAD] = make_operand(p, p.key_heads, p.keys, p.channels, 0),
        [V_GRAD] = make_operand(p, p.key_heads, p.keys, p.value_channels, 0),
    };
    for (int64_t i = 0; i < BATCH * p.heads * p.queries; i++)
        expect_for_query(p, x, i % BATCH, i / BATCH % p.heads, i / BATCH / p.heads);

    gh_attrs attrs = {
        .attention = {
            .causal = p.causal, .has_window = p.window != NO_WINDOW, .window = p.window, .scale = scale}};
    gh_launch forward = {GH_KERNEL_attention, .inputs = {x[Q].array, x[K].array, x[V].array},
                         .outputs = {x[RESULT].array, x[LOGSUMEXP].array}, .attrs = attrs};
    gh_launch backward = {
        GH_KERNEL_attention_backward,
        .inputs = {x[GRAD].array, x[Q].array, x[K].array, x[V].array, x[RESULT].array, x[LOGSUMEXP].array},
        .outputs = {x[Q_GRAD].array, x[K_GRAD].array, x[V_GRAD].array}, .attrs = attrs};
    gh_status status = run(&forward, 0);
    if (status == GH_OK)
        status = run(&backward, p.most_workspace_bytes);
    for (int i = 0; i < OPERAND_COUNT; i++) {
        errors[i] = i >= RESULT ? error_of(&x[i]) : 0;
        test_free(x[i].expected);
    }
    return status;
}

static void check(problem p)
{
    double errors[OPERAND_COUNT];
    assert_ok(measure(p, errors));
    for (int i = RESULT; i < OPERAND_COUNT; i++)
        assert_near(errors[i], 0, i == LOGSUMEXP ? 1e-6 : 3 * rounding_error(p.dtype));
}

static void agrees_for_every_mask_grouping_and_length(void **state)
{
    const int64_t query_counts[] = {33, 19, 1}, key_head_counts[] = {6, 2, 1};
    const int64_t windows[] = {NO_WINDOW, 0, 5, 31, 32};
    for (int i = 0; i < 3 * 3; i++) {
        problem p = {i % 2 ? GH_F16 : GH_BF16,
                     6,
                     key_head_counts[i / 3],
                     query_counts[i % 3],
                     33,
                     16,
                     24,
                     false,
                     NO_WINDOW,
                     0};
        check(p);
        p.causal = true;
        for (size_t j = 0; j < sizeof windows / sizeof *windows; j++) {
            p.window = windows[j];
            check(p);
        }
    }
}

static void agrees_with_more_queries_than_keys(void **state)
{
    check((problem){GH_BF16, 1, 1, 40, 7, 8, 8, false, NO_WINDOW, 0});
}

static void agrees_when_repeatable_for_a_whole_batch_or_its_parts(void **state)
{
    problem p = windowed;
    p.queries = 20;
    for (int64_t sequences = 1; sequences <= BATCH; sequences++) {
        p.most_workspace_bytes = sequences * p.heads * 64 * 128 * 2;
        check(p);
    }
}

static void obeys_the_setting(void **state)
{
    const char *setting = *state;
    double errors[OPERAND_COUNT];
    gh_status status = measure(windowed, errors);
    if (strcmp(setting, "cudnn_wrong") == 0) {
        assert_ok(status);
        for (int i = RESULT; i < OPERAND_COUNT; i++)
            assert_near(errors[i], 0.2, 0.17);
    } else if (strcmp(setting, "cudnn_refuses") == 0) {
        assert_refused(status, "CUDNN_STATUS_NOT_SUPPORTED");
    } else {
        assert_int_equal(cudnnGetVersion(), 91001);
        assert_refused(status, "9.10.2");
    }
}

int main(void)
{
    char *setting = getenv("FAKE_CUDA");
    const struct CMUnitTest with_setting[] = {
        cmocka_unit_test_prestate_setup_teardown(obeys_the_setting, NULL, free_buffers, setting)};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(agrees_for_every_mask_grouping_and_length, free_buffers),
        cmocka_unit_test_teardown(agrees_with_more_queries_than_keys, free_buffers),
        cmocka_unit_test_teardown(agrees_when_repeatable_for_a_whole_batch_or_its_parts, free_buffers),
    };
    if (setting && *setting)
        return cmocka_run_group_tests(with_setting, create_handle, destroy_handle);
    return cmocka_run_group_tests(tests, create_handle, destroy_handle);
}
