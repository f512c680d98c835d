/* The CPU as a device: it finishes everything before the call returns. */
#include "base/status.h"
#include "device/cpu/contention.h"
#include "device/cpu/convolution.h"
#include "device/cpu/cpu.h"
#include "device/cpu/functions.h"
#include "device/cpu/gemm.h"
#include "device/cpu/machine.h"
#include "device/cpu/shield.h"

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { MAX_THREADS = 1024, HUGE_PAGE_BYTES = 2 << 20 };

struct gh_backend_state {
    const gh_device_info *info;
    gh_cpu_run *run;
    gh_cpu_context context;
    gh_fault fault;
    gh_contention_watch *contention;
    gh_convolution_cache *convolutions;
    gh_gemm_cache *gemm_caches[];
};

struct gh_backend_event {
    int64_t time_ns;
};

typedef struct instruction_set {
    const char *name;
    gh_cpu_run *run;
    bool is_supported;
} instruction_set;

/* NULL where the build has left an instruction set out (cmake/CpuKernels.cmake). */
#pragma weak gh_cpu_run_baseline
#pragma weak gh_cpu_run_avx2
#pragma weak gh_cpu_run_avx512

static gh_status require_kernels(const instruction_set *chosen, const char *allowed)
{
    if (chosen->run)
        return GH_OK;
    return gh_fail(
        GH_ERR_DEVICE,
        "this build's CPU kernels are only for %s, and this processor or GPUHOST_CPU_ISA allows only "
        "%s; scripts/setup.sh build makes them for every processor",
        gh_cpu_run_avx512 ? "avx512" : "avx2", allowed);
}

/* The widest that both the processor and the build have, up to GPUHOST_CPU_ISA. */
static gh_status choose_instruction_set(instruction_set *chosen)
{
    bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    const instruction_set sets[] = {{"baseline", gh_cpu_run_baseline, true},
                                    {"avx2", gh_cpu_run_avx2, has_avx2},
                                    {"avx512", gh_cpu_run_avx512, has_avx512}};
    const char *limit = getenv("GPUHOST_CPU_ISA");
    if (!limit || !limit[0])
        limit = "avx512";
    *chosen = sets[0];
    const char *allowed = sets[0].name;
    for (size_t i = 0; i < sizeof sets / sizeof *sets; i++) {
        if (sets[i].is_supported)
            allowed = sets[i].name;
        if (sets[i].is_supported && sets[i].run)
            *chosen = sets[i];
        if (strcmp(limit, sets[i].name) == 0)
            return require_kernels(chosen, allowed);
    }
    return gh_fail(GH_ERR_ARGUMENT, "GPUHOST_CPU_ISA must be baseline, avx2 or avx512, got '%s'", limit);
}

static int32_t default_threads(void)
{
    static int32_t threads; /* Asked once, since a launch changes OpenMP's answer. */
    if (threads == 0) {
        int32_t limit = getenv("OMP_NUM_THREADS") ? MAX_THREADS : gh_machine_core_quota();
        threads = omp_get_max_threads() < limit ? omp_get_max_threads() : limit;
    }
    return threads < MAX_THREADS ? threads : MAX_THREADS;
}

static gh_status open_cpu(int32_t index, int32_t threads, gh_device_info *info, gh_backend_state **out)
{
    if (index != 0)
        return gh_fail(GH_ERR_ARGUMENT, "there is no cpu:%d; all cores make one device", index);
    if (threads < 0 || threads > MAX_THREADS)
        return gh_fail(GH_ERR_ARGUMENT, "the cpu device takes 1 to %d threads, got %d", MAX_THREADS, threads);
    if (threads == 0)
        threads = default_threads();
    instruction_set instructions;
    GH_TRY(choose_instruction_set(&instructions));

    gh_backend_state *state = calloc(1, sizeof *state + (size_t)threads * sizeof(gh_gemm_cache *));
    if (!state)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for the cpu device");
    state->info = info;
    state->run = instructions.run;
    state->context = (gh_cpu_context){.threads = threads,
                                      .fault = &state->fault,
                                      .gemm_caches = state->gemm_caches,
                                      .convolutions = &state->convolutions,
                                      .has_bf16_gemm = gh_gemm_has_bf16()};
    state->contention = gh_contention_start(threads);

    char library[32];
    gh_gemm_library(library, sizeof library);
    gh_machine_processor_name(info->model, sizeof info->model);
    snprintf(info->details, sizeof info->details, "%s, %s, bf16 products %s", instructions.name, library,
             state->context.has_bf16_gemm ? "in hardware" : "through f32");
    info->threads = threads;
    info->cache_bytes = gh_machine_cache_bytes();
    /* Linux grants more than it has and kills the process later, so the limit is ours to keep. The rest is
     * for Lua, the libraries and the recorder. */
    info->capacity_bytes = gh_machine_available_bytes() / 10 * 9;
    *out = state;
    return GH_OK;
}

static void close_cpu(gh_backend_state *state)
{
    gh_contention_stop(state->contention);
    for (int32_t thread = 0; thread < state->context.threads; thread++)
        gh_gemm_cache_destroy(state->gemm_caches[thread]);
    gh_convolution_cache_destroy(state->convolutions);
    free(state);
}

/* Huge pages save most of the page faults and TLB misses of large tensors, and need aligned addresses. */
static gh_status allocate(gh_backend_state *state, int64_t size_bytes, void **out)
{
    size_t size = (size_t)size_bytes;
    char *mapped =
        mmap(NULL, size + HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED)
        return gh_fail(GH_ERR_DEVICE_MEMORY, "the system refused %s", gh_bytes_text(size_bytes).text);
    size_t skipped = -(uintptr_t)mapped % HUGE_PAGE_BYTES;
    if (skipped)
        munmap(mapped, skipped);
    munmap(mapped + skipped + size, HUGE_PAGE_BYTES - skipped);
    madvise(mapped + skipped, size, MADV_HUGEPAGE);
    *out = mapped + skipped;
    return GH_OK;
}

static void deallocate(gh_backend_state *state, void *memory, int64_t size_bytes)
{
    munmap(memory, (size_t)size_bytes);
}

static gh_status copy(gh_backend_state *state, gh_backend_stream *stream, void *to, const void *from,
                      size_t size_bytes)
{
    memcpy(to, from, size_bytes);
    return GH_OK;
}

static gh_status launch(gh_backend_state *state, gh_backend_stream *stream, const gh_launch *record,
                        gh_scratch *scratch)
{
    omp_set_num_threads(state->context.threads);
    state->context.scratch = scratch;
    gh_contention_note_work(state->contention);
    gh_status status = state->run(record, &state->context);
    gh_shield_lower();
    return status;
}

/* The other kernels take at most a few rows. */
static bool takes_much_scratch(gh_kernel kernel)
{
    switch (kernel) {
    case GH_KERNEL_matmul:
    case GH_KERNEL_attention:
    case GH_KERNEL_attention_backward:
    case GH_KERNEL_index_add:
    case GH_KERNEL_sort:
    case GH_KERNEL_topk:
    case GH_KERNEL_scatter_add:
    case GH_KERNEL_multinomial:
    case GH_KERNEL_cross_entropy:
    case GH_KERNEL_cross_entropy_backward:
    case GH_KERNEL_conv2d:
    case GH_KERNEL_conv2d_backward_input:
    case GH_KERNEL_conv2d_backward_weight:
    case GH_KERNEL_max_pool2d:
    case GH_KERNEL_max_pool2d_backward:
    case GH_KERNEL_avg_pool2d:
    case GH_KERNEL_avg_pool2d_backward:
        return true;
    default:
        return false;
    }
}

gh_status gh_cpu_launch_dry(gh_backend_state *state, gh_backend_stream *stream, const gh_launch *record,
                            gh_scratch *scratch)
{
    gh_cpu_context context = state->context;
    context.scratch = scratch;
    context.is_dry = true;
    return takes_much_scratch(record->kernel) ? state->run(record, &context) : GH_OK;
}

const gh_device_info *gh_cpu_info(const gh_backend_state *state)
{
    return state->info;
}

static bool checks_kernels(void)
{
    return true;
}

static gh_status stream_create(gh_backend_state *state, gh_backend_stream **out)
{
    *out = NULL;
    return GH_OK;
}

static void stream_destroy(gh_backend_state *state, gh_backend_stream *stream) {}

static gh_status stream_synchronize(gh_backend_state *state, gh_backend_stream *stream, gh_fault *fault)
{
    *fault = state->fault;
    state->fault.occurred = false;
    return GH_OK;
}

static gh_status stream_wait(gh_backend_state *state, gh_backend_stream *stream, gh_backend_event *event)
{
    return GH_OK;
}

static gh_status event_create(gh_backend_state *state, gh_backend_event **out)
{
    *out = calloc(1, sizeof **out);
    return *out ? GH_OK : gh_fail(GH_ERR_HOST_MEMORY, "no host memory for an event");
}

static void event_destroy(gh_backend_state *state, gh_backend_event *event)
{
    free(event);
}

static gh_status event_record(gh_backend_state *state, gh_backend_event *event, gh_backend_stream *stream)
{
    event->time_ns = gh_clock_ns();
    return GH_OK;
}

static gh_status event_query(gh_backend_state *state, gh_backend_event *event, bool *has_happened)
{
    *has_happened = true;
    return GH_OK;
}

static gh_status event_synchronize(gh_backend_state *state, gh_backend_event *event)
{
    return GH_OK;
}

static gh_status event_elapsed(gh_backend_state *state, gh_backend_event *start, gh_backend_event *end,
                               int64_t *elapsed_ns)
{
    *elapsed_ns = end->time_ns - start->time_ns;
    return GH_OK;
}

const gh_backend gh_cpu_backend = {
    .kind = "cpu",
    .runs_on_host = true,
    .open = open_cpu,
    .close = close_cpu,
    .allocate = allocate,
    .deallocate = deallocate,
    .upload = copy,
    .download = copy,
    .launch = launch,
    .function_load = gh_cpu_function_load,
    .function_unload = gh_cpu_function_unload,
    .function_launch = gh_cpu_function_launch,
    .function_variable = gh_cpu_function_variable,
    .checks_kernels = checks_kernels,
    .function_counts = gh_cpu_function_counts,
    .stream_create = stream_create,
    .stream_destroy = stream_destroy,
    .stream_synchronize = stream_synchronize,
    .stream_wait = stream_wait,
    .event_create = event_create,
    .event_destroy = event_destroy,
    .event_record = event_record,
    .event_query = event_query,
    .event_synchronize = event_synchronize,
    .event_elapsed = event_elapsed,
};
