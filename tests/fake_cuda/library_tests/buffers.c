#include "buffers.h"

#include "device/float16.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_BUFFERS = 1024 };

static buffer buffers[MAX_BUFFERS];
static int buffer_count;

int make_context_current(void **state)
{
    CUcontext context;
    return cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context);
}

int free_buffers(void **state)
{
    int failures = cuCtxSynchronize() != CUDA_SUCCESS;
    for (; buffer_count > 0; buffer_count--) {
        failures += cuMemFree((CUdeviceptr)buffers[buffer_count - 1].device) != CUDA_SUCCESS;
        free(buffers[buffer_count - 1].values);
    }
    return failures;
}

static float next_random(void)
{
    static uint32_t state = 1;
    state = state * 1664525 + 1013904223;
    return (float)(state >> 8) * 0x1p-23F - 1;
}

buffer random_buffer(gh_dtype dtype, int64_t count)
{
    union {
        CUdeviceptr number;
        char *pointer;
    } address;
    assert_true(buffer_count < MAX_BUFFERS);
    assert_int_equal(cuMemAlloc(&address.number, count * element_bytes(dtype)), CUDA_SUCCESS);
    buffer memory = {dtype, count, address.pointer, malloc(count * sizeof(float))};
    buffers[buffer_count++] = memory;
    for (int64_t i = 0; i < count; i++)
        memory.values[i] = gh_round_to_dtype(next_random(), dtype);
    upload(memory);
    return memory;
}

void upload(buffer memory)
{
    uint16_t *halves = test_malloc(memory.count * sizeof *halves);
    for (int64_t i = 0; i < memory.count; i++)
        halves[i] =
            memory.dtype == GH_F16 ? gh_f16_narrow(memory.values[i]) : gh_bf16_narrow(memory.values[i]);
    const void *source = memory.dtype == GH_F32 ? (void *)memory.values : halves;
    assert_int_equal(
        cuMemcpyHtoD((CUdeviceptr)memory.device, source, memory.count * element_bytes(memory.dtype)),
        CUDA_SUCCESS);
    test_free(halves);
}

void download(buffer memory)
{
    uint16_t *halves = test_malloc(memory.count * sizeof *halves);
    void *target = memory.dtype == GH_F32 ? (void *)memory.values : halves;
    assert_int_equal(cuCtxSynchronize(), CUDA_SUCCESS);
    assert_int_equal(
        cuMemcpyDtoH(target, (CUdeviceptr)memory.device, memory.count * element_bytes(memory.dtype)),
        CUDA_SUCCESS);
    for (int64_t i = 0; memory.dtype != GH_F32 && i < memory.count; i++)
        memory.values[i] = memory.dtype == GH_F16 ? gh_f16_widen(halves[i]) : gh_bf16_widen(halves[i]);
    test_free(halves);
}

int64_t element_bytes(gh_dtype dtype)
{
    return dtype == GH_F32 ? 4 : 2;
}

double rounding_error(gh_dtype dtype)
{
    if (dtype == GH_F32)
        return 0x1p-24;
    return dtype == GH_F16 ? 0x1p-11 : 0x1p-8;
}

void assert_near(double actual, double expected, double tolerance)
{
    if (!(fabs(actual - expected) <= tolerance))
        fail_msg("%.9g is not within %.3g of %.9g", actual, tolerance, expected);
}
