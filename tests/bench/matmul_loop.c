/* Prints the median nanoseconds of a 1024^3 f32 product in a plain C loop, for timer_agreement.lua. */
#include "bindings/dispatch.h"

#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 1024, WARMUP = 5, CALLS = 31 };

static int ascending(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

static bool time_products(gh_device *device, int64_t *times_ns)
{
    gh_tensor *inputs[GH_MAX_INPUTS] = {0}, *outputs[GH_MAX_OUTPUTS] = {0};
    if (gh_tensor_create(device, GH_F32, 2, (int64_t[]){SIDE, SIDE}, &outputs[0]) != GH_OK)
        return false;
    bool is_well = gh_dispatch(gh_kernel_find("arange"), inputs, &(gh_attrs){.generate.alpha = 1e-6}, 0,
                               outputs, NULL) == GH_OK;
    inputs[0] = inputs[1] = outputs[0];
    for (int call = -WARMUP; call < CALLS && is_well; call++) {
        outputs[0] = NULL;
        int64_t start_ns = gh_clock_ns();
        is_well = gh_dispatch(gh_kernel_find("matmul"), inputs, &(gh_attrs){.matmul.alpha = 1}, 0, outputs,
                              NULL) == GH_OK;
        times_ns[call < 0 ? 0 : call] = gh_clock_ns() - start_ns;
        gh_tensor_release(outputs[0]);
    }
    gh_tensor_release(inputs[0]);
    return is_well;
}

int main(void)
{
    gh_device *device;
    int64_t times_ns[CALLS];
    bool is_well = gh_device_open("cpu", 0, 0, &device) == GH_OK && time_products(device, times_ns);
    gh_device_release(device);
    if (!is_well) {
        fprintf(stderr, "matmul_loop: %s\n", gh_last_error());
        return 1;
    }
    qsort(times_ns, CALLS, sizeof *times_ns, ascending);
    printf("%lld\n", (long long)times_ns[CALLS / 2]);
    return 0;
}
