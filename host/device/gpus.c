/* The GPUs as the driver lists them. */
#include "bindings/device.h"

#ifdef GH_CUDA_TOOLKIT
#include "device/cuda/driver.h"

int32_t gh_gpu_count(void)
{
    return gh_driver_load() == GH_OK ? gh_cu.gpu_count : 0;
}

const char *gh_gpu_model(int32_t index)
{
    static char model[128];
    CUdevice device;
    bool is_known = index < gh_gpu_count() && gh_cu.device_get(&device, index) == CUDA_SUCCESS &&
                    gh_cu.device_name(model, sizeof model, device) == CUDA_SUCCESS;
    return is_known ? model : "";
}

#else

int32_t gh_gpu_count(void)
{
    return 0;
}

const char *gh_gpu_model(int32_t index)
{
    return "";
}

#endif
