#include "heuristic.h"

#include <algorithm>
#include <cstring>

using namespace fake_cublaslt;

namespace {

// Far lower than where the real library splits, so that small tests meet it.
constexpr int64_t least_k_to_split = 256;
constexpr int32_t split_count = 4;

// The heuristic learns this from the pointer that the descriptor holds at the time; NULL looks aligned.
uint32_t bias_alignment_bytes(const Problem &problem)
{
    uint32_t alignment_bytes = 16;
    while (!problem.bias.is_aligned_to(alignment_bytes))
        alignment_bytes /= 2;
    return alignment_bytes;
}

void check_preference(const Preference &preference)
{
    if (preference.search_mode != CUBLASLT_SEARCH_BEST_FIT)
        refuse(CUBLAS_STATUS_NOT_SUPPORTED, "the fake does not model search mode %u", preference.search_mode);
    for (const uint32_t alignment_bytes : preference.alignment_bytes)
        if (__builtin_popcount(alignment_bytes) != 1)
            refuse(CUBLAS_STATUS_INVALID_VALUE, "an alignment of %u is no power of two", alignment_bytes);
}

} // namespace

std::vector<Algo> fake_cublaslt::algos_for(const Problem &problem, const Preference &preference)
{
    check_preference(preference);
    if (fake_setting("lt_refuses") || (problem.has_bias && fake_setting("lt_refuses_bias")))
        return {};

    Algo whole{problem.fingerprint, 0, {}, bias_alignment_bytes(problem), 1, Format::f32};
    std::copy_n(preference.alignment_bytes, 4, whole.alignment_bytes);

    // The least accurate scheme that is allowed, so that a caller who allows it sees what that costs.
    const uint32_t in_output_type = CUBLASLT_REDUCTION_SCHEME_OUTPUT_TYPE | CUBLASLT_REDUCTION_SCHEME_INPLACE;
    Algo split = whole;
    split.splits = split_count;
    split.partial_format = preference.reduction_schemes & in_output_type ? problem.d.format : Format::f32;
    const bool fits =
        !__builtin_mul_overflow(problem.m * problem.n,
                                problem.batches * split_count * size_bytes_of(split.partial_format),
                                &split.workspace_bytes) &&
        split.workspace_bytes <= preference.max_workspace_bytes;
    if (problem.k >= least_k_to_split && fits &&
        preference.reduction_schemes & CUBLASLT_REDUCTION_SCHEME_MASK)
        return {split, whole};
    return {whole};
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int requested_count,
                                              cublasLtMatmulHeuristicResult_t results[], int *returned_count)
{
    return answer(__func__, [&] {
        check_handle(handle);
        if (requested_count <= 0 || !results || !returned_count)
            refuse(CUBLAS_STATUS_INVALID_VALUE, "there is no room for results");
        *returned_count = 0;
        const Problem problem = problem_of(contents_of(operation), contents_of(a), contents_of(b),
                                           contents_of(c), contents_of(d));
        const std::vector<Algo> algos = algos_for(problem, contents_of(preference));
        *returned_count = std::min(requested_count, static_cast<int>(algos.size()));
        for (int i = 0; i < requested_count; i++) {
            results[i] = {};
            results[i].state = i < *returned_count ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
        }
        for (int i = 0; i < *returned_count; i++) {
            std::memcpy(&results[i].algo, &algos[i], sizeof(Algo));
            results[i].workspaceSize = algos[i].workspace_bytes;
            results[i].wavesCount = 1;
        }
    });
}
