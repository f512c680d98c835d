/* What the fake driver offers the fake cuBLASLt and cuDNN, in place of NVIDIA's private tables. */
#pragma once
#include <cuda.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A library's kernel, as a host function. */
typedef struct fake_library_kernel {
    const char *name; /* mangled, as CUPTI gives it; it lives as long as the process */
    unsigned grid[3], block[3], shared_bytes, registers;
    /* Runs when the stream is waited for, once for each launch or replay, and may touch the device memory
     * that it asks fake_is_device_range about. Any result but CUDA_SUCCESS becomes the context's sticky
     * error. */
    CUresult (*run)(void *payload);
    /* Called once, when nothing can run the kernel again; also if the launch fails. */
    void (*release)(void *payload);
    void *payload;
} fake_library_kernel;

/* Launches as a library's private runtime does: under the rules of cuLaunchKernel, capture included, and
 * seen by CUPTI as cudaLaunchKernel. */
CUresult fake_launch_library_kernel(CUstream stream, const fake_library_kernel *kernel);

/* Calls `inner`, whose driver calls CUPTI then sees inside this function of the runtime API. */
CUresult fake_call_through_runtime(unsigned callback_id, const char *name, const void *parameters,
                                   CUresult (*inner)(void));

/* Whether the bytes lie within one live device allocation. It may be called from `run`. */
int fake_is_device_range(const void *start, size_t size_bytes);

/* For creating a handle: CUDA_SUCCESS if a healthy context is current and this thread's capture mode allows
 * allocation now. Otherwise the driver's error, with a capture invalidated as cuMemAlloc would. */
CUresult fake_check_may_allocate(void);

/* Prints "fake cuda: ..." on standard error: why a call was refused. */
void fake_explain(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The value of `name` in FAKE_CUDA, a comma-separated list of name or name=value ("" for a bare name), or
 * NULL if it is not there. */
const char *fake_setting(const char *name);

#ifdef __cplusplus
}
#endif
