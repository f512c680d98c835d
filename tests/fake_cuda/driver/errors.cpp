// The names and descriptions of results. Like the real ones, these work before cuInit.
#include "headers.hpp"

#include "toolkit_names.h"

namespace {

const char *error_name(CUresult error)
{
    switch (int(error)) {
    case CUDA_SUCCESS:
        return "CUDA_SUCCESS";
#define NAME(name, value)                                                                                    \
    case value:                                                                                              \
        return "CUDA_ERROR_" name;
        DRIVER_ERRORS(NAME)
#undef NAME
    default:
        return nullptr;
    }
}

const char *error_description(CUresult error)
{
    switch (error) {
    case CUDA_SUCCESS:
        return "no error";
    case CUDA_ERROR_INVALID_VALUE:
        return "invalid argument";
    case CUDA_ERROR_OUT_OF_MEMORY:
        return "out of memory";
    case CUDA_ERROR_NO_DEVICE:
        return "no CUDA-capable device is detected";
    case CUDA_ERROR_ILLEGAL_ADDRESS:
        return "an illegal memory access was encountered";
    case CUDA_ERROR_MISALIGNED_ADDRESS:
        return "misaligned address";
    default:
        return error_name(error) ? "an error of the fake driver" : nullptr;
    }
}

CUresult give_text(const char *text, const char **out)
{
    if (out)
        *out = text;
    return out && text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

} // namespace

CUresult cuGetErrorName(CUresult error, const char **name)
{
    return give_text(error_name(error), name);
}

CUresult cuGetErrorString(CUresult error, const char **description)
{
    return give_text(error_description(error), description);
}
