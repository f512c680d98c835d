// Reads the declarations of PTX text, as nvcc lays them out.
#include "image.hpp"

#include <cstdio>
#include <sstream>
#include <string_view>

namespace fake {
namespace {

// The text from `word` to the first of `ends`; empty if the word is absent.
std::string clause(std::string_view text, std::string_view word, const char *ends)
{
    size_t start = text.find(word);
    if (start == std::string_view::npos)
        return "";
    start += word.size();
    return std::string(text.substr(start, text.find_first_of(ends, start) - start));
}

void check_ptx_header(std::string_view text)
{
    int major = 0, minor = 0, target = 0;
    char suffix = 0;
    if (sscanf(clause(text, "\n.version", "\n").c_str(), "%d.%d", &major, &minor) != 2 ||
        sscanf(clause(text, "\n.target", "\n").c_str(), " sm_%d%c", &target, &suffix) < 1)
        refuse(CUDA_ERROR_INVALID_IMAGE, "the image is neither a cubin nor PTX");
    // CUDA 12.0 brought PTX 8.0, and 13.0 brought 9.0. Minor versions keep step, or lag a little.
    if ((major + 4) * 1000 + minor * 10 > driver_version())
        refuse(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "PTX %d.%d is too new for driver version %d", major, minor,
               driver_version());
    if (target > compute_capability() || (suffix == 'a' && target != compute_capability()))
        refuse(CUDA_ERROR_INVALID_PTX, "PTX for sm_%d cannot run on sm_%d", target, compute_capability());
}

// .param [.align N] .TYPEbits [.ptr ...] name[[count]]
void add_ptx_parameter(KernelImage &kernel, const std::string &declaration)
{
    size_t alignment = 0, element_bits = 0, count = 1;
    if (sscanf(declaration.c_str(), " .param .align %zu .%*c%zu", &alignment, &element_bits) != 2) {
        if (sscanf(declaration.c_str(), " .param .%*c%zu", &element_bits) != 1)
            return;
        alignment = element_bits / 8;
    }
    if (alignment == 0)
        refuse(CUDA_ERROR_INVALID_PTX, "a parameter of %s has no size", kernel.name.c_str());
    sscanf(clause(declaration, "[", "]").c_str(), "%zu", &count);
    size_t offset = (kernel.parameter_bytes() + alignment - 1) / alignment * alignment;
    kernel.parameters.push_back({offset, element_bits / 8 * count});
}

// `heading` goes from after .entry to the body.
KernelImage read_ptx_entry(std::string_view heading)
{
    KernelImage kernel;
    kernel.architecture = compute_capability();
    std::istringstream(std::string(heading.substr(0, heading.find('(')))) >> kernel.name;
    std::istringstream declarations(clause(heading, "(", ")"));
    for (std::string declaration; getline(declarations, declaration, ',');)
        add_ptx_parameter(kernel, declaration);
    unsigned x = 0, y = 1, z = 1;
    if (sscanf(clause(heading, ".maxntid", "\n").c_str(), "%u, %u, %u", &x, &y, &z) >= 1)
        kernel.launch_bound = x * y * z;
    return kernel;
}

} // namespace

std::vector<KernelImage> read_ptx(const char *ptx)
{
    const std::string lines = "\n" + std::string(ptx);
    const std::string_view text = lines, keyword = ".entry ";
    check_ptx_header(text);
    std::vector<KernelImage> kernels;
    for (size_t at = 0; (at = text.find(keyword, at)) != std::string_view::npos;) {
        at += keyword.size();
        kernels.push_back(read_ptx_entry(text.substr(at, text.find('{', at) - at)));
    }
    return kernels;
}

} // namespace fake
