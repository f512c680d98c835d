#include "device/cuda/driver.h"

#include <dlfcn.h>
#include <stdio.h>

gh_driver gh_cu;

#define SYMBOL(field, name, type) {#name, offsetof(gh_driver, field)},
const gh_symbol gh_driver_symbols[] = {GH_DRIVER_FUNCTIONS(SYMBOL){0}};
const gh_symbol gh_driver_kernel_symbols[] = {GH_DRIVER_KERNEL_FUNCTIONS(SYMBOL){0}};

enum { BUILT_MAJOR = CUDA_VERSION / 1000, OLDEST_DRIVER_BRANCH = BUILT_MAJOR >= 13 ? 580 : 525 };

gh_short_text gh_driver_error_text(CUresult result)
{
    const char *name = NULL, *text = NULL;
    gh_short_text made;
    if (gh_cu.error_name(result, &name) == CUDA_SUCCESS && gh_cu.error_text(result, &text) == CUDA_SUCCESS)
        snprintf(made.text, sizeof made.text, "%s (%s)", name, text);
    else
        snprintf(made.text, sizeof made.text, "CUDA error %d", result);
    return made;
}

gh_short_text gh_cuda_version_text(int version)
{
    gh_short_text made;
    snprintf(made.text, sizeof made.text, "%d.%d", version / 1000, version % 1000 / 10);
    return made;
}

static gh_status explain_failed_start(CUresult result)
{
    switch (result) {
    case CUDA_ERROR_STUB_LIBRARY:
        return gh_fail(GH_ERR_DEVICE,
                       "%s is the toolkit's stub, not a driver; take its folder off LD_LIBRARY_PATH",
                       gh_cu.library.path);
    case CUDA_ERROR_NO_DEVICE:
        return gh_fail(GH_ERR_DEVICE, "the NVIDIA driver sees no GPU; check nvidia-smi and "
                                      "CUDA_VISIBLE_DEVICES, and start a container with --gpus all");
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
    case CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
        return gh_fail(GH_ERR_DEVICE,
                       "%s does not match the kernel's NVIDIA driver: %s; reboot if the driver was just "
                       "updated, or take a cuda-compat folder off the library path",
                       gh_cu.library.path, gh_driver_error_text(result).text);
    case CUDA_ERROR_SYSTEM_NOT_READY:
        return gh_fail(GH_ERR_DEVICE, "the NVIDIA driver is not ready: %s; start nvidia-fabricmanager",
                       gh_driver_error_text(result).text);
    default:
        return gh_fail(GH_ERR_DEVICE,
                       "the NVIDIA driver does not start: %s; see whether nvidia-smi works, and reload the "
                       "driver if not",
                       gh_driver_error_text(result).text);
    }
}

static gh_status explain_old_driver(void)
{
    return gh_fail(
        GH_ERR_DEVICE,
        "the NVIDIA driver supports CUDA %s, and this build needs %d.0; install driver %d or later%s",
        gh_cuda_version_text(gh_cu.cuda_version).text, BUILT_MAJOR, OLDEST_DRIVER_BRANCH,
        gh_cu.cuda_version >= 12000 ? ", or build gpuhost with a toolkit of the driver's major version" : "");
}

gh_status gh_driver_load(void)
{
    if (gh_cu.gpu_count > 0)
        return GH_OK;
    if (gh_library_open("libcuda.so.1", &gh_cu.library) != GH_OK)
        return gh_fail(GH_ERR_DEVICE, "there is no NVIDIA driver (libcuda.so.1 does not load); install one, "
                                      "or start the container with --gpus all");

    /* The version comes first: it explains a missing function better than the function's name does. */
    gh_status bound = gh_library_bind(&gh_cu.library, gh_driver_symbols, &gh_cu);
    if (gh_cu.version && gh_cu.version(&gh_cu.cuda_version) == CUDA_SUCCESS &&
        gh_cu.cuda_version / 1000 < BUILT_MAJOR)
        return explain_old_driver();
    if (bound != GH_OK)
        return gh_fail(bound, "%s; install driver %d or later", gh_last_error(), OLDEST_DRIVER_BRANCH);

    int count = 0;
    CUresult result = gh_cu.init(0);
    if (result == CUDA_SUCCESS)
        result = gh_cu.device_count(&count);
    if (result != CUDA_SUCCESS || count == 0)
        return explain_failed_start(result == CUDA_SUCCESS ? CUDA_ERROR_NO_DEVICE : result);
    gh_cu.checker = dlsym(gh_cu.library.handle, "fake_checker");
    gh_cu.gpu_count = count;
    return GH_OK;
}
