#include "device/bench_support.h"

#include "device/cuda/gpu.h"

/* From nvml.h, which not every toolkit layout has. */
enum {
    POWER_CAP = 0x4,
    HARDWARE_SLOWDOWN = 0x8,
    SOFTWARE_THERMAL = 0x20,
    HARDWARE_THERMAL = 0x40,
    POWER_BRAKE = 0x80
};

static struct nvml {
    int (*init)(void);
    int (*find)(const char *bus_id, void **device);
    int (*reasons)(void *device, unsigned long long *reasons);
    PFN_cuDeviceGetPCIBusId_v4010 bus_id;
} nvml;

static gh_status flush(gh_gpu *gpu, const gh_device_info *info, gh_backend_stream *stream, void *memory,
                       int64_t size_bytes)
{
    GH_TRY(gh_gpu_enter(gpu));
    return gh_gpu_check(gpu, gh_cu.set_bytes(gh_address_of(memory), 0, (size_t)size_bytes, (CUstream)stream),
                        "flush the cache");
}

static bool has_nvml(void)
{
    static const gh_symbol symbols[] = {
        {"nvmlInit_v2", offsetof(struct nvml, init)},
        {"nvmlDeviceGetHandleByPciBusId_v2", offsetof(struct nvml, find)},
        {"nvmlDeviceGetCurrentClocksThrottleReasons", offsetof(struct nvml, reasons)},
        {0}};
    static const gh_symbol of_driver[] = {{"cuDeviceGetPCIBusId", offsetof(struct nvml, bus_id)}, {0}};
    static bool has_tried, is_ready;
    gh_library library;
    if (!has_tried)
        is_ready = gh_library_open("libnvidia-ml.so.1", &library) == GH_OK &&
                   gh_library_bind(&library, symbols, &nvml) == GH_OK &&
                   gh_library_bind(&gh_cu.library, of_driver, &nvml) == GH_OK && nvml.init() == 0;
    has_tried = true;
    return is_ready;
}

/* NVML numbers GPUs in its own way, so the GPU is found by its place on the bus. */
static const char *throttling(gh_gpu *gpu, int64_t *history)
{
    char bus_id[32];
    void *device;
    unsigned long long reasons = 0;
    if (!has_nvml() || nvml.bus_id(bus_id, sizeof bus_id, gpu->device) != CUDA_SUCCESS ||
        nvml.find(bus_id, &device) != 0 || nvml.reasons(device, &reasons) != 0)
        return NULL;
    return reasons & (SOFTWARE_THERMAL | HARDWARE_THERMAL) ? "heat"
           : reasons & (POWER_CAP | POWER_BRAKE)           ? "its power limit"
           : reasons & HARDWARE_SLOWDOWN                   ? "its hardware's protection"
                                                           : NULL;
}

const gh_bench_support gh_cuda_bench_support = {flush, throttling};
