/* No signal handler may run while oneDNN has the stack pointer in the heap. */
#include "testing.h"

#include "bindings/dispatch.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>

enum { THREADS = 2, ROUNDS = 20, INTERVAL_US = 200 };

static _Thread_local char *stack_start, *stack_end;
static atomic_int handled, handled_off_the_stack;

static void note_own_stack(void)
{
    pthread_attr_t attributes;
    size_t size_bytes;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, (void **)&stack_start, &size_bytes);
    pthread_attr_destroy(&attributes);
    stack_end = stack_start + size_bytes;
}

static void on_alarm(int number)
{
    const char *frame = __builtin_frame_address(0);
    handled++;
    handled_off_the_stack += stack_end && (frame < stack_start || frame >= stack_end);
}

static gh_tensor *ones(gh_device *device, int64_t rows, int64_t columns)
{
    gh_tensor *inputs[GH_MAX_INPUTS] = {0}, *outputs[GH_MAX_OUTPUTS] = {0};
    assert_ok(gh_tensor_create(device, GH_F32, 2, (int64_t[]){rows, columns}, outputs));
    assert_ok(
        gh_dispatch(gh_kernel_find("copy"), inputs, &(gh_attrs){.formula.scalars = {1}}, 0, outputs, NULL));
    return outputs[0];
}

/* oneDNN chooses its kernel by the shape, and moves the stack only for a long sum. */
static void multiply_many_shapes(gh_device *device)
{
    for (int64_t rows = 16; rows <= 256; rows *= 4) {
        for (int64_t columns = 16; columns <= 256; columns *= 4) {
            gh_tensor *inputs[GH_MAX_INPUTS] = {ones(device, rows, 2048), ones(device, 2048, columns)};
            gh_tensor *outputs[GH_MAX_OUTPUTS] = {0};
            assert_ok(gh_dispatch(gh_kernel_find("matmul"), inputs, &(gh_attrs){.matmul.alpha = 1}, 0,
                                  outputs, NULL));
            assert_true(*(const float *)outputs[0]->array.data == 2048);
            gh_tensor_release(inputs[0]);
            gh_tensor_release(inputs[1]);
            gh_tensor_release(outputs[0]);
        }
    }
}

static void handlers_run_on_a_real_stack_and_the_mask_comes_back(void **state)
{
    gh_device *device;
    assert_ok(gh_device_open("cpu", 0, THREADS, &device));
#pragma omp parallel num_threads(THREADS) /* As another library would start the pool: with signals open. */
    note_own_stack();
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, INTERVAL_US}, {0, INTERVAL_US}}, NULL);
    for (int round = 0; round < ROUNDS; round++)
        multiply_many_shapes(device);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);

    assert_true(handled > 0);
    assert_int_equal(handled_off_the_stack, 0);
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    assert_false(sigismember(&mask, SIGALRM));
    gh_device_release(device);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(handlers_run_on_a_real_stack_and_the_mask_comes_back)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
