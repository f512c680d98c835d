/* Copies and memsets of no bytes, which succeed and leave no record. */
#include "trace/cupti/parts.h"

/* A call's form for the per-thread default stream has the same parameters, `given`. */
#define CASE(id, per_thread_id, parameters, has_bytes)                                                       \
    case id:                                                                                                 \
    case per_thread_id: {                                                                                    \
        const parameters *given = arguments;                                                                 \
        return !(has_bytes);                                                                                 \
    }

#define RUNTIME_CALL(name, per_thread, has_bytes)                                                            \
    CASE(CUPTI_RUNTIME_TRACE_CBID_##name##_v3020, CUPTI_RUNTIME_TRACE_CBID_##name##per_thread##_v7000,       \
         name##_v3020_params, has_bytes)
#define RUNTIME_PAIR(name, has_bytes)                                                                        \
    RUNTIME_CALL(name, _ptds, has_bytes) RUNTIME_CALL(name##Async, _ptsz, has_bytes)

#define DRIVER_CALL(name, per_thread, has_bytes)                                                             \
    CASE(CUPTI_DRIVER_TRACE_CBID_##name, CUPTI_DRIVER_TRACE_CBID_##name##per_thread, name##_params, has_bytes)
#define DRIVER_COPIES(name, has_bytes)                                                                       \
    DRIVER_CALL(name##_v2, _ptds, has_bytes) DRIVER_CALL(name##Async_v2, _ptsz, has_bytes)
#define DRIVER_MEMSETS(name, has_bytes)                                                                      \
    DRIVER_CALL(name##_v2, _ptds, has_bytes) DRIVER_CALL(name##Async, _ptsz, has_bytes)

static bool has_volume(struct cudaExtent extent)
{
    return extent.width && extent.height && extent.depth;
}

static bool is_empty_in_runtime(CUpti_CallbackId id, const void *arguments)
{
    switch (id) {
        RUNTIME_PAIR(cudaMemcpy, given->count)
        RUNTIME_PAIR(cudaMemcpyToSymbol, given->count)
        RUNTIME_PAIR(cudaMemcpyFromSymbol, given->count)
        RUNTIME_PAIR(cudaMemcpyToArray, given->count)
        RUNTIME_PAIR(cudaMemcpyFromArray, given->count)
        RUNTIME_CALL(cudaMemcpyArrayToArray, _ptds, given->count)
        RUNTIME_PAIR(cudaMemcpy2D, given->width && given->height)
        RUNTIME_PAIR(cudaMemcpy2DToArray, given->width && given->height)
        RUNTIME_PAIR(cudaMemcpy2DFromArray, given->width && given->height)
        RUNTIME_CALL(cudaMemcpy2DArrayToArray, _ptds, given->width && given->height)
        RUNTIME_PAIR(cudaMemcpy3D, has_volume(given->p->extent))
        RUNTIME_PAIR(cudaMemset, given->count)
        RUNTIME_PAIR(cudaMemset2D, given->width && given->height)
        RUNTIME_PAIR(cudaMemset3D, has_volume(given->extent))
    default:
        return false;
    }
}

static bool is_empty_in_driver(CUpti_CallbackId id, const void *arguments)
{
    switch (id) {
        DRIVER_CALL(cuMemcpy, _ptds, given->ByteCount)
        DRIVER_CALL(cuMemcpyAsync, _ptsz, given->ByteCount)
        DRIVER_COPIES(cuMemcpyHtoD, given->ByteCount)
        DRIVER_COPIES(cuMemcpyDtoH, given->ByteCount)
        DRIVER_COPIES(cuMemcpyDtoD, given->ByteCount)
        DRIVER_COPIES(cuMemcpyHtoA, given->ByteCount)
        DRIVER_COPIES(cuMemcpyAtoH, given->ByteCount)
        DRIVER_CALL(cuMemcpyDtoA_v2, _ptds, given->ByteCount)
        DRIVER_CALL(cuMemcpyAtoD_v2, _ptds, given->ByteCount)
        DRIVER_CALL(cuMemcpyAtoA_v2, _ptds, given->ByteCount)
        DRIVER_COPIES(cuMemcpy2D, given->pCopy->WidthInBytes && given->pCopy->Height)
        DRIVER_CALL(cuMemcpy2DUnaligned_v2, _ptds, given->pCopy->WidthInBytes && given->pCopy->Height)
        DRIVER_COPIES(cuMemcpy3D, given->pCopy->WidthInBytes && given->pCopy->Height && given->pCopy->Depth)
        DRIVER_MEMSETS(cuMemsetD8, given->N)
        DRIVER_MEMSETS(cuMemsetD16, given->N)
        DRIVER_MEMSETS(cuMemsetD32, given->N)
        DRIVER_MEMSETS(cuMemsetD2D8, given->Width && given->Height)
        DRIVER_MEMSETS(cuMemsetD2D16, given->Width && given->Height)
        DRIVER_MEMSETS(cuMemsetD2D32, given->Width && given->Height)
    default:
        return false;
    }
}

bool gh_cupti_is_empty_copy(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *arguments)
{
    return domain == CUPTI_CB_DOMAIN_RUNTIME_API ? is_empty_in_runtime(id, arguments)
                                                 : is_empty_in_driver(id, arguments);
}
