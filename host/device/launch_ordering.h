/* The kernels that sort, scan, and move single elements by index, listed as in launch.h. */
#pragma once

#define GH_ORDERING_KERNELS(X)
