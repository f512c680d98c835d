// Symbols that the real library exports and the fake only refuses.
#include "call.hpp"

#define REFUSE(name, reason)                                                                                 \
    CUresult refused_##name() asm(#name);                                                                    \
    CUresult refused_##name()                                                                                \
    {                                                                                                        \
        fake_explain(#name ": " reason " (error %d)", CUDA_ERROR_NOT_SUPPORTED);                             \
        return CUDA_ERROR_NOT_SUPPORTED;                                                                     \
    }

// What dlsym finds under the name that C source uses. Most take 32-bit addresses and sizes.
#define OBSOLETE(name, successor) REFUSE(name, "this symbol is obsolete: cuda.h means " #name #successor)
OBSOLETE(cuDeviceTotalMem, _v2)
OBSOLETE(cuDevicePrimaryCtxRelease, _v2)
OBSOLETE(cuDevicePrimaryCtxReset, _v2)
OBSOLETE(cuDevicePrimaryCtxSetFlags, _v2)
OBSOLETE(cuCtxPushCurrent, _v2)
OBSOLETE(cuCtxPopCurrent, _v2)
OBSOLETE(cuMemAlloc, _v2)
OBSOLETE(cuMemFree, _v2)
OBSOLETE(cuMemGetInfo, _v2)
OBSOLETE(cuMemGetAddressRange, _v2)
OBSOLETE(cuMemAllocHost, _v2)
OBSOLETE(cuMemHostGetDevicePointer, _v2)
OBSOLETE(cuMemHostRegister, _v2)
OBSOLETE(cuMemcpyHtoD, _v2)
OBSOLETE(cuMemcpyDtoH, _v2)
OBSOLETE(cuMemcpyDtoD, _v2)
OBSOLETE(cuMemcpyHtoDAsync, _v2)
OBSOLETE(cuMemcpyDtoHAsync, _v2)
OBSOLETE(cuMemcpyDtoDAsync, _v2)
OBSOLETE(cuMemsetD8, _v2)
OBSOLETE(cuMemsetD16, _v2)
OBSOLETE(cuMemsetD32, _v2)
OBSOLETE(cuModuleGetGlobal, _v2)
OBSOLETE(cuStreamDestroy, _v2)
OBSOLETE(cuEventDestroy, _v2)
OBSOLETE(cuStreamBeginCapture, _v2)
OBSOLETE(cuStreamGetCaptureInfo, _v3)
OBSOLETE(cuGraphInstantiate, WithFlags)
OBSOLETE(cuGetProcAddress, _v2)
REFUSE(cuGraphInstantiate_v2, "this symbol is obsolete: cuda.h means cuGraphInstantiateWithFlags")

#define OWN_CONTEXT(name) REFUSE(name, "only primary contexts are imitated")
OWN_CONTEXT(cuCtxCreate)
OWN_CONTEXT(cuCtxCreate_v2)
OWN_CONTEXT(cuCtxCreate_v3)
OWN_CONTEXT(cuCtxCreate_v4)
OWN_CONTEXT(cuCtxDestroy)
OWN_CONTEXT(cuCtxDestroy_v2)

REFUSE(cuGetProcAddress_v2, "look functions up by dlsym of their exact names")
REFUSE(cuGetExportTable, "NVIDIA's own libraries cannot run on the fake driver")
