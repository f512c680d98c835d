/* cuBLASLt and cuDNN, loaded at run time to fit the driver, which must be loaded first. */
#pragma once
#include "base/nvidia_library.h"
#include "base/status.h"
#include "device/cuda/cudnn_api.h"

#include <cublasLt.h>

#define GH_CUBLASLT_FUNCTIONS(X)                                                                             \
    X(cublasLtGetVersion)                                                                                    \
    X(cublasLtGetStatusName)                                                                                 \
    X(cublasLtCreate)                                                                                        \
    X(cublasLtDestroy)                                                                                       \
    X(cublasLtMatmulDescCreate)                                                                              \
    X(cublasLtMatmulDescDestroy)                                                                             \
    X(cublasLtMatmulDescSetAttribute)                                                                        \
    X(cublasLtMatrixLayoutCreate)                                                                            \
    X(cublasLtMatrixLayoutDestroy)                                                                           \
    X(cublasLtMatrixLayoutSetAttribute)                                                                      \
    X(cublasLtMatmulPreferenceCreate)                                                                        \
    X(cublasLtMatmulPreferenceDestroy)                                                                       \
    X(cublasLtMatmulPreferenceSetAttribute)                                                                  \
    X(cublasLtMatmulAlgoGetHeuristic)                                                                        \
    X(cublasLtMatmul)

typedef struct gh_cublaslt {
#define GH_CUBLASLT_POINTER(name) __typeof__(name) *(name);
    GH_CUBLASLT_FUNCTIONS(GH_CUBLASLT_POINTER)
#undef GH_CUBLASLT_POINTER
} gh_cublaslt;

/* A table may be used once its loader has succeeded. A failure's message has the remedy. */
extern gh_cublaslt gh_lt;
extern gh_cudnn gh_dnn;
extern gh_library gh_cublaslt_library, gh_cudnn_library, gh_nvrtc_library;
extern const gh_symbol gh_cublaslt_symbols[], gh_cudnn_symbols[];

gh_status gh_cublaslt_load(void);
gh_status gh_cudnn_load(void);
/* cuDNN compiles its attention kernels with NVRTC, which it finds only if that is loaded already. */
gh_status gh_nvrtc_load(void);
/* For users' kernels: that one, or else any that the driver can take. */
gh_status gh_nvrtc_load_any(const gh_library **out);

/* Such as "13.1.0", from a version that counts majors in ten thousands. */
gh_short_text gh_library_version_text(size_t version);
