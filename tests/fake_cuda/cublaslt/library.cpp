// Handles, versions and the names of statuses.
#include "library.h"

using namespace fake_cublaslt;

struct cublasLtContext {
    static constexpr uint64_t live = 0x4c7448616e646c65;
    volatile uint64_t mark = live; // volatile, so that clearing it before deletion is not optimised away
};

namespace {

struct StatusText {
    cublasStatus_t status;
    const char *name, *meaning;
};

StatusText text_of(cublasStatus_t status)
{
#define STATUS(name, meaning)                                                                                \
    {                                                                                                        \
        CUBLAS_STATUS_##name, "CUBLAS_STATUS_" #name, meaning                                                \
    }
    static const StatusText texts[] = {
        STATUS(SUCCESS, "success"),
        STATUS(NOT_INITIALIZED, "the library was not initialized"),
        STATUS(ALLOC_FAILED, "the resource allocation failed"),
        STATUS(INVALID_VALUE, "an unsupported value or parameter was passed to the function"),
        STATUS(ARCH_MISMATCH, "the function requires an architectural feature absent from the device"),
        STATUS(MAPPING_ERROR, "an access to GPU memory space failed"),
        STATUS(EXECUTION_FAILED, "the function failed to launch on the GPU"),
        STATUS(INTERNAL_ERROR, "an internal operation failed"),
        STATUS(NOT_SUPPORTED, "the requested functionality is not supported"),
        STATUS(LICENSE_ERROR, "the license check failed"),
    };
#undef STATUS
    for (const StatusText &text : texts)
        if (text.status == status)
            return text;
    return {status, "unrecognized status", "unrecognized status"};
}

} // namespace

void fake_cublaslt::check_handle(cublasLtHandle_t handle)
{
    if (!handle || handle->mark != cublasLtContext::live)
        refuse(CUBLAS_STATUS_NOT_INITIALIZED, "%p is not a live handle", static_cast<void *>(handle));
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle)
{
    return answer(__func__, [&] {
        if (!handle)
            refuse(CUBLAS_STATUS_INVALID_VALUE, "the place for the handle is NULL");
        const CUresult result = fake_check_may_allocate();
        if (result != CUDA_SUCCESS)
            refuse(CUBLAS_STATUS_NOT_INITIALIZED, "the driver answered %d to an allocation", result);
        *handle = new cublasLtContext;
    });
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle)
{
    return answer(__func__, [&] {
        check_handle(handle);
        handle->mark = 0;
        delete handle;
    });
}

const char *cublasLtGetStatusName(cublasStatus_t status)
{
    return text_of(status).name;
}

const char *cublasLtGetStatusString(cublasStatus_t status)
{
    return text_of(status).meaning;
}

size_t cublasLtGetVersion()
{
    return CUBLAS_VERSION;
}

size_t cublasLtGetCudartVersion()
{
    return CUDA_VERSION;
}

cublasStatus_t cublasLtGetProperty(libraryPropertyType type, int *value)
{
    return answer(__func__, [&] {
        if (!value || type > PATCH_LEVEL)
            refuse(CUBLAS_STATUS_INVALID_VALUE, "there is no property %d, or no place for it", type);
        const int parts[] = {CUBLAS_VER_MAJOR, CUBLAS_VER_MINOR, CUBLAS_VER_PATCH};
        *value = parts[type];
    });
}
