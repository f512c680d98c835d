#include "address_space.hpp"
#include "counting.hpp"
#include "function.hpp"

#include <algorithm>
#include <cinttypes>
#include <sched.h>

namespace fake {
namespace {

thread_local Description described;
auto &finding = *new std::string;

CUresult error_of(gh_ptx_fault fault)
{
    switch (fault) {
    case GH_PTX_ILLEGAL_ADDRESS:
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    case GH_PTX_MISALIGNED_ADDRESS:
        return CUDA_ERROR_MISALIGNED_ADDRESS;
    case GH_PTX_FAILED_ASSERTION:
        return CUDA_ERROR_ASSERT;
    default:
        return CUDA_ERROR_LAUNCH_FAILED;
    }
}

bool open_allocation(const void *, uint64_t address, gh_ptx_memory *out)
{
    const Allocation *allocation = find_allocation(to_pointer(address));
    if (!allocation)
        return false;
    open_device_range(*allocation, allocation->start, allocation->size_bytes);
    *out = {uintptr_t(allocation->start), allocation->size_bytes, -1, 0, "", false};
    snprintf(out->name, sizeof out->name, "an allocation of %zu bytes", allocation->size_bytes);
    return true;
}

// False if it does not lie in one live allocation.
bool open_tensor(const gh_ptx_memory &tensor)
{
    const char *start = to_pointer(tensor.start);
    const Allocation *allocation = find_allocation(start);
    if (!allocation || !allocation->holds(start, tensor.size_bytes))
        return tensor.size_bytes == 0;
    open_device_range(*allocation, start, tensor.size_bytes);
    return true;
}

int32_t usable_cores()
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

void attach_ptx(CUmodule module, const char *ptx, const char *path, bool is_lasting)
{
    std::lock_guard lock(driver_lock());
    code_of(module)->attach(ptx, path, is_lasting);
}

void describe(const gh_ptx_memory *tensors, int32_t count, bool reaches_further,
              int32_t (*interrupt_signal)())
{
    described = count < 0 ? Description()
                          : Description{true, reaches_further, {tensors, tensors + count}, interrupt_signal};
}

const char *take_finding()
{
    static thread_local std::string taken;
    std::lock_guard lock(driver_lock());
    taken = std::exchange(finding, "");
    return taken.empty() ? nullptr : taken.c_str();
}

} // namespace

void Code::attach(const char *ptx, const char *ptx_path, bool is_lasting)
{
    lasting_text = is_lasting ? ptx : nullptr;
    own_text = is_lasting ? "" : ptx;
    path = ptx_path;
}

void Code::read(const std::string &name)
{
    if (module)
        return;
    std::string_view text = lasting_text ? std::string_view(lasting_text) : own_text;
    if (text.empty())
        refuse(CUDA_ERROR_NOT_SUPPORTED,
               "%s is machine code alone; a cubin that is compiled with -lineinfo has its PTX", name.c_str());
    if (gh_ptx_module_read(text.data(), text.size(), path.c_str(), &module) != GH_OK)
        refuse(CUDA_ERROR_NOT_SUPPORTED, "%s", gh_last_error());
}

bool Code::find_variable(const char *name, void **memory, size_t *size_bytes)
{
    read(name);
    return gh_ptx_variable_find(module, name, memory, size_bytes);
}

const gh_ptx_kernel *Code::decode(const std::string &name)
{
    read(name);
    const gh_ptx_kernel *kernel;
    if (gh_ptx_kernel_decode(module, name.c_str(), &kernel) != GH_OK)
        refuse(CUDA_ERROR_NOT_SUPPORTED, "%s", gh_last_error());
    return kernel;
}

Description current_description()
{
    return described;
}

void report_bug(const Description &description, CUresult error, const std::string &message)
{
    if (!description.is_given)
        refuse(error, "%s", message.c_str());
    if (finding.empty())
        finding = message;
}

void execute(const gh_ptx_kernel *kernel, const char *name, gh_ptx_launch launch,
             const Description &description)
{
    std::vector<gh_ptx_memory> tensors;
    std::copy_if(description.tensors.begin(), description.tensors.end(), std::back_inserter(tensors),
                 open_tensor);
    launch.reach = {tensors.data(), int32_t(tensors.size()),
                    description.reaches_further ? open_allocation : nullptr, nullptr};
    launch.interrupt_signal = description.interrupt_signal;
    launch.threads = usable_cores();
    launch.sample_blocks = blocks_to_sample(launch);
    Tally tally(kernel, launch);
    gh_ptx_fault fault;
    if (gh_ptx_run(kernel, &launch, &fault) == GH_OK)
        tally.report(name);
    else
        report_bug(description, error_of(fault), std::string("kernel ") + name + ": " + gh_last_error());
}

} // namespace fake

extern "C" const gh_checker fake_checker = {fake::attach_ptx,     fake::describe,   fake::take_finding,
                                            fake::samples_blocks, fake::keep_lines, fake::take_lines};
