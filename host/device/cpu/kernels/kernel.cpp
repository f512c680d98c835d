/* The entry point of this instruction set's kernels. */
#include "device/cpu/kernels/kernel.hpp"

namespace GH_ISA {

bool check_index(int64_t index, int64_t limit, const gh_launch &launch, const Context &context)
{
    if (index >= 0 && index < limit)
        return true;
    if (!context.fault->occurred)
        *context.fault = {true, index, limit, launch.origin};
    return false;
}

#define FORMULA_FUNCTION(...) run_formula,
#define KERNEL_FUNCTION(name, rule, ...) run_##rule,
static Kernel *const kernels[GH_KERNEL_COUNT] = {GH_FORMULAS(FORMULA_FUNCTION) GH_KERNELS(KERNEL_FUNCTION)};

} // namespace GH_ISA

gh_status GH_ISA_ENTRY(const gh_launch *launch, const gh_cpu_context *context)
{
    return GH_ISA::kernels[launch->kernel](*launch, *context);
}
