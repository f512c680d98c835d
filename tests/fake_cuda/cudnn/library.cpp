// Handles, versions and error texts.
#include "library.h"

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <set>

using namespace fake_cudnn;

struct cudnnContext {
    CUstream stream = nullptr;
};

namespace {

std::mutex library_lock;
thread_local char last_error[600];

std::set<cudnnHandle_t> &live_handles()
{
    static auto *const handles = new std::set<cudnnHandle_t>; // Exit handlers may still destroy handles.
    return *handles;
}

void check_result_place(const void *place)
{
    if (!place)
        refuse(CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "the place for the result is NULL");
}

} // namespace

void fake_cudnn::report(const char *function, const Refusal &refusal)
{
    std::snprintf(last_error, sizeof last_error, "%s: %s", function, refusal.reason.c_str());
    fake_explain("%s", last_error);
}

cudnnStatus_t fake_cudnn::answer(const char *function, const std::function<void()> &body)
{
    const std::lock_guard<std::mutex> guard(library_lock);
    try {
        body();
        return CUDNN_STATUS_SUCCESS;
    } catch (const Refusal &refusal) {
        report(function, refusal);
        return static_cast<cudnnStatus_t>(refusal.status);
    }
}

void fake_cudnn::check_handle(cudnnHandle_t handle)
{
    if (!live_handles().count(handle))
        refuse(CUDNN_STATUS_BAD_PARAM, "%p is not a live handle", static_cast<void *>(handle));
}

CUstream fake_cudnn::stream_of(cudnnHandle_t handle)
{
    check_handle(handle);
    return handle->stream;
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle)
{
    return answer(__func__, [&] {
        check_result_place(handle);
        const CUresult result = fake_check_may_allocate();
        if (result != CUDA_SUCCESS)
            refuse(CUDNN_STATUS_NOT_INITIALIZED, "the driver answered %d to an allocation", result);
        *handle = new cudnnContext;
        live_handles().insert(*handle);
    });
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle)
{
    return answer(__func__, [&] {
        check_handle(handle);
        live_handles().erase(handle);
        delete handle;
    });
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream)
{
    return answer(__func__, [&] {
        check_handle(handle);
        handle->stream = stream;
    });
}

cudnnStatus_t cudnnGetStream(cudnnHandle_t handle, cudaStream_t *stream)
{
    return answer(__func__, [&] {
        check_result_place(stream);
        *stream = stream_of(handle);
    });
}

size_t cudnnGetVersion()
{
    const char *version = fake_setting("cudnn_version");
    return version ? std::strtoul(version, nullptr, 10) : CUDNN_VERSION;
}

size_t cudnnGetCudartVersion()
{
    return CUDA_VERSION;
}

cudnnStatus_t cudnnGetProperty(libraryPropertyType type, int *value)
{
    return answer(__func__, [&] {
        check_result_place(value);
        if (type > PATCH_LEVEL)
            refuse(CUDNN_STATUS_BAD_PARAM, "there is no property %d", type);
        const auto version = static_cast<int>(cudnnGetVersion());
        const int parts[] = {version / 10000, version / 100 % 100, version % 100};
        *value = parts[type];
    });
}

// Knows the statuses that the fake can return.
const char *cudnnGetErrorString(cudnnStatus_t status)
{
#define STATUS(name)                                                                                         \
    {                                                                                                        \
        CUDNN_STATUS_##name, "CUDNN_STATUS_" #name                                                           \
    }
    static const std::pair<cudnnStatus_t, const char *> names[] = {
        STATUS(SUCCESS),
        STATUS(NOT_INITIALIZED),
        STATUS(BAD_PARAM),
        STATUS(BAD_PARAM_NULL_POINTER),
        STATUS(BAD_PARAM_MISALIGNED_POINTER),
        STATUS(BAD_PARAM_NOT_FINALIZED),
        STATUS(BAD_PARAM_ATTRIBUTE_TYPE),
        STATUS(NOT_SUPPORTED),
        STATUS(NOT_SUPPORTED_GRAPH_PATTERN),
        STATUS(NOT_SUPPORTED_SHAPE),
        STATUS(NOT_SUPPORTED_DATA_TYPE),
        STATUS(NOT_SUPPORTED_LAYOUT),
        STATUS(EXECUTION_FAILED_CUDA_DRIVER),
    };
#undef STATUS
    for (const auto &[named, name] : names)
        if (named == status)
            return name;
    return "CUDNN_UNKNOWN_STATUS";
}

// Reading the message clears it.
void cudnnGetLastErrorString(char *message, size_t max_size)
{
    if (message)
        std::snprintf(message, max_size, "%s", last_error);
    last_error[0] = '\0';
}
