/* The gradient of a convolution's weight in f32, which is the one pass that oneDNN runs well below the
 * processor's peak. The operands are as for gh_convolve. */
#pragma once
#include "device/cpu/kernels/kernel.hpp"

extern "C" {
#include "device/images.h"
}

namespace GH_ISA {

/* Whether the convolution is such a gradient, with sizes that suit the kernel. */
bool suits_weight_gradient(const gh_convolution &convolution);

gh_status find_weight_gradient(const gh_convolution &convolution, const Context &context);

} // namespace GH_ISA
