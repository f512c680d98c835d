/* The dispatcher on a device that runs nothing until it is waited for, as a GPU may. */
#include "testing.h"

#include "device/cpu/cpu.h"
#include "tensor/device.h"

static gh_launch queue[8];
static int queued;
static gh_backend deferred;
static gh_device *device;

static gh_status enqueue(gh_backend_state *state, gh_backend_stream *stream, const gh_launch *launch,
                         gh_scratch *scratch)
{
    queue[queued++] = *launch;
    return GH_OK;
}

static void run_queue(gh_backend_state *state, gh_backend_stream *stream)
{
    for (int i = 0; i < queued; i++)
        assert_ok(gh_cpu_backend.launch(state, stream, &queue[i], NULL));
    queued = 0;
}

static gh_status synchronize(gh_backend_state *state, gh_backend_stream *stream, gh_fault *fault)
{
    run_queue(state, stream);
    return gh_cpu_backend.stream_synchronize(state, stream, fault);
}

static gh_status download(gh_backend_state *state, gh_backend_stream *stream, void *to, const void *from,
                          size_t size_bytes)
{
    run_queue(state, stream);
    return gh_cpu_backend.download(state, stream, to, from, size_bytes);
}

static int open_device(void **state)
{
    deferred = gh_cpu_backend;
    deferred.kind = "deferred";
    deferred.runs_on_host = false;
    deferred.launch = enqueue;
    deferred.stream_synchronize = synchronize;
    deferred.download = download;
    return gh_device_create(&deferred, 0, 1, &device);
}

static int close_device(void **state)
{
    gh_device_release(device);
    return 0;
}

static gh_tensor *pair_on(gh_device *where, gh_dtype dtype, const void *values)
{
    gh_tensor *tensor;
    assert_ok(gh_tensor_create(where, dtype, 1, (int64_t[]){2}, &tensor));
    assert_ok(gh_tensor_upload(tensor, 0, values, 8));
    return tensor;
}

static gh_tensor *run(const char *kernel, gh_tensor *a, gh_tensor *b)
{
    gh_tensor *inputs[GH_MAX_INPUTS] = {a, b}, *outputs[GH_MAX_OUTPUTS] = {0};
    assert_ok(gh_dispatch(gh_kernel_find(kernel), inputs, &(gh_attrs){0}, gh_name_intern("model.lua:7"),
                          outputs, NULL));
    return outputs[0];
}

static void launches_do_not_wait_and_freed_memory_is_reused_in_order(void **state)
{
    gh_tensor *x = pair_on(device, GH_F32, (float[]){2, 3});
    gh_tensor *squares = run("mul", x, x), *sums = run("add", squares, x);
    void *reused = squares->array.data;
    gh_tensor_release(squares);
    gh_tensor *result = run("mul", sums, x);
    assert_ptr_equal(result->array.data, reused);
    assert_int_equal(queued, 3);

    float values[2];
    assert_ok(gh_tensor_download(result, 0, values, sizeof values));
    assert_true(values[0] == 12 && values[1] == 36);
    gh_tensor_release(x);
    gh_tensor_release(sums);
    gh_tensor_release(result);
}

static void a_bad_index_is_raised_at_the_next_wait_with_its_origin(void **state)
{
    gh_tensor *x = pair_on(device, GH_F32, (float[]){2, 3}),
              *index = pair_on(device, GH_I32, (int32_t[]){1, 9});
    gh_op_begin(gh_name_intern("embedding"), 0, 0, 0);
    gh_tensor *picked = run("index_select", x, index);
    gh_op_end(-1, -1, false);

    assert_int_equal(gh_device_synchronize(device), GH_ERR_ARGUMENT);
    assert_string_equal(gh_last_error(), "index 9 is out of range [0, 2), in embedding at model.lua:7");
    assert_ok(gh_device_synchronize(device));
    gh_tensor_release(x);
    gh_tensor_release(index);
    gh_tensor_release(picked);
}

static void operands_must_share_a_device(void **state)
{
    gh_device *cpu;
    assert_ok(gh_device_open("cpu", 0, 1, &cpu));
    gh_tensor *inputs[GH_MAX_INPUTS] = {pair_on(device, GH_F32, (float[]){2, 3}),
                                        pair_on(cpu, GH_F32, (float[]){2, 3})};
    gh_tensor *outputs[GH_MAX_OUTPUTS] = {0};
    gh_device_release(cpu); /* Its tensor keeps it open. */
    assert_int_equal(gh_dispatch(gh_kernel_find("add"), inputs, &(gh_attrs){0}, 0, outputs, NULL),
                     GH_ERR_ARGUMENT);
    assert_string_equal(gh_last_error(), "the tensors are on different devices, deferred:0 and cpu");
    assert_null(outputs[0]);
    gh_tensor_release(inputs[0]);
    gh_tensor_release(inputs[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(launches_do_not_wait_and_freed_memory_is_reused_in_order),
        cmocka_unit_test(a_bad_index_is_raised_at_the_next_wait_with_its_origin),
        cmocka_unit_test(operands_must_share_a_device),
    };
    return cmocka_run_group_tests(tests, open_device, close_device);
}
