/* The kernels for images, listed as in launch.h. An image's axes are batch, channel, height and width, and a
 * weight's are output channel, input channel, height and width. Outputs are dense: row-major or
 * channels-last.
 *
 * conv2d                  x, weight, bias? -> result. One type for all.
 * conv2d_backward_input   grad, weight -> x's gradient, as attrs.gradient describes it.
 * conv2d_backward_weight  grad, x -> weight's gradient, as attrs.gradient describes it.
 * max_pool2d, avg_pool2d  x -> result.
 * max_pool2d_backward     grad, x -> x's gradient. In a window the first maximum wins, or else the last NaN.
 * avg_pool2d_backward     grad -> x's gradient, as attrs.gradient describes it.
 *
 * Batch norm gets its large operands as rows of channels: the channel axis is the last, and there is another.
 *
 * batch_norm_moments      x -> the mean and the biased variance (f32, contiguous, [2, channels]); and the
 *                         running mean? and variance? in place. The rule also checks the weight? and the
 *                         bias?, so that a call that will fail changes nothing.
 * batch_norm              x, mean, variance, weight?, bias? -> result, and `scaling`: the mean and the
 *                         inverse deviation (f32, contiguous, [2, channels]).
 * batch_norm_backward     grad, x, scaling, weight? -> the gradients of x, and of weight and bias (f32). */
#pragma once
#include "bindings/tensor.h"

/* clang-format off */
#define GH_VISION_KERNELS(X) \
    X(conv2d, conv2d, convolution) X(conv2d_backward_input, conv2d, convolution) \
    X(conv2d_backward_weight, conv2d, convolution) \
    X(max_pool2d, pool2d, pool) X(max_pool2d_backward, pool2d_backward, pool) \
    X(avg_pool2d, pool2d, pool) X(avg_pool2d_backward, pool2d_backward, pool) \
    X(batch_norm_moments, batch_norm_moments, batch_norm) X(batch_norm, batch_norm, batch_norm) \
    X(batch_norm_backward, batch_norm_backward, batch_norm)
/* clang-format on */

enum { GH_IMAGE_BATCH, GH_IMAGE_CHANNEL, GH_IMAGE_HEIGHT, GH_IMAGE_WIDTH, GH_IMAGE_RANK };
