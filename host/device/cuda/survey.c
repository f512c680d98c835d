#include "device/cuda/survey.h"

#include "device/cuda/backend.h"
#include "device/cuda/cudnn_attention.h"
#include "device/cuda/gpu.h"
#include "trace/cupti/api.h"
#include "trace/cupti/collector.h"

#include <dlfcn.h>
#include <stdio.h>

enum { LIBRARY_FINDINGS = 4 };

#define SET_TEXT(field, ...) snprintf(field, sizeof(field), __VA_ARGS__)

static gh_finding *note(gh_finding *finding, const char *subject, const gh_library *library, gh_status status)
{
    *finding = (gh_finding){0};
    SET_TEXT(finding->subject, "%.15s", subject);
    if (status != GH_OK)
        SET_TEXT(finding->problem, "%s", gh_last_error());
    if (library && library->handle && !realpath(library->path, finding->path))
        SET_TEXT(finding->path, "%s", library->path);
    return finding;
}

static void survey_build(gh_finding *finding)
{
    char *text = note(finding, "build", NULL, GH_OK)->found;
    const char *end = text + sizeof finding->found;
    text += snprintf(text, (size_t)(end - text), "CUDA %.16s; kernels for",
                     gh_cuda_version_text(CUDA_VERSION).text);
    const gh_kernel_images *images = gh_embedded_kernels;
    for (; !images->is_ptx && end - text > 64; images++)
        text += snprintf(text, (size_t)(end - text), " sm_%d,", images->architecture);
    snprintf(text, (size_t)(end - text),
             images == gh_embedded_kernels ? " sm_%d and later as PTX" : " and PTX for others from sm_%d",
             GH_OLDEST_ARCHITECTURE);
}

static void survey_gpu(gh_finding *finding, int32_t index)
{
    gh_device_info info = {.index = index};
    gh_gpu *gpu;
    char name[24];
    SET_TEXT(name, "cuda:%d", index);
    gh_status status = gh_cuda_backend.open(index, 0, &info, &gpu);
    note(finding, name, NULL, status);
    if (status != GH_OK) {
        SET_TEXT(finding->found, "%s", info.model);
        return;
    }
    SET_TEXT(finding->found, "%s, %.*s, %.32s usable", info.model, (int)strcspn(info.details, ","),
             info.details, gh_bytes_text(info.capacity_bytes).text);
    gh_cuda_backend.close(gpu);
}

/* Without a driver, a library is only looked for: some crash when asked their version. */
static void survey_cupti(gh_finding *finding, bool has_driver)
{
    gh_status status = gh_cupti_load(gh_cu.cuda_version);
    uint32_t version = 0;
    if (status == GH_OK && has_driver) {
        gh_cupti.cuptiGetVersion(&version);
        status = gh_collector_attach(gh_cu.cuda_version);
    }
    if (status == GH_OK && has_driver && (status = gh_collector_start()) == GH_OK)
        gh_collector_stop();
    note(finding, "CUPTI", &gh_cupti_library, status);
    if (gh_cupti_library.handle)
        SET_TEXT(finding->found, version ? "%d (API %u)" : "%d", gh_cupti_library.major, version);
}

static void survey_cudnn(gh_finding *finding)
{
    gh_status status = gh_cudnn_load();
    const char *obstacle =
        status == GH_OK ? gh_cudnn_attention_version_obstacle(&gh_dnn, &(gh_launch){0}) : NULL;
    if (obstacle) {
        gh_set_error("%s", obstacle);
        status = gh_library_advise("--upgrade nvidia-cudnn", gh_library_major_for(gh_cu.cuda_version));
    }
    note(finding, "cuDNN", &gh_cudnn_library, status);
    if (gh_dnn.cudnnGetCudartVersion)
        SET_TEXT(finding->found, "%.32s for CUDA %.16s",
                 gh_library_version_text(gh_dnn.cudnnGetVersion()).text,
                 gh_cuda_version_text((int)gh_dnn.cudnnGetCudartVersion()).text);
}

static void survey_nvrtc(gh_finding *finding)
{
    note(finding, "NVRTC", &gh_nvrtc_library, gh_nvrtc_load());
    int major, minor;
    int (*version)(int *, int *) =
        gh_nvrtc_library.handle ? dlsym(gh_nvrtc_library.handle, "nvrtcVersion") : NULL;
    if (version && version(&major, &minor) == 0)
        SET_TEXT(finding->found, "%d.%d", major, minor);
}

int32_t gh_cuda_survey(gh_finding *findings)
{
    gh_finding *next = findings;
    survey_build(next++);
    gh_status driver = gh_driver_load();
    note(next, "driver", &gh_cu.library, driver);
    if (gh_cu.cuda_version)
        SET_TEXT(next->found, "for CUDA %.16s", gh_cuda_version_text(gh_cu.cuda_version).text);
    next++;

    gh_status products = gh_cublaslt_load();
    gh_finding cublaslt;
    note(&cublaslt, "cuBLASLt", &gh_cublaslt_library, products);
    if (products == GH_OK)
        SET_TEXT(cublaslt.found, "%.32s", gh_library_version_text(gh_lt.cublasLtGetVersion()).text);
    for (int32_t i = 0; i < gh_cu.gpu_count && next - findings < GH_MAX_FINDINGS - LIBRARY_FINDINGS; i++)
        survey_gpu(next++, i);
    *next++ = cublaslt;
    survey_cupti(next++, driver == GH_OK);
    survey_cudnn(next++);
    survey_nvrtc(next++);
    return (int32_t)(next - findings);
}
