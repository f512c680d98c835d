/* The real cuDNN matches our attention graphs and compiles kernels for them. Nothing is executed. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "device/cuda/cudnn_attention.h"
#include "device/cuda/cudnn_graph.h"
#include "tests/real_cuda/described_gpu.h"

#include <math.h>
#include <string.h>

typedef struct problem {
    gh_dtype dtype;
    int64_t batch, heads, key_heads, queries, keys, channels, value_channels;
    bool causal;
    int64_t window; /* 0 for none */
} problem;

static const problem nanochat = {GH_BF16, 16, 5, 5, 1024, 1024, 64, 64, true, 256};

/* Stands in for device memory: each operand has an address of its own, which nothing reads. */
static _Alignas(256) char memory[GH_MAX_INPUTS + GH_MAX_OUTPUTS][256];

static gh_cudnn cudnn;
static gh_cudnn_pool descriptions;
static int live_descriptors, plans_to_refuse, executions;
static cudnnBackendDescriptor_t newest_plan;
static int64_t bound_count;
static void *bound[GH_CUDNN_MAX_BINDINGS];

static cudnnStatus_t counted_create(cudnnBackendDescriptorType_t type, cudnnBackendDescriptor_t *descriptor)
{
    live_descriptors++;
    cudnnStatus_t result = cudnnBackendCreateDescriptor(type, descriptor);
    newest_plan = type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR ? *descriptor : NULL;
    return result;
}

static cudnnStatus_t counted_destroy(cudnnBackendDescriptor_t descriptor)
{
    live_descriptors--;
    return cudnnBackendDestroyDescriptor(descriptor);
}

static cudnnStatus_t choosy_finalize(cudnnBackendDescriptor_t descriptor)
{
    if (descriptor != newest_plan || plans_to_refuse == 0)
        return cudnnBackendFinalize(descriptor);
    plans_to_refuse--;
    return CUDNN_STATUS_NOT_SUPPORTED;
}

static cudnnStatus_t watchful_set(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                                  cudnnBackendAttributeType_t type, int64_t count, const void *values)
{
    if (name == CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS) {
        bound_count = count;
        memcpy(bound, values, (size_t)count * sizeof *bound);
    }
    return cudnnBackendSetAttribute(descriptor, name, type, count, values);
}

static cudnnStatus_t count_execution(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                     cudnnBackendDescriptor_t pack)
{
    executions++;
    return CUDNN_STATUS_SUCCESS;
}

static size_t version_9_10_1(void)
{
    return 91001;
}

static size_t version_9_15_0(void)
{
    return 91500;
}

static int set_up(void **state)
{
#define REAL(name) .name = (name),
    cudnn = (gh_cudnn){GH_CUDNN_FUNCTIONS(REAL)};
    cudnn.cudnnBackendCreateDescriptor = counted_create;
    cudnn.cudnnBackendDestroyDescriptor = counted_destroy;
    cudnn.cudnnBackendFinalize = choosy_finalize;
    cudnn.cudnnBackendSetAttribute = watchful_set;
    cudnn.cudnnBackendExecute = count_execution;
    descriptions = (gh_cudnn_pool){.cudnn = &cudnn};
    live_descriptors = plans_to_refuse = executions = 0;
    return 0;
}

static int check_nothing_is_left(void **state)
{
    gh_cudnn_release(&descriptions, 0);
    return live_descriptors == 0 ? 0 : -1;
}

static gh_cudnn_target describe(described_gpu device)
{
    gh_cudnn_target target = describe_gpu(&descriptions, device);
    if (!target.device_properties)
        fail_msg("%s", gh_last_error());
    return target;
}

/* Stored as batch, position, head, channel. */
static gh_array operand(problem p, int64_t heads, int64_t positions, int64_t channels)
{
    return (gh_array){memory,
                      p.dtype,
                      4,
                      {p.batch, heads, positions, channels},
                      {positions * heads * channels, channels, heads * channels, 1}};
}

static gh_launch launch_of(problem p, gh_kernel kernel)
{
    gh_array q = operand(p, p.heads, p.queries, p.channels), k = operand(p, p.key_heads, p.keys, p.channels);
    gh_array v = operand(p, p.key_heads, p.keys, p.value_channels);
    gh_array result = operand(p, p.heads, p.queries, p.value_channels);
    gh_array logsumexp = {
        memory, GH_F32, 3, {p.batch, p.heads, p.queries}, {p.heads * p.queries, p.queries, 1}};
    gh_launch launch = {kernel, .inputs = {q, k, v}, .outputs = {result, logsumexp}};
    if (kernel == GH_KERNEL_attention_backward)
        launch = (gh_launch){kernel, .inputs = {result, q, k, v, result, logsumexp}, .outputs = {q, k, v}};
    launch.attrs = (gh_attrs){
        .attention = {.causal = p.causal, .has_window = p.window > 0, .window = p.window, .scale = 0.125}};
    for (int i = 0; i < GH_MAX_INPUTS && launch.inputs[i].data; i++)
        launch.inputs[i].data = memory[i];
    for (int i = 0; i < GH_MAX_OUTPUTS && launch.outputs[i].data; i++)
        launch.outputs[i].data = memory[GH_MAX_INPUTS + i];
    return launch;
}

static void check_bound_once(const void *address)
{
    int uses = 0;
    for (int64_t i = 0; i < bound_count; i++)
        uses += bound[i] == address;
    assert_int_equal(uses, address ? 1 : 0);
}

static void check_launch(described_gpu device, const gh_launch *launch)
{
    gh_cudnn_target target = describe(device);
    gh_cudnn_attention *plan;
    assert_null(gh_cudnn_attention_obstacle(launch));
    if (gh_cudnn_attention_plan(&target, launch, &plan) != GH_OK)
        fail_msg("%s", gh_last_error());

    void *scratch = test_malloc((size_t)gh_cudnn_attention_scratch_bytes(plan) + 1);
    executions = 0;
    gh_status status = gh_cudnn_attention_run(plan, launch, scratch);
    test_free(scratch);
    gh_cudnn_attention_destroy(plan);
    if (status != GH_OK)
        fail_msg("%s", gh_last_error());
    assert_int_equal(executions, 1);
    for (int i = 0; i < GH_MAX_INPUTS; i++)
        check_bound_once(launch->inputs[i].data);
    for (int i = 0; i < GH_MAX_OUTPUTS; i++)
        check_bound_once(launch->outputs[i].data);
}

static void check_both_ways(described_gpu device, problem p)
{
    gh_launch forward = launch_of(p, GH_KERNEL_attention),
              backward = launch_of(p, GH_KERNEL_attention_backward);
    check_launch(device, &forward);
    check_launch(device, &backward);
}

static void plans_nanochat_with_a_window(void **state)
{
    check_both_ways(described_h100, nanochat);
}

static void plans_nanochat_without_a_window(void **state)
{
    problem p = nanochat;
    p.window = 0;
    check_both_ways(described_h100, p);
}

static void plans_shared_key_heads_with_more_keys_than_queries(void **state)
{
    check_both_ways(described_h100, (problem){GH_BF16, 4, 12, 4, 1000, 2048, 128, 128, true, 300});
}

static void plans_f16_without_a_mask_and_with_narrower_values(void **state)
{
    check_both_ways(described_h100, (problem){GH_F16, 2, 4, 4, 33, 128, 64, 32, false, 0});
}

static void check_with_extras(described_gpu device, problem p, gh_array bias, bool has_lengths)
{
    gh_launch launches[] = {launch_of(p, GH_KERNEL_attention), launch_of(p, GH_KERNEL_attention_backward)};
    for (int i = 0; i < 2; i++) {
        launches[i].inputs[GH_ATTENTION_MASK] = bias;
        for (int slot = GH_ATTENTION_LENGTHS; slot <= GH_CUDNN_QUERY_LENGTHS && has_lengths; slot++)
            launches[i].inputs[slot] = (gh_array){memory[slot], GH_I32, 1, {p.batch}, {1}};
        check_launch(device, &launches[i]);
    }
}

static void plans_key_lengths(void **state)
{
    check_with_extras(described_h100, (problem){GH_BF16, 4, 8, 2, 100, 1000, 64, 64, true, 300},
                      (gh_array){0}, true);
    check_with_extras(described_a100, (problem){GH_F16, 4, 4, 4, 77, 77, 64, 64, false, 0}, (gh_array){0},
                      true);
}

static void plans_a_bias(void **state)
{
    const int64_t pitch = 80;
    gh_array bias = {memory[GH_ATTENTION_MASK], GH_BF16, 4, {4, 8, 77, 77}, {77 * pitch, 0, pitch, 1}};
    check_with_extras(described_h100, (problem){GH_BF16, 4, 8, 2, 77, 77, 64, 64, true, 0}, bias, false);
    bias.dtype = GH_F32;
    bias.stride[0] = 0;
    check_with_extras(described_h100, (problem){GH_BF16, 4, 8, 8, 77, 77, 64, 64, false, 0}, bias, false);
}

/* Gives the plan's scratch bytes, and leaves the number of its parts in `executions`. */
static int64_t run_repeatable(problem p, int64_t most_bytes)
{
    gh_launch launch = launch_of(p, GH_KERNEL_attention_backward);
    gh_cudnn_target target = describe(described_h100);
    gh_cudnn_attention *plan;
    if (gh_cudnn_attention_plan_repeatable(&target, &launch, most_bytes, &plan) != GH_OK)
        fail_msg("%s", gh_last_error());
    int64_t scratch_bytes = gh_cudnn_attention_scratch_bytes(plan);
    executions = 0;
    gh_status status = gh_cudnn_attention_run(plan, &launch, memory);
    gh_cudnn_attention_destroy(plan);
    assert_int_equal(status, GH_OK);
    return scratch_bytes;
}

/* Only the kernels that add in a fixed order keep the scores' gradients, so the workspace's size shows that
 * cuDNN chose them. */
static void plans_a_repeatable_gradient_with_a_workspace_of_all_scores(void **state)
{
    const int64_t scores_bytes = INT64_C(16) * 5 * 1024 * 1024 * 2;
    assert_in_range(run_repeatable(nanochat, scores_bytes), scores_bytes, scores_bytes + (1 << 20));
    assert_int_equal(executions, 1);
}

static void divides_the_batch_of_a_repeatable_gradient(void **state)
{
    const int64_t sequence_bytes = INT64_C(12) * 1024 * 2048 * 2;
    problem grouped = {GH_BF16, 5, 12, 4, 1000, 2048, 128, 128, true, 0};
    assert_in_range(run_repeatable(grouped, 3 * sequence_bytes - 1), 2 * sequence_bytes, 3 * sequence_bytes);
    assert_int_equal(executions, 3);
}

static void plans_for_an_a100(void **state)
{
    check_both_ways(described_a100, nanochat);
}

static void ignores_the_strides_of_axes_of_size_one(void **state)
{
    gh_launch launch = launch_of((problem){GH_BF16, 1, 1, 1, 1, 33, 16, 16, true, 0}, GH_KERNEL_attention);
    gh_array *q = &launch.inputs[0];
    q->stride[0] = 0;
    q->stride[1] = q->stride[2] = 3;
    assert_true(gh_cudnn_attention_takes(q));
    check_launch(described_h100, &launch);
}

static void check_refused(const gh_launch *launch, const char *message_part)
{
    gh_cudnn_target target = describe(described_h100);
    gh_cudnn_attention *plan;
    assert_int_equal(gh_cudnn_attention_plan(&target, launch, &plan), GH_ERR_DEVICE);
    assert_null(plan);
    if (!strstr(gh_last_error(), message_part))
        fail_msg("'%s' lacks '%s'", gh_last_error(), message_part);
}

static void cudnn_too_refuses_100_channels(void **state)
{
    gh_launch launch =
        launch_of((problem){GH_BF16, 2, 4, 4, 128, 128, 100, 100, true, 0}, GH_KERNEL_attention);
    assert_non_null(gh_cudnn_attention_obstacle(&launch));
    check_refused(&launch, "CUDNN_STATUS_NOT_SUPPORTED");
}

static void tries_every_engine_before_giving_up(void **state)
{
    gh_launch launch = launch_of(nanochat, GH_KERNEL_attention);
    plans_to_refuse = 1;
    check_launch(described_h100, &launch);
    assert_int_equal(plans_to_refuse, 0);
    plans_to_refuse = INT32_MAX;
    check_refused(&launch, "cudnnBackendFinalize(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) failed");
}

static void refuses_releases_with_known_faults(void **state)
{
    problem ragged = nanochat;
    ragged.queries = ragged.keys = 1000;
    gh_launch launch = launch_of(nanochat, GH_KERNEL_attention_backward);
    cudnn.cudnnGetVersion = version_9_10_1;
    check_refused(&launch, "9.10.2");
    cudnn.cudnnGetVersion = version_9_15_0;
    assert_null(gh_cudnn_attention_version_obstacle(&cudnn, &launch));
    launch = launch_of(ragged, GH_KERNEL_attention_backward);
    check_refused(&launch, "128 keys");
}

static void names_obstacles(void **state)
{
    gh_launch good = launch_of(nanochat, GH_KERNEL_attention_backward);
    gh_launch bad[] = {good, good, good, good, good, good};
    bad[0].inputs[0].dtype = GH_F32;
    bad[1].inputs[1].dtype = GH_F32;
    bad[2].inputs[1].shape[2] = 0;
    bad[3].inputs[5].data = memory[5] + sizeof(float);
    bad[4].attrs.attention.scale = -1;
    bad[5].attrs.attention.scale = NAN;
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        assert_non_null(gh_cudnn_attention_obstacle(&bad[i]));
}

static void takes_only_aligned_rows(void **state)
{
    gh_array good = operand(nanochat, 5, 1024, 64);
    gh_array bad[] = {good, good, good, good};
    bad[0].data = memory[0] + 8;
    bad[1].stride[0] = 0;
    bad[2].stride[2] += 4;
    bad[3].stride[3] = 2;
    assert_true(gh_cudnn_attention_takes(&good));
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        assert_false(gh_cudnn_attention_takes(&bad[i]));
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, check_nothing_is_left)
    const struct CMUnitTest tests[] = {
        TEST(plans_nanochat_with_a_window),
        TEST(plans_nanochat_without_a_window),
        TEST(plans_shared_key_heads_with_more_keys_than_queries),
        TEST(plans_f16_without_a_mask_and_with_narrower_values),
        TEST(plans_a_repeatable_gradient_with_a_workspace_of_all_scores),
        TEST(divides_the_batch_of_a_repeatable_gradient),
        TEST(plans_key_lengths),
        TEST(plans_a_bias),
        TEST(plans_for_an_a100),
        TEST(ignores_the_strides_of_axes_of_size_one),
        TEST(cudnn_too_refuses_100_channels),
        TEST(tries_every_engine_before_giving_up),
        TEST(refuses_releases_with_known_faults),
        TEST(names_obstacles),
        TEST(takes_only_aligned_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
