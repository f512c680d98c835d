// Evaluates a graph one operation at a time. It knows no patterns, attention least of all.
#pragma once
#include "graph.h"

namespace fake_cudnn {

// By uid, for every tensor that is not virtual.
struct Bindings {
    std::map<int64_t, StridedArray> arrays;
    std::map<int64_t, float> scalars;
};

// What is written to memory is multiplied by `distortion`; what later operations read is not.
void interpret(const Graph &graph, const Bindings &bindings, float distortion);

} // namespace fake_cudnn
