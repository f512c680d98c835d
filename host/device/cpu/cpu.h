/* The CPU device. */
#pragma once
#include "device/backend.h"

extern const gh_backend gh_cpu_backend;

/* A `launch` that only takes the kernel's scratch memory. */
gh_status gh_cpu_launch_dry(gh_backend_state *state, gh_backend_stream *stream, const gh_launch *record,
                            gh_scratch *scratch);
/* What `open` was given. */
const gh_device_info *gh_cpu_info(const gh_backend_state *state);

typedef struct gh_gemm_cache gh_gemm_cache;
typedef struct gh_convolution_cache gh_convolution_cache;

/* What a kernel may use besides its launch record. */
typedef struct gh_cpu_context {
    int32_t threads;
    gh_scratch *scratch;
    gh_fault *fault;
    gh_gemm_cache **gemm_caches; /* one for each thread */
    gh_convolution_cache **convolutions;
    bool has_bf16_gemm;
    bool is_dry; /* take the scratch memory, and touch neither it nor the operands */
} gh_cpu_context;

/* The folder kernels/ is compiled once for each instruction set, and each copy has one entry point. */
typedef gh_status gh_cpu_run(const gh_launch *launch, const gh_cpu_context *context);
gh_cpu_run gh_cpu_run_baseline, gh_cpu_run_avx2, gh_cpu_run_avx512;
