// What a cubin or a PTX text says about its kernels.
#pragma once
#include "context.hpp"

namespace fake {

struct KernelParameter {
    size_t offset, size_bytes;
};

struct KernelImage {
    std::string name;
    std::vector<KernelParameter> parameters;
    unsigned architecture = 0; // 90 for sm_90
    unsigned registers = 32, static_shared_bytes = 0, local_bytes = 0, launch_bound = 1024;

    size_t parameter_bytes() const
    {
        return parameters.empty() ? 0 : parameters.back().offset + parameters.back().size_bytes;
    }
};

// These refuse an image that the device or the driver could not run.
std::vector<KernelImage> read_cubin(const char *image);
std::vector<KernelImage> read_ptx(const char *text);

// The PTX that a cubin has if it was compiled with -lineinfo, without its source lines; otherwise empty.
std::string ptx_in_cubin(const char *image);

} // namespace fake
