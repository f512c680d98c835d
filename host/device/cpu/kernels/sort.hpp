/* Sorting, for the kernels that need it on their way. */
#pragma once
#include "device/cpu/kernels/kernel.hpp"

namespace GH_ISA {

/* As the kernel `sort`, for rows of floats. `values` may be absent. */
gh_status sort_float_rows(const gh_array &x, const gh_array &values, const gh_array &positions,
                          bool descending, const Context &context);

} // namespace GH_ISA
