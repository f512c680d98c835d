// What finalizing means for each type of descriptor.
#pragma once
#include "descriptor.h"

namespace fake_cudnn {

// The required attributes are known to be set. After a refusal the descriptor is still not finalized.
void finalize(Descriptor &descriptor);

// These finalize a descriptor without its attributes, for results that the library itself hands out.
void become_engine(Descriptor &engine, const std::shared_ptr<const Graph> &graph, int64_t index);
void become_config(Descriptor &config, const std::shared_ptr<const Graph> &graph, int64_t engine_index);

} // namespace fake_cudnn
