/* The kernels for images, listed as in launch.h. */
#pragma once

#define GH_VISION_KERNELS(X)
