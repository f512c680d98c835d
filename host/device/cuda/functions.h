/* The cuda device's entries for users' kernels (device/backend.h). */
#pragma once
#include "device/cuda/gpu.h"

gh_status gh_cuda_function_load(gh_gpu *gpu, const gh_function_spec *spec, gh_backend_function **out);
void gh_cuda_function_unload(gh_gpu *gpu, gh_backend_function *function);
gh_status gh_cuda_function_launch(gh_gpu *gpu, gh_backend_stream *stream, const gh_function_launch *launch,
                                  gh_backend_node **node);
gh_status gh_cuda_function_variable(gh_gpu *gpu, gh_backend_function *function, const char *symbol,
                                    void **memory, size_t *size_bytes);

/* Makes a node of the graph that `instance` came from stand for this launch. The GPU has been entered. */
gh_status gh_cuda_function_update(gh_gpu *gpu, CUgraphExec instance, CUgraphNode node,
                                  const gh_function_launch *launch);
