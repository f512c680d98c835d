#pragma once
#include "problem.h"

namespace fake_cublaslt {

// What a cublasLtMatmulAlgo_t holds. It relies on everything that the heuristic was told.
struct Algo {
    uint64_t fingerprint, workspace_bytes;
    uint32_t alignment_bytes[4], bias_alignment_bytes; // of A, B, C and D, and of the bias
    int32_t splits;                                    // of k; above 1, partial sums go through the workspace
    Format partial_format;
};
static_assert(sizeof(Algo) <= sizeof(cublasLtMatmulAlgo_t));

// Best first. There may be none.
std::vector<Algo> algos_for(const Problem &problem, const Preference &preference);

} // namespace fake_cublaslt
