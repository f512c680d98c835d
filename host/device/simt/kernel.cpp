#include "kernel.hpp"

#include <cstring>

namespace simt {

static const Kernel *kernels;

void Registration::add()
{
    kernel.next = kernels;
    kernels = &kernel;
}

const Kernel *find_kernel(const char *name)
{
    const Kernel *kernel = kernels;
    while (kernel && strcmp(kernel->name, name) != 0)
        kernel = kernel->next;
    return kernel;
}

} // namespace simt
