#include "module.hpp"

#include <dlfcn.h>

namespace simt {

const Kernel *find_kernel_in(void *module, const char *name)
{
    static constexpr Runtime runtime = {barrier, collective, spin, fail};
    auto *bind = reinterpret_cast<Bind *>(dlsym(module, "simt_bind"));
    return bind ? bind(&runtime, name) : nullptr;
}

} // namespace simt
