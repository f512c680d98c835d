/* The kernels that do the work of several operators in one pass, listed as in launch.h. All work by rows.
 *
 * rotary_rms_norm        x, cos, sin -> gain * rms_norm(rotary(x)).
 *                        backward: x, cos, sin, grad -> x's gradient.
 * weighted_sum           a?, b?, x, y -> a * x + b * y. A weight has rows of one element; attrs.scalars
 *                        stands in for an absent one. x and y have one type.
 * weighted_sum_rms_norm  the same -> the sum, and its RMS norm.
 * ..._backward           a?, b?, x?, y?, the sum's gradient?, the norm's gradient?, an addend? for x's
 *                        gradient and one? for y's -> the gradients of x?, y?, a? and b?, the last two for
 *                        each row. The caller supplies the outputs, and one may be its own addend. x is
 *                        there if a's gradient or the norm needs it, and likewise y. */
#pragma once

/* clang-format off */
#define GH_FUSED_KERNELS(X) \
    X(rotary_rms_norm, rotary, rotary) X(rotary_rms_norm_backward, rotary, rotary) \
    X(weighted_sum, weighted_sum, weighted_sum) X(weighted_sum_rms_norm, weighted_sum, weighted_sum) \
    X(weighted_sum_backward, weighted_sum_backward, weighted_sum) \
    X(weighted_sum_rms_norm_backward, weighted_sum_backward, weighted_sum)
/* clang-format on */

/* The places of a weighted sum's operands. What belongs to b or y follows what belongs to a or x. */
enum { GH_WEIGHTS = 0, GH_TERMS = 2, GH_SUM_GRAD = 4, GH_NORM_GRAD, GH_TERM_ADDENDS, GH_WEIGHTED_INPUTS = 8 };
enum { GH_TERM_GRADS = 0, GH_WEIGHT_GRADS = 2 };
