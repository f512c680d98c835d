#include "trace/cupti/api.h"

gh_cupti_table gh_cupti;
gh_library gh_cupti_library;

#define SYMBOL(name) {#name, offsetof(gh_cupti_table, name)},
const gh_symbol gh_cupti_symbols[] = {GH_CUPTI_FUNCTIONS(SYMBOL){0}};

gh_status gh_cupti_load(int driver_version)
{
    int32_t major = gh_library_major_for(driver_version);
    if (gh_library_find("cupti", major, GH_OLDEST_CUDA_MAJOR, &gh_cupti_library) != GH_OK ||
        gh_library_bind(&gh_cupti_library, gh_cupti_symbols, &gh_cupti) != GH_OK)
        return gh_library_advise("nvidia-cuda-cupti", major);
    return GH_OK;
}

static const char *remedy_for(CUptiResult result)
{
    switch (result) {
    case CUPTI_ERROR_NOT_INITIALIZED:
    case CUPTI_ERROR_NOT_COMPATIBLE:
    case CUPTI_ERROR_INVALID_DEVICE:
        return "it does not fit the driver or the GPU, so update the driver, or name a CUPTI of the driver's "
               "CUDA version in GPUHOST_CUDA_PATH";
    case CUPTI_ERROR_INSUFFICIENT_PRIVILEGES:
        return "run as root, or load the driver with NVreg_RestrictProfilingToAdminUsers=0";
    case CUPTI_ERROR_VIRTUALIZED_DEVICE_NOT_SUPPORTED:
    case CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES:
        return "this is a virtual GPU, so have its host enable profiling, or use a whole GPU";
    case CUPTI_ERROR_CONFIDENTIAL_COMPUTING_NOT_SUPPORTED:
        return "the GPU is in confidential computing mode, so have it set to off or devtools";
    case CUPTI_ERROR_MIG_DEVICE_NOT_SUPPORTED:
        return "this is a MIG instance, so use a whole GPU";
    case CUPTI_ERROR_CMP_DEVICE_NOT_SUPPORTED:
        return "mining GPUs cannot be profiled, so use another";
    default:
        return "gpuhost doctor shows which CUPTI and driver these are";
    }
}

gh_status gh_cupti_check(CUptiResult result)
{
    if (result == CUPTI_SUCCESS)
        return GH_OK;
    const char *name = NULL;
    gh_cupti.cuptiGetResultString(result, &name);
    return gh_fail(GH_ERR_DEVICE, "CUPTI refuses to trace, with %s (%d); %s", name ? name : "an error",
                   result, remedy_for(result));
}
