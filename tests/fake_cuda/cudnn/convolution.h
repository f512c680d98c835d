// Convolutions and their gradients. Each must be the only operation of its graph.
#pragma once
#include "descriptor.h"

namespace fake_cudnn {

// Refuses tensors and settings that do not fit together.
Operation convolution_of(const Descriptor &descriptor);

bool is_convolution(const Graph &graph);

// Refuses what NVIDIA's precompiled engines do not take, with a status of the NOT_SUPPORTED family.
void check_convolution_support(const Graph &graph);

// Engine 0 uses tensor cores, and so rounds f32 to TF32. In a weight's gradient it also adds atomically.
// Engine 1 does neither, unless the setting `cudnn_atomics_only` makes it add atomically too.
std::vector<int> convolution_notes(const Graph &graph, int64_t engine_index);

// The graph as that engine computes it.
std::shared_ptr<const Graph> with_engine(const Graph &graph, int64_t engine_index);

Values convolve(const Operation &operation, const std::vector<const float *> &inputs);

} // namespace fake_cudnn
