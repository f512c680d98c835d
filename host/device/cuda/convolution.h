/* Convolutions on the GPU. launches.h declares their launcher. */
#pragma once
#include "device/cuda/gpu.h"

/* Destroys the plans, which must go before cuDNN's handle does. */
void gh_convolution_close(gh_gpu *gpu);
