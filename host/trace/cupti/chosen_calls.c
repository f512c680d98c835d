/* Which API calls CUPTI reports. */
#include "trace/cupti/parts.h"

#include <dlfcn.h>

typedef struct call {
    CUpti_CallbackDomain domain;
    CUpti_CallbackId id;
} call;

#define RUNTIME(name)                                                                                        \
    {                                                                                                        \
        CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_##name                                         \
    }
#define DRIVER(name)                                                                                         \
    {                                                                                                        \
        CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_##name                                           \
    }

/* Questions about state, of which PyTorch asks over a dozen for each kernel. Tracing one costs far more than
 * the call, and would make a program look launch-bound. */
static const call trivial[] = {
    RUNTIME(cudaGetDevice_v3020),
    RUNTIME(cudaGetDeviceCount_v3020),
    RUNTIME(cudaGetLastError_v3020),
    RUNTIME(cudaPeekAtLastError_v3020),
    RUNTIME(cudaDeviceGetAttribute_v5000),
    RUNTIME(cudaDeviceGetStreamPriorityRange_v5050),
    RUNTIME(cudaPointerGetAttributes_v4000),
    RUNTIME(cudaStreamGetPriority_v5050),
    RUNTIME(cudaStreamIsCapturing_v10000),
    RUNTIME(cudaStreamGetCaptureInfo_v10010),
    RUNTIME(cudaStreamGetCaptureInfo_v2_v11030),
    {CUPTI_CB_DOMAIN_RUNTIME_API, 461}, /* its third form, which CUDA 12 and 13 name differently */
    RUNTIME(cudaThreadExchangeStreamCaptureMode_v10010),
    DRIVER(cuCtxGetCurrent),
    DRIVER(cuCtxGetDevice),
    DRIVER(cuCtxSetCurrent),
    DRIVER(cuCtxPushCurrent_v2),
    DRIVER(cuCtxPopCurrent_v2),
    DRIVER(cuDeviceGetAttribute),
    DRIVER(cuDevicePrimaryCtxGetState),
    DRIVER(cuPointerGetAttribute),
    DRIVER(cuPointerGetAttributes),
    DRIVER(cuStreamIsCapturing),
    DRIVER(cuKernelGetAttribute),
    DRIVER(cuKernelGetName),
    DRIVER(cuGetProcAddress),
    DRIVER(cuGetProcAddress_v2),
};

/* What a gh_call_watcher and the collector must hear of between traces too. */
static const call watched[] = {
    RUNTIME(cudaProfilerStart_v4000),
    RUNTIME(cudaDeviceReset_v3020),
    RUNTIME(cudaStreamBeginCapture_v10000),
    RUNTIME(cudaStreamBeginCapture_ptsz_v10000),
    RUNTIME(cudaStreamBeginCaptureToGraph_v12030),
    RUNTIME(cudaStreamEndCapture_v10000),
    RUNTIME(cudaStreamEndCapture_ptsz_v10000),
    DRIVER(cuProfilerStart),
    DRIVER(cuDevicePrimaryCtxReset_v2),
    DRIVER(cuStreamBeginCapture_v2),
    DRIVER(cuStreamBeginCapture_v2_ptsz),
    DRIVER(cuStreamBeginCaptureToGraph),
    DRIVER(cuStreamEndCapture),
    DRIVER(cuStreamEndCapture_ptsz),
};

enum { TRIVIAL_COUNT = sizeof trivial / sizeof *trivial, WATCHED_COUNT = sizeof watched / sizeof *watched };

/* An older CUPTI refuses the ids that it does not know, which does no harm. */
gh_status gh_cupti_hear_calls(CUpti_SubscriberHandle subscriber, bool hears_all)
{
    GH_TRY(gh_cupti_check(gh_cupti.cuptiEnableDomain(hears_all, subscriber, CUPTI_CB_DOMAIN_DRIVER_API)));
    GH_TRY(gh_cupti_check(gh_cupti.cuptiEnableDomain(hears_all, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API)));
    if (hears_all)
        for (const call *each = trivial; each < trivial + TRIVIAL_COUNT; each++)
            gh_cupti.cuptiEnableCallback(0, subscriber, each->domain, each->id);
    else if (gh_cupti_watcher.on_call)
        for (const call *each = watched; each < watched + WATCHED_COUNT; each++)
            gh_cupti.cuptiEnableCallback(1, subscriber, each->domain, each->id);
    return GH_OK;
}

void gh_cupti_skip_trivial_records(void)
{
    CUptiResult (*enable_driver)(CUpti_CallbackId, uint8_t), (*enable_runtime)(CUpti_CallbackId, uint8_t);
    *(void **)&enable_driver = dlsym(gh_cupti_library.handle, "cuptiActivityEnableDriverApi");
    *(void **)&enable_runtime = dlsym(gh_cupti_library.handle, "cuptiActivityEnableRuntimeApi");
    if (enable_driver && enable_runtime)
        for (const call *each = trivial; each < trivial + TRIVIAL_COUNT; each++)
            (each->domain == CUPTI_CB_DOMAIN_DRIVER_API ? enable_driver : enable_runtime)(each->id, 0);
}

bool gh_cupti_is_trivial(CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    for (const call *each = trivial; each < trivial + TRIVIAL_COUNT; each++)
        if (each->id == id && each->domain == domain)
            return true;
    return false;
}
