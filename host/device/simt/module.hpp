// Kernels that are compiled at run time live in a shared object of their own: a module. It links to nothing
// of ours, and reaches its loader's scheduler through a table.
#pragma once
#include "scheduler.hpp"

#pragma GCC visibility push(hidden)
namespace simt {

struct Runtime {
    decltype(simt::barrier) *barrier;
    decltype(simt::collective) *collective;
    decltype(simt::spin) *spin;
    void (*fail)(Fault fault, const char *format, ...);
};

// A module's one export, `simt_bind`, which module_side.hpp defines.
using Bind = const Kernel *(const Runtime *runtime, const char *name);

// A kernel of a module that dlopen has opened, or NULL.
const Kernel *find_kernel_in(void *module, const char *name);

} // namespace simt
#pragma GCC visibility pop
