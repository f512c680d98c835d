#include "kernel.h"

#include "refusal.h"
#include "tests/fake_cuda/library_work.h"

#include <algorithm>
#include <mutex>
#include <set>

namespace fake_library {
namespace {

const char *lasting_mangled_name(const Kernel &kernel)
{
    static std::mutex lock;
    static auto *const names = new std::set<std::string>; // Records may be read while the process exits.
    const auto counted = [](const std::string &name) { return std::to_string(name.size()) + name; };
    const std::string mangled = "_ZN4fake" + counted(kernel.library) + counted(kernel.name) + "ENS_6ParamsE";
    const std::lock_guard<std::mutex> guard(lock);
    return names->insert(mangled).first->c_str();
}

CUresult run(void *payload)
{
    const auto &kernel = *static_cast<Kernel *>(payload);
    for (const StridedArray &array : kernel.touched)
        if (!array.is_on_device()) {
            fake_explain("%s kernel %s uses memory at %p, which has been freed", kernel.library,
                         kernel.name.c_str(), static_cast<void *>(array.start));
            return CUDA_ERROR_ILLEGAL_ADDRESS;
        }
    kernel.body();
    return CUDA_SUCCESS;
}

void release(void *payload)
{
    delete static_cast<Kernel *>(payload);
}

} // namespace

void launch(CUstream stream, Kernel kernel, int failure_status)
{
    const char *name = lasting_mangled_name(kernel);
    const auto blocks = static_cast<unsigned>(std::clamp<int64_t>(kernel.blocks, 1, INT32_MAX));
    const fake_library_kernel described = {
        name, {blocks, 1, 1}, {256, 1, 1}, 32768, 128, run, release, new Kernel(std::move(kernel))};
    const CUresult result = fake_launch_library_kernel(stream, &described);
    if (result != CUDA_SUCCESS)
        refuse(failure_status, "the driver answered %d to the launch of %s", result, name);
}

} // namespace fake_library
