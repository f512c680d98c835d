#pragma once
#include "device/cpu/kernels/kernel.hpp"

namespace GH_ISA {

/* Whether multiply_few_rows takes this matmul. */
bool has_few_rows(const gh_launch &launch);
Kernel multiply_few_rows;

} // namespace GH_ISA
