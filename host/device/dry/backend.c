#include "base/status.h"
#include "device/cpu/cpu.h"
#include "device/dry/dry.h"

#include <string.h>
#include <sys/mman.h>

/* Either kind keeps a CPU device's state, for its streams and events. */
static gh_status open_gpu(int32_t index, int32_t threads, gh_device_info *info, gh_backend_state **out)
{
    return gh_cpu_backend.open(0, 1, info, out);
}

/* Pages that nothing touches cost nothing. A script that goes behind a tensor's back finds zeros. */
static gh_status allocate(gh_backend_state *state, int64_t size_bytes, void **out)
{
    *out = mmap(NULL, (size_t)size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
                -1, 0);
    return *out != MAP_FAILED
               ? GH_OK
               : gh_fail(GH_ERR_HOST_MEMORY, "the system refused %s of addresses for a dry run",
                         gh_bytes_text(size_bytes).text);
}

static gh_status upload(gh_backend_state *state, gh_backend_stream *stream, void *to, const void *from,
                        size_t size_bytes)
{
    return GH_OK;
}

static gh_status launch_on_gpu(gh_backend_state *state, gh_backend_stream *stream, const gh_launch *launch,
                               gh_scratch *scratch)
{
    int64_t size_bytes = gh_dry_gpu_scratch_bytes(gh_cpu_info(state), launch) +
                         gh_dry_gpu_image_scratch_bytes(launch) + gh_dry_gpu_ordering_scratch_bytes(launch);
    return size_bytes == 0 || scratch->take(scratch, size_bytes) ? GH_OK : GH_ERR_DEVICE_MEMORY;
}

static gh_status function_load(gh_backend_state *state, const gh_function_spec *spec,
                               gh_backend_function **out)
{
    *out = NULL;
    return GH_OK;
}

static void function_unload(gh_backend_state *state, gh_backend_function *function) {}

static gh_status function_launch(gh_backend_state *state, gh_backend_stream *stream,
                                 const gh_function_launch *launch, gh_backend_node **node)
{
    return GH_OK;
}

const gh_backend *gh_dry_backend(const char *kind)
{
    static gh_backend cpu, gpu;
    if (!cpu.kind) {
        cpu = gh_cpu_backend;
        cpu.is_dry = true;
        cpu.allocate = allocate;
        cpu.upload = upload;
        cpu.download = NULL;
        cpu.launch = gh_cpu_launch_dry;
        cpu.function_load = function_load;
        cpu.function_unload = function_unload;
        cpu.function_launch = function_launch;
        cpu.checks_kernels = NULL;
        cpu.function_counts = NULL;
        gpu = cpu;
        gpu.kind = "cuda";
        gpu.is_dry_gpu = true;
        gpu.open = open_gpu;
        gpu.launch = launch_on_gpu;
    }
    return strcmp(kind, cpu.kind) == 0 ? &cpu : strcmp(kind, gpu.kind) == 0 ? &gpu : NULL;
}
