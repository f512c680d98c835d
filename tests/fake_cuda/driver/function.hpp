// A kernel of a loaded module.
#pragma once
#include "code.hpp"

namespace fake {

struct Function : Resource {
    KernelImage image;
    std::shared_ptr<Code> code;
    const gh_ptx_kernel *decoded = nullptr; // from its first launch on
    unsigned max_dynamic_shared_bytes = 0;
    int preferred_carveout = -1;
    bool is_unloaded = false;

    // The lower of its launch bound and what its registers allow.
    unsigned max_threads() const;
};

// On one multiprocessor.
int resident_blocks(const Function &function, int threads, size_t dynamic_shared_bytes);

std::shared_ptr<Function> function_of(CUfunction handle);
std::shared_ptr<Code> code_of(CUmodule handle);

// Empty for a handle that is not alive.
std::string function_name(CUfunction handle);

} // namespace fake
