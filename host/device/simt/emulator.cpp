#include <cstddef>
#include <cstdint>

extern "C" {
#include "base/status.h"
#include "emulator.h"
}
#include "module.hpp"
#include "translate.hpp"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

namespace {

struct Function {
    int file; // stays open, since the loader knows a module by its path
    void *module;
    const simt::Kernel *kernel;
};

// From memory, so that it does not matter which folders may hold programs.
gh_status open_module(Function &function, const void *image, size_t size_bytes, const char *symbol)
{
    function.file = memfd_create("gpuhost kernel", MFD_CLOEXEC);
    if (function.file < 0 || write(function.file, image, size_bytes) != ssize_t(size_bytes))
        return gh_fail(GH_ERR_IO, "cannot load the emulated kernel: %s", strerror(errno));
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", function.file);
    function.module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!function.module)
        return gh_fail(GH_ERR_FORMAT, "cannot load the emulated kernel: %s", dlerror());
    simt::run_protected([](void *) {}, nullptr); // Maps the stacks, which is no part of a launch's time.
    function.kernel = simt::find_kernel_in(function.module, symbol);
    return function.kernel ? GH_OK : gh_fail(GH_ERR_FORMAT, "the module has no kernel '%s'", symbol);
}

} // namespace

gh_status gh_emulator_translate(const char *input_path, const char *output_path)
{
    std::string problem = simt::translate(input_path, output_path, false);
    return problem.empty() ? GH_OK : gh_fail(GH_ERR_FORMAT, "%s", problem.c_str());
}

gh_status gh_emulator_load(gh_backend_state *state, const void *image, size_t size_bytes, const char *symbol,
                           gh_backend_function **out)
{
    auto *function = static_cast<Function *>(calloc(1, sizeof(Function)));
    if (!function)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a kernel");
    gh_status status = open_module(*function, image, size_bytes, symbol);
    if (status == GH_OK)
        *out = reinterpret_cast<gh_backend_function *>(function);
    else
        gh_emulator_unload(state, reinterpret_cast<gh_backend_function *>(function));
    return status;
}

void gh_emulator_unload(gh_backend_state *state, gh_backend_function *handle)
{
    auto *function = reinterpret_cast<Function *>(handle);
    if (function->module)
        dlclose(function->module);
    if (function->file >= 0)
        close(function->file);
    free(function);
}

gh_status gh_emulator_launch(gh_backend_state *state, gh_backend_stream *stream,
                             const gh_function_launch *launch, gh_backend_node **node)
{
    const gh_launch_shape &shape = launch->shape;
    const uint32_t *grid = shape.grid, *block = shape.block;
    if (uint64_t(block[0]) * block[1] * block[2] - 1 >= simt::max_block_threads)
        return gh_fail(GH_ERR_ARGUMENT, "a block has 1 to %u threads", simt::max_block_threads);
    if (shape.shared_bytes > simt::max_dynamic_shared_bytes)
        return gh_fail(GH_ERR_ARGUMENT, "a block has at most %zu bytes of dynamic shared memory, got %u",
                       simt::max_dynamic_shared_bytes, shape.shared_bytes);
    simt::Outcome outcome = simt::launch(
        *reinterpret_cast<Function *>(launch->function)->kernel,
        {{grid[0], grid[1], grid[2]}, {block[0], block[1], block[2]}, shape.shared_bytes, launch->arguments});
    return outcome.fault == simt::Fault::none ? GH_OK
                                              : gh_fail(GH_ERR_ARGUMENT, "%s", outcome.message.c_str());
}
