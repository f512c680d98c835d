#include "scheduler.hpp"

#include <cstring>

namespace simt {

alignas(1024) unsigned char dynamic_shared[max_dynamic_shared_bytes + shared_guard_bytes];
Position position;

static const Kernel *kernels;

void Registration::add()
{
    kernel.position = &position;
    kernel.dynamic_shared = dynamic_shared;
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
