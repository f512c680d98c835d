// What every entry point of the fake cuBLASLt shares.
#pragma once
#include "tests/fake_cuda/library_common/refusal.h"
#include "tests/fake_cuda/library_work.h"

#include <cublasLt.h>

namespace fake_cublaslt {
using namespace fake_library;

// Runs an entry point's body, and turns a refusal into its status and an explanation.
template <typename Body>
cublasStatus_t answer(const char *function, Body body)
{
    try {
        body();
        return CUBLAS_STATUS_SUCCESS;
    } catch (const Refusal &refusal) {
        fake_explain("%s: %s", function, refusal.reason.c_str());
        return static_cast<cublasStatus_t>(refusal.status);
    }
}

void check_handle(cublasLtHandle_t handle);

} // namespace fake_cublaslt
