// Initialisation, and the description of the devices: an H100 SXM's, but for the name and the memory.
#include "context.hpp"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <dlfcn.h>
#include <unistd.h>

namespace fake {
namespace {

constexpr int first_pci_bus = 0x10;
pid_t initialised_process;
thread_local bool is_injecting;

int device_count()
{
    return fake_setting("no_device") ? 0 : std::clamp<int>(number_setting("devices", 1), 0, max_devices);
}

int shared_kib_per_multiprocessor()
{
    int capability = compute_capability();
    if (capability < 80)
        return 64;
    if (capability == 80 || capability == 87)
        return 164;
    return capability >= 90 && capability < 120 ? 228 : 100;
}

char *text_output(char *text, int length)
{
    if (length <= 0)
        refuse(CUDA_ERROR_INVALID_VALUE, "the length is %d", length);
    return &output(text);
}

void write_uuid(CUuuid *uuid, CUdevice device)
{
    check_device(device);
    memcpy(output(uuid).bytes, "\xfa\x4e\xfa\x4e fake gpu \x80", sizeof uuid->bytes);
    uuid->bytes[sizeof uuid->bytes - 1] = char(device);
}

// The first cuInit loads a tool's library and calls its entry point. Other threads' calls wait for that.
void inject()
{
    static std::recursive_mutex lock;
    static bool has_tried;
    std::lock_guard held(lock);
    const char *path = getenv("CUDA_INJECTION64_PATH");
    if (std::exchange(has_tried, true) || !path)
        return;
    void *library = dlopen(path, RTLD_NOW);
    void *entry = library ? dlsym(library, "InitializeInjection") : nullptr;
    is_injecting = true;
    if (entry && !reinterpret_cast<int (*)()>(entry)())
        fake_explain("InitializeInjection of %s has failed", path);
    is_injecting = false;
}

} // namespace

void require_initialised()
{
    if (is_injecting)
        refuse(CUDA_ERROR_NOT_INITIALIZED, "InitializeInjection runs inside cuInit");
    if (!initialised_process)
        refuse(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not succeeded");
    if (initialised_process != getpid())
        refuse(CUDA_ERROR_NOT_INITIALIZED, "this process was forked after cuInit");
}

void check_device(CUdevice device)
{
    if (device < 0 || device >= device_count())
        refuse(CUDA_ERROR_INVALID_DEVICE, "there is no device %d", device);
}

int compute_capability()
{
    return number_setting("compute_capability", 90);
}

size_t total_memory_bytes()
{
    return size_t(number_setting("memory_mib", 4096)) << 20;
}

int device_attribute(CUdevice_attribute attribute)
{
    // NOLINTBEGIN(bugprone-branch-clone)
    // clang-format off
#define IS(name, value) case CU_DEVICE_ATTRIBUTE_##name: return value
    switch (attribute) {
    IS(MAX_THREADS_PER_BLOCK, 1024);
    IS(MAX_BLOCK_DIM_X, 1024);
    IS(MAX_BLOCK_DIM_Y, 1024);
    IS(MAX_BLOCK_DIM_Z, 64);
    IS(MAX_GRID_DIM_X, INT32_MAX);
    IS(MAX_GRID_DIM_Y, 65535);
    IS(MAX_GRID_DIM_Z, 65535);
    IS(WARP_SIZE, 32);
    IS(MAX_SHARED_MEMORY_PER_BLOCK, 48 << 10);
    IS(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, (shared_kib_per_multiprocessor() - 1) << 10);
    IS(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, shared_kib_per_multiprocessor() << 10);
    IS(RESERVED_SHARED_MEMORY_PER_BLOCK, 1024);
    IS(TOTAL_CONSTANT_MEMORY, 65536);
    IS(MAX_PITCH, INT32_MAX);
    IS(TEXTURE_ALIGNMENT, 512);
    IS(MAX_REGISTERS_PER_BLOCK, 65536);
    IS(MAX_REGISTERS_PER_MULTIPROCESSOR, 65536);
    IS(MAX_THREADS_PER_MULTIPROCESSOR, 2048);
    IS(MAX_BLOCKS_PER_MULTIPROCESSOR, 32);
    IS(MULTIPROCESSOR_COUNT, 132);
    IS(CLOCK_RATE, 1980000);
    IS(MEMORY_CLOCK_RATE, 2619000);
    IS(GLOBAL_MEMORY_BUS_WIDTH, 5120);
    IS(L2_CACHE_SIZE, 50 << 20);
    IS(MAX_PERSISTING_L2_CACHE_SIZE, 30 << 20);
    IS(COMPUTE_CAPABILITY_MAJOR, compute_capability() / 10);
    IS(COMPUTE_CAPABILITY_MINOR, compute_capability() % 10);
    IS(SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO, 2);
    IS(ASYNC_ENGINE_COUNT, 3);
    IS(CLUSTER_LAUNCH, compute_capability() >= 90);
    case CU_DEVICE_ATTRIBUTE_GPU_OVERLAP:
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS:
    case CU_DEVICE_ATTRIBUTE_ECC_ENABLED:
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_GLOBAL_L1_CACHE_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_LOCAL_L1_CACHE_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_COMPUTE_PREEMPTION_SUPPORTED:
        return 1;
    default:
        if (attribute < 1 || attribute >= CU_DEVICE_ATTRIBUTE_MAX)
            refuse(CUDA_ERROR_INVALID_VALUE, "there is no device attribute %d", attribute);
        return 0;
    }
#undef IS
    // clang-format on
    // NOLINTEND(bugprone-branch-clone)
}

} // namespace fake

using namespace fake;

CUresult cuInit(unsigned flags)
{
    CUresult result = CALL(cuInit, flags)(Needs::nothing, [&] {
        check_flags(flags, 0);
        if (int error = number_setting("init_error", 0))
            refuse(CUresult(error), "FAKE_CUDA sets init_error");
        if (device_count() == 0)
            refuse(CUDA_ERROR_NO_DEVICE, "FAKE_CUDA leaves no device");
        if (!initialised_process)
            initialised_process = getpid();
        require_initialised();
    });
    if (result == CUDA_SUCCESS)
        inject();
    return result;
}

CUresult cuDriverGetVersion(int *version)
{
    return CALL(cuDriverGetVersion, version)(Needs::nothing, [&] { output(version) = driver_version(); });
}

CUresult cuDeviceGetCount(int *count)
{
    return CALL(cuDeviceGetCount, count)(Needs::driver, [&] { output(count) = device_count(); });
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    return CALL(cuDeviceGet, device, ordinal)(Needs::driver, [&] {
        check_device(ordinal);
        output(device) = ordinal;
    });
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device)
{
    return CALL(cuDeviceGetName, name, length, device)(Needs::driver, [&] {
        check_device(device);
        snprintf(text_output(name, length), length, "Fake GPU (emulated on the CPU)");
    });
}

CUresult cuDeviceGetPCIBusId(char *text, int length, CUdevice device)
{
    return CALL(cuDeviceGetPCIBusId, text, length, device)(Needs::driver, [&] {
        check_device(device);
        snprintf(text_output(text, length), length, "0000:%02X:00.0", first_pci_bus + device);
    });
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device)
{
    return CALL(cuDeviceGetUuid, uuid, device)(Needs::driver, [&] { write_uuid(uuid, device); });
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    return CALL(cuDeviceGetUuid_v2, uuid, device)(Needs::driver, [&] { write_uuid(uuid, device); });
}

CUresult cuDeviceTotalMem_v2(size_t *size_bytes, CUdevice device)
{
    return CALL(cuDeviceTotalMem_v2, size_bytes, device)(Needs::driver, [&] {
        check_device(device);
        output(size_bytes) = total_memory_bytes();
    });
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    return CALL(cuDeviceGetAttribute, value, attribute, device)(Needs::driver, [&] {
        check_device(device);
        bool is_bus = attribute == CU_DEVICE_ATTRIBUTE_PCI_BUS_ID;
        output(value) = is_bus ? first_pci_bus + device : device_attribute(attribute);
    });
}
