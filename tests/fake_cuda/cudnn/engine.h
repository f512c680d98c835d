// What the fake's engines can run, and what they need for it.
#pragma once
#include "graph.h"

namespace fake_cudnn {

constexpr int64_t engine_count = 2; // They behave alike, except in convolutions.

// Refuses a graph that no engine takes, with a status of the NOT_SUPPORTED family. Graphs of two or more
// matmuls have the documented limits of the fused attention engines.
void check_support(const Graph &graph);

// What matmuls round their factors to: in a graph of two or more, the 16-bit type of its tensors in memory.
Format factor_format_of(const Graph &graph);

// Whether blocks add to the result atomically: it is a matmul's, in f32, in memory, and is read again.
bool is_accumulator(const Graph &graph, const Operation &operation);

// The result of the first matmul, which in attention is the scores.
const Tensor &scores_of(const Graph &graph);

// More than two matmuls take three kernels and a large workspace, as attention's backward pass does.
bool needs_three_kernels(const Graph &graph);
// With no accumulator, the workspace holds the first matmul's whole result in 16 bits, padded to tiles.
int64_t workspace_bytes_of(const Graph &graph);

} // namespace fake_cudnn
