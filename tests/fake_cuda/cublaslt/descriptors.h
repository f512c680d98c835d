// What the semi-opaque descriptors hold. Each field has the width that cublasLt.h gives its attribute.
// As in the real library, values are judged when a descriptor is used, not when they are set.
#pragma once
#include "library.h"

namespace fake_cublaslt {

struct Layout {
    static constexpr uint32_t live = 0x4c61796f;
    uint32_t mark = live;
    uint32_t type = CUDA_R_32F;
    int32_t order = CUBLASLT_ORDER_COL, batch_count = 1;
    uint64_t rows = 0, cols = 0;
    int64_t ld = 0, batch_stride = 0;
};

struct Operation {
    static constexpr uint32_t live = 0x4f706572;
    uint32_t mark = live;
    int32_t compute_type = 0, scale_type = 0, pointer_mode = CUBLASLT_POINTER_MODE_HOST;
    int32_t transpose_a = CUBLAS_OP_N, transpose_b = CUBLAS_OP_N, transpose_c = CUBLAS_OP_N;
    uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
    int32_t bias_type = -1, sm_count_target = 0;
    char *bias = nullptr;
    int64_t bias_batch_stride = 0;
};

struct Preference {
    static constexpr uint32_t live = 0x50726566;
    uint32_t mark = live;
    uint32_t search_mode = CUBLASLT_SEARCH_BEST_FIT, reduction_schemes = CUBLASLT_REDUCTION_SCHEME_MASK;
    uint32_t alignment_bytes[4] = {256, 256, 256, 256}; // of A, B, C and D
    float max_waves = 0;
    uint64_t max_workspace_bytes = 0, implementations = UINT64_MAX;
};

// Each refuses NULL, and what is not a live descriptor of its kind.
const Layout &contents_of(cublasLtMatrixLayout_t layout);
const Operation &contents_of(cublasLtMatmulDesc_t operation);
const Preference &contents_of(cublasLtMatmulPreference_t preference);

} // namespace fake_cublaslt
