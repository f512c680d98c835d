#pragma once
#include "strided_array.h"

#include <cuda.h>

#include <functional>
#include <string>

namespace fake_library {

struct Kernel {
    const char *library;               // the kernel demangles as fake::library::name(fake::Params)
    std::string name;                  // an identifier
    int64_t blocks;                    // for the record only
    std::vector<StridedArray> touched; // if any has been freed by the time the kernel runs, it faults
    std::function<void()> body;
};

// Queues the kernel, or refuses with `failure_status` if the driver does.
void launch(CUstream stream, Kernel kernel, int failure_status);

} // namespace fake_library
