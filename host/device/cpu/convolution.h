/* Convolutions through oneDNN 2 or 3. They raise the shield of shield.h; the launch's end lowers it. */
#pragma once
#include "device/cpu/cpu.h"
#include "device/images.h"

/* The arrays are all f32 or all bf16, and none is empty. The images are dense and channels-last, and the
 * weight is row-major. `bias` is contiguous f32, or NULL. The primitive is kept in the context's cache. */
gh_status gh_convolve(const gh_cpu_context *context, const gh_convolution *convolution, const float *bias);

void gh_convolution_cache_destroy(gh_convolution_cache *cache);
