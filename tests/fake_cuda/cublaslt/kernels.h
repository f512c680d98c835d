#pragma once
#include "heuristic.h"

namespace fake_cublaslt {

// One checked call of cublasLtMatmul. It refers to no descriptor and no host memory.
struct Call {
    Problem problem; // with addresses
    Algo algo;
    float alpha, beta;
    char *workspace;
};

// Queues one kernel, or two if the algo splits k.
void launch_kernels(const Call &call, CUstream stream);

} // namespace fake_cublaslt
