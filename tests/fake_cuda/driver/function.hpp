// A kernel of a loaded module.
#pragma once
#include "image.hpp"

#include "device/simt/kernel.hpp"

namespace fake {

struct [[gnu::visibility("hidden")]] Function : Resource
{
    KernelImage image;
    const simt::Kernel *emulated = nullptr; // the CPU's build of the kernel of this name
    std::string source;                     // if the image carries it, that build is made at the first launch
    unsigned max_dynamic_shared_bytes = 0;
    int preferred_carveout = -1;
    bool was_launched = false, is_unloaded = false;

    // The lower of its launch bound and what its registers allow.
    unsigned max_threads() const;
};

std::shared_ptr<Function> function_of(CUfunction handle);

// What the NVRTC wrapper left in an image; empty for any other.
std::string remembered_source(const char *image);
[[gnu::visibility("hidden")]] const simt::Kernel *find_remembered_kernel(const std::string &source,
                                                                         const char *name);

// Empty for a handle that is not alive.
std::string function_name(CUfunction handle);

} // namespace fake
