/* The fake cuDNN on small graphs that are not attention, and what it refuses. */
#include "cudnn_target.h"
#include "device/cuda/cudnn_graph.h"
#include "device/float16.h"

#include <math.h>

enum { ROWS = 5, COLS = 8, COUNT = ROWS * COLS };

static gh_cudnn_graph graph;

static int start_graph(void **state)
{
    gh_cudnn_graph_init(&graph, &target);
    return 0;
}

static int release_graph(void **state)
{
    int failures = free_buffers(state);
    gh_cudnn_graph_release(&graph);
    return failures;
}

static void restart_graph(void)
{
    gh_cudnn_graph_release(&graph);
    gh_cudnn_graph_init(&graph, &target);
}

static gh_cudnn_layout floats(int64_t heads, int64_t rows, int64_t cols)
{
    return gh_cudnn_row_major(CUDNN_DATA_FLOAT, 1, heads, rows, cols);
}

static gh_cudnn_tensor argument(int32_t slot, gh_cudnn_layout layout)
{
    return gh_cudnn_argument(&graph, slot, layout);
}

static gh_cudnn_tensor apply(cudnnPointwiseMode_t mode, gh_cudnn_tensor x, gh_cudnn_tensor b,
                             gh_cudnn_tensor y)
{
    return gh_cudnn_pointwise(&graph, (gh_cudnn_formula){mode, CUDNN_DATA_FLOAT, .x = x, .b = b}, y);
}

static void run(void *const *arguments, buffer result)
{
    assert_ok(gh_cudnn_graph_plan(&graph));
    assert_ok(gh_cudnn_graph_run(&graph, arguments, random_buffer(GH_F32, graph.workspace_bytes).device));
    download(result);
}

static void broadcasts_and_follows_strides(void **state)
{
    buffer x = random_buffer(GH_F32, COUNT), b = random_buffer(GH_F32, ROWS),
           y = random_buffer(GH_F32, COUNT);
    apply(CUDNN_POINTWISE_SUB, argument(0, gh_cudnn_transposed(floats(1, COLS, ROWS))),
          argument(1, floats(1, ROWS, 1)), argument(2, floats(1, ROWS, COLS)));
    run((void *[]){x.device, b.device, y.device}, y);
    for (int i = 0; i < COUNT; i++)
        assert_near(y.values[i], x.values[i % COLS * ROWS + i / COLS] - b.values[i / COLS], 0);
}

static void selects_by_an_index_along_either_axis(void **state)
{
    for (int64_t axis = 2; axis < 4; axis++) {
        restart_graph();
        buffer x = random_buffer(GH_F32, COUNT), y = random_buffer(GH_F32, COUNT);
        gh_cudnn_layout layout = floats(1, ROWS, COLS);
        gh_cudnn_tensor values = argument(0, layout), result = argument(1, layout);
        layout.type = CUDNN_DATA_INT32;
        gh_cudnn_formula count = {CUDNN_POINTWISE_GEN_INDEX, CUDNN_DATA_FLOAT, .x = values, .axis = axis};
        gh_cudnn_tensor index = gh_cudnn_pointwise(&graph, count, gh_cudnn_virtual(&graph, layout));
        layout.type = CUDNN_DATA_BOOLEAN;
        gh_cudnn_tensor keep = apply(CUDNN_POINTWISE_CMP_GT, index, gh_cudnn_int_constant(&graph, 2),
                                     gh_cudnn_virtual(&graph, layout));
        gh_cudnn_formula select = {CUDNN_POINTWISE_BINARY_SELECT, CUDNN_DATA_FLOAT, .x = values,
                                   .b = gh_cudnn_float_constant(&graph, 7), .t = keep};
        gh_cudnn_pointwise(&graph, select, result);
        run((void *[]){x.device, y.device}, y);
        for (int i = 0; i < COUNT; i++)
            assert_near(y.values[i], (axis == 2 ? i / COLS : i % COLS) > 2 ? x.values[i] : 7, 0);
    }
}

static void reduces_consecutive_heads_together(void **state)
{
    buffer x = random_buffer(GH_F32, 4 * COLS), y = random_buffer(GH_F32, 2);
    gh_cudnn_reduce(&graph, CUDNN_REDUCE_TENSOR_MAX, argument(0, floats(4, 1, COLS)),
                    argument(1, floats(2, 1, 1)));
    run((void *[]){x.device, y.device}, y);
    float largest[2] = {-INFINITY, -INFINITY};
    for (int i = 0; i < 4 * COLS; i++)
        largest[i / (2 * COLS)] = fmaxf(largest[i / (2 * COLS)], x.values[i]);
    assert_memory_equal(y.values, largest, sizeof largest);
}

static void reshapes_memory_rather_than_values_and_rounds_to_the_new_type(void **state)
{
    for (int transposes = 0; transposes < 2; transposes++) {
        restart_graph();
        buffer x = random_buffer(GH_F32, COUNT), y = random_buffer(GH_F32, COUNT);
        gh_cudnn_layout view =
            transposes ? gh_cudnn_transposed(floats(1, ROWS, COLS)) : floats(1, COLS, ROWS);
        view.type = CUDNN_DATA_BFLOAT16;
        gh_cudnn_tensor viewed =
            gh_cudnn_reshape(&graph, argument(0, floats(1, ROWS, COLS)), gh_cudnn_virtual(&graph, view));
        apply(CUDNN_POINTWISE_IDENTITY, viewed, (gh_cudnn_tensor){0}, argument(1, floats(1, COLS, ROWS)));
        run((void *[]){x.device, y.device}, y);
        for (int i = 0; i < COUNT; i++)
            assert_near(y.values[i],
                        gh_round_to_dtype(x.values[transposes ? i % ROWS * COLS + i / ROWS : i], GH_BF16), 0);
    }
}

static void reads_a_scalar_when_the_run_is_queued(void **state)
{
    buffer x = random_buffer(GH_F32, 1), y = random_buffer(GH_F32, 1), scratch = random_buffer(GH_F32, 64);
    float factor = 2;
    apply(CUDNN_POINTWISE_MUL, argument(0, floats(1, 1, 1)), gh_cudnn_float_argument(&graph, 1),
          argument(2, floats(1, 1, 1)));
    assert_ok(gh_cudnn_graph_plan(&graph));
    assert_ok(gh_cudnn_graph_run(&graph, (void *[]){x.device, &factor, y.device}, scratch.device));
    factor = 3;
    download(y);
    assert_near(y.values[0], 2 * x.values[0], 0);
}

static void refuses_descriptors_that_are_misused(void **state)
{
    cudnnBackendDescriptor_t tensor;
    int64_t id = 1;
    assert_int_equal(cudnnBackendCreateDescriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR, &tensor),
                     CUDNN_STATUS_SUCCESS);
    assert_int_equal(cudnnBackendSetAttribute(tensor, CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT32, 1, &id),
                     CUDNN_STATUS_BAD_PARAM_ATTRIBUTE_TYPE);
    assert_int_equal(cudnnBackendSetAttribute(tensor, CUDNN_ATTR_POINTWISE_AXIS, CUDNN_TYPE_INT64, 1, &id),
                     CUDNN_STATUS_BAD_PARAM);
    assert_int_equal(cudnnBackendFinalize(tensor), CUDNN_STATUS_BAD_PARAM);
    assert_int_equal(cudnnBackendDestroyDescriptor(tensor), CUDNN_STATUS_SUCCESS);
    assert_int_equal(cudnnBackendDestroyDescriptor(tensor), CUDNN_STATUS_BAD_PARAM);
}

static void refuses_graphs_that_do_not_fit_together(void **state)
{
    gh_cudnn_layout layout = floats(1, ROWS, COLS);
    gh_cudnn_matmul(&graph, argument(0, layout), argument(1, layout), argument(2, layout));
    assert_refused(gh_cudnn_graph_plan(&graph), "a matmul makes");
    restart_graph();
    apply(CUDNN_POINTWISE_ADD, argument(0, layout), gh_cudnn_virtual(&graph, layout), argument(1, layout));
    assert_refused(gh_cudnn_graph_plan(&graph), "both written and read");
}

static void fuses_matmuls_only_on_whole_vectors_of_16_bit_numbers(void **state)
{
    const struct {
        cudnnDataType_t type;
        int64_t size;
        const char *message_part;
    } cases[] = {{CUDNN_DATA_FLOAT, 8, "bf16 or f16"},
                 {CUDNN_DATA_HALF, 100, "multiple of 8"},
                 {CUDNN_DATA_HALF, 264, "up to 256"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        restart_graph();
        gh_cudnn_layout square = gh_cudnn_row_major(cases[i].type, 1, 1, cases[i].size, cases[i].size);
        gh_cudnn_tensor first = gh_cudnn_matmul(&graph, argument(0, square), argument(1, square),
                                                gh_cudnn_virtual(&graph, square));
        gh_cudnn_matmul(&graph, first, argument(2, square), argument(3, square));
        assert_refused(gh_cudnn_graph_plan(&graph), cases[i].message_part);
    }
}

static void refuses_memory_that_is_not_fit_for_the_run(void **state)
{
    buffer x = random_buffer(GH_F32, 2 * COUNT), y = random_buffer(GH_F32, COUNT);
    char *scratch = random_buffer(GH_F32, 64).device;
    float two = 2;
    gh_cudnn_layout layout = floats(1, ROWS, COLS);
    apply(CUDNN_POINTWISE_MUL, argument(0, layout), gh_cudnn_float_argument(&graph, 1), argument(2, layout));
    assert_ok(gh_cudnn_graph_plan(&graph));
    const struct {
        void *arguments[3], *scratch;
        const char *message_part;
    } cases[] = {
        {{x.device + 8, &two, y.device}, scratch, "16-byte aligned"},
        {{x.values, &two, y.device}, scratch, "not within one device allocation"},
        {{x.device, &two, y.device + 16}, scratch, "not within one device allocation"},
        {{x.device, x.device, y.device}, scratch, "not in host memory"},
        {{x.device, &two, NULL}, scratch, "no pointer"},
        {{x.device, &two, x.device + 16}, scratch, "overlaps tensor"},
        {{x.device, &two, y.device}, scratch + 16, "the workspace, 256 bytes"},
        {{x.device, &two, y.device}, x.device, "the workspace overlaps"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_refused(gh_cudnn_graph_run(&graph, cases[i].arguments, cases[i].scratch),
                       cases[i].message_part);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, start_graph, release_graph)
    const struct CMUnitTest tests[] = {
        TEST(broadcasts_and_follows_strides),
        TEST(selects_by_an_index_along_either_axis),
        TEST(reduces_consecutive_heads_together),
        TEST(reshapes_memory_rather_than_values_and_rounds_to_the_new_type),
        TEST(reads_a_scalar_when_the_run_is_queued),
        TEST(refuses_descriptors_that_are_misused),
        TEST(refuses_graphs_that_do_not_fit_together),
        TEST(fuses_matmuls_only_on_whole_vectors_of_16_bit_numbers),
        TEST(refuses_memory_that_is_not_fit_for_the_run),
    };
    return cmocka_run_group_tests(tests, create_handle, destroy_handle);
}
