/* The graph entries of the back end (device/backend.h). */
#pragma once
#include "device/cuda/gpu.h"

gh_status gh_cuda_graph_begin(gh_gpu *gpu, gh_backend_stream *stream, bool numbers_nodes);
int32_t gh_cuda_graph_node_count(gh_gpu *gpu);
gh_status gh_cuda_graph_end(gh_gpu *gpu, gh_backend_stream *stream, gh_backend_graph **out);
gh_status gh_cuda_graph_launch(gh_gpu *gpu, gh_backend_stream *stream, gh_backend_graph *graph);
gh_status gh_cuda_graph_update(gh_gpu *gpu, gh_backend_graph *graph, gh_backend_node *node,
                               const gh_function_launch *launch);
void gh_cuda_graph_destroy(gh_gpu *gpu, gh_backend_graph *graph);
