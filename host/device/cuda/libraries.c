#include "device/cuda/libraries.h"

#include "device/compiler.h"
#include "device/cuda/driver.h"

#include <stdio.h>

gh_cublaslt gh_lt;
gh_cudnn gh_dnn;
gh_library gh_cublaslt_library, gh_cudnn_library, gh_nvrtc_library;

#define CUBLASLT_SYMBOL(name) {#name, offsetof(gh_cublaslt, name)},
#define CUDNN_SYMBOL(name) {#name, offsetof(gh_cudnn, name)},
const gh_symbol gh_cublaslt_symbols[] = {GH_CUBLASLT_FUNCTIONS(CUBLASLT_SYMBOL){0}};
const gh_symbol gh_cudnn_symbols[] = {GH_CUDNN_FUNCTIONS(CUDNN_SYMBOL){0}};

gh_short_text gh_library_version_text(size_t version)
{
    gh_short_text made;
    snprintf(made.text, sizeof made.text, "%zu.%zu.%zu", version / 10000, version / 100 % 100, version % 100);
    return made;
}

gh_status gh_cublaslt_load(void)
{
    static bool is_loaded;
    if (is_loaded)
        return GH_OK;
    int32_t major = gh_library_major_for(gh_cu.cuda_version);
    if (gh_library_find("cublasLt", major, GH_OLDEST_CUDA_MAJOR, &gh_cublaslt_library) != GH_OK ||
        gh_library_bind(&gh_cublaslt_library, gh_cublaslt_symbols, &gh_lt) != GH_OK)
        return gh_library_advise("nvidia-cublas", major);
    is_loaded = true;
    return GH_OK;
}

gh_status gh_cudnn_load(void)
{
    static bool is_loaded;
    if (is_loaded)
        return GH_OK;
    int32_t major = gh_library_major_for(gh_cu.cuda_version);
    if (gh_library_find("cudnn", 9, 9, &gh_cudnn_library) != GH_OK ||
        gh_library_bind(&gh_cudnn_library, gh_cudnn_symbols, &gh_dnn) != GH_OK)
        return gh_library_advise("nvidia-cudnn", major);
    int built_for = (int)gh_dnn.cudnnGetCudartVersion();
    if (gh_cu.cuda_version > 0 && built_for / 1000 > gh_cu.cuda_version / 1000) {
        gh_set_error("%s is built for CUDA %s, and the driver supports %s", gh_cudnn_library.path,
                     gh_cuda_version_text(built_for).text, gh_cuda_version_text(gh_cu.cuda_version).text);
        return gh_library_advise("nvidia-cudnn", major);
    }
    is_loaded = true;
    return GH_OK;
}

gh_status gh_nvrtc_load(void)
{
    if (gh_nvrtc_library.handle)
        return GH_OK;
    bool has_cudnn = gh_cudnn_load() == GH_OK;
    int32_t major =
        gh_library_major_for(has_cudnn ? (int)gh_dnn.cudnnGetCudartVersion() : gh_cu.cuda_version);
    return gh_nvrtc_open(major, has_cudnn ? major : GH_OLDEST_CUDA_MAJOR, &gh_nvrtc_library);
}

gh_status gh_nvrtc_load_any(const gh_library **out)
{
    static gh_library other;
    *out = !other.handle && gh_nvrtc_load() == GH_OK ? &gh_nvrtc_library : &other;
    return *out == &other
               ? gh_nvrtc_open(gh_library_major_for(gh_cu.cuda_version), GH_OLDEST_CUDA_MAJOR, &other)
               : GH_OK;
}
