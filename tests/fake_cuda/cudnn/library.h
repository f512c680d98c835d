// What every entry point of the fake cuDNN shares.
#pragma once
#include "tests/fake_cuda/library_common/refusal.h"
#include "tests/fake_cuda/library_work.h"

#include <cudnn_graph.h>

#include <functional>

namespace fake_cudnn {
using namespace fake_library;

// Runs an entry point's body under the library's one lock, and turns a refusal into its status.
cudnnStatus_t answer(const char *function, const std::function<void()> &body);

// Prints the reason and keeps it for cudnnGetLastErrorString.
void report(const char *function, const Refusal &refusal);

// Refuses what is not a live handle.
void check_handle(cudnnHandle_t handle);
CUstream stream_of(cudnnHandle_t handle);

} // namespace fake_cudnn
