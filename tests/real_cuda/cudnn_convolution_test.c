/* The real cuDNN accepts our convolutions, and has engines that meet our demands. Nothing is executed. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "described_gpu.h"
#include "device/cuda/cudnn_convolution.h"

#include <string.h>

typedef struct layer {
    int64_t batch, inputs, outputs, side;
    int32_t size, stride, padding, dilation, groups;
} layer;

static const layer stem = {128, 3, 64, 224, 7, 2, 3, 1, 1}, middle = {128, 128, 128, 28, 3, 1, 1, 1, 1};
static const layer shortcut = {128, 256, 512, 14, 1, 2, 0, 1, 1}, depthwise = {2, 24, 24, 9, 3, 2, 1, 1, 24};
static const layer awkward = {1, 6, 9, 11, 2, 3, 4, 2, 3};
static const int64_t plenty_bytes = INT64_C(5) << 30;

static gh_cudnn cudnn;
static gh_cudnn_pool descriptions;
static bool last_engine_has_tensor_cores;

static cudnnStatus_t watchful_get(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                                  cudnnBackendAttributeType_t type, int64_t capacity, int64_t *count,
                                  void *values)
{
    cudnnStatus_t result = cudnnBackendGetAttribute(descriptor, name, type, capacity, count, values);
    if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE) {
        const cudnnBackendNumericalNote_t *notes = values;
        last_engine_has_tensor_cores = false;
        for (int64_t i = 0; i < *count; i++)
            last_engine_has_tensor_cores |= notes[i] == CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
    }
    return result;
}

static int set_up(void **state)
{
#define REAL(name) .name = (name),
    cudnn = (gh_cudnn){GH_CUDNN_FUNCTIONS(REAL)};
    cudnn.cudnnBackendGetAttribute = watchful_get;
    descriptions = (gh_cudnn_pool){.cudnn = &cudnn};
    return 0;
}

static int tear_down(void **state)
{
    gh_cudnn_release(&descriptions, 0);
    return 0;
}

static gh_convolution convolution_of(layer l, gh_dtype dtype, bool is_channels_last,
                                     gh_convolution_role written)
{
    int64_t side = (l.side + 2 * (int64_t)l.padding - l.dilation * (l.size - INT64_C(1)) - 1) / l.stride + 1;
    const int64_t shapes[GH_CONVOLUTION_ROLES][GH_IMAGE_RANK] = {
        {l.batch, l.inputs, l.side, l.side},
        {l.outputs, l.inputs / l.groups, l.size, l.size},
        {l.batch, l.outputs, side, side}};
    gh_convolution made = {
        .written = written,
        .attrs = {
            {l.stride, l.stride}, {l.padding, l.padding}, {l.dilation, l.dilation}, l.groups, {{0}, false}}};
    for (int role = 0; role < GH_CONVOLUTION_ROLES; role++)
        made.arrays[role] = is_channels_last ? gh_array_channels_last(dtype, shapes[role])
                                             : gh_array_row_major(dtype, GH_IMAGE_RANK, shapes[role]);
    return made;
}

/* The plan must repeat, and keep to the workspace. */
static gh_status plan(described_gpu device, const gh_convolution *convolution, gh_cudnn_demands demands)
{
    gh_cudnn_target target = describe_gpu(&descriptions, device);
    gh_cudnn_graph graph;
    bool repeats = false;
    gh_cudnn_graph_init(&graph, &target);
    gh_cudnn_convolution_build(&graph, convolution);
    gh_status status = gh_cudnn_convolution_plan(&graph, convolution->arrays->dtype, demands, &repeats);
    gh_cudnn_graph_release(&graph);
    gh_cudnn_release(&descriptions, 0);
    assert_true(status != GH_OK || (repeats && graph.workspace_bytes <= demands.most_workspace_bytes));
    return status;
}

/* Plans the layer and both its gradients, and returns how many of the three use tensor cores. */
static int plan_all(described_gpu device, layer l, gh_dtype dtype, bool is_channels_last,
                    gh_cudnn_demands demands)
{
    int count = 0;
    for (gh_convolution_role written = 0; written < GH_CONVOLUTION_ROLES; written++) {
        gh_convolution convolution = convolution_of(l, dtype, is_channels_last, written);
        if (plan(device, &convolution, demands) != GH_OK)
            fail_msg("role %d of a layer with %d inputs: %s", written, (int)l.inputs, gh_last_error());
        count += last_engine_has_tensor_cores;
    }
    return count;
}

static void plans_a_resnet_in_bf16_on_tensor_cores(void **state)
{
    const layer layers[] = {stem, middle, shortcut};
    for (size_t i = 0; i < sizeof layers / sizeof *layers; i++)
        assert_int_equal(
            plan_all(described_h100, layers[i], GH_BF16, true, (gh_cudnn_demands){false, plenty_bytes}), 3);
    assert_int_equal(plan_all(described_a100, middle, GH_BF16, true, (gh_cudnn_demands){false, plenty_bytes}),
                     3);
}

static void uses_tensor_cores_for_f32_only_if_tf32_is_allowed(void **state)
{
    assert_int_equal(plan_all(described_h100, middle, GH_F32, true, (gh_cudnn_demands){false, plenty_bytes}),
                     0);
    assert_int_equal(plan_all(described_h100, middle, GH_F32, true, (gh_cudnn_demands){true, plenty_bytes}),
                     3);
}

static void plans_groups_and_odd_sizes_in_every_type_and_layout(void **state)
{
    for (gh_dtype dtype = GH_F16; dtype <= GH_F32; dtype++) {
        for (int is_channels_last = 0; is_channels_last < 2; is_channels_last++) {
            plan_all(described_h100, depthwise, dtype, is_channels_last,
                     (gh_cudnn_demands){false, plenty_bytes});
            plan_all(described_h100, awkward, dtype, is_channels_last,
                     (gh_cudnn_demands){false, plenty_bytes});
        }
    }
}

static void cudnn_checks_the_shapes_that_it_is_given(void **state)
{
    gh_convolution wrong = convolution_of(middle, GH_BF16, true, GH_CONVOLUTION_RESULT);
    wrong.attrs.stride[1] = 2;
    assert_int_equal(plan(described_h100, &wrong, (gh_cudnn_demands){false, plenty_bytes}), GH_ERR_DEVICE);
    assert_non_null(strstr(gh_last_error(), "CUDNN_STATUS_BAD_PARAM"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plans_a_resnet_in_bf16_on_tensor_cores),
        cmocka_unit_test(uses_tensor_cores_for_f32_only_if_tf32_is_allowed),
        cmocka_unit_test(plans_groups_and_odd_sizes_in_every_type_and_layout),
        cmocka_unit_test(cudnn_checks_the_shapes_that_it_is_given),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
