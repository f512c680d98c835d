// Lets the host's C++ compiler read unchanged CUDA source. There are three steps:
//
//   1. Preprocess the file with `-include prelude.hpp`. bf16 and f16 need the toolkit's headers.
//   2. Pass it through translate.cpp, which does what macros cannot for __shared__ and __global__.
//   3. Compile that with -fsanitize=alignment -ffp-contract=off -fwrapv -fno-strict-aliasing, and link it
//      with checks.cpp and the scheduler. kernel.hpp then finds and launches its kernels.
//
// module.hpp has the variant for run time. Inline PTX, textures and cooperative groups are not supported.
#pragma once
#include "scheduler.hpp"

#include <cassert>
#include <cfloat>
#include <climits>
#include <cstdio>
#include <math.h>
#include <stdlib.h>
#include <type_traits>

#define __global__ simt_global_marker
#define __shared__ simt_shared_marker
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __launch_bounds__(...)

#if __has_include(<vector_functions.h>)
#include <vector_functions.h>
#include <vector_types.h>
#else
#include "vectors.hpp"
#endif

// The standard headers above use this word inside attributes, so it comes after them.
#define __noinline__ __attribute__((noinline))
#define __assert_fail(condition, file, line, function)                                                       \
    simt::fail(simt::Fault::assertion, "%s:%d: assertion failed: %s", file, line, condition)

static constexpr const simt::Dim3 &threadIdx = simt::position.thread, &blockIdx = simt::position.block,
                                  &blockDim = simt::position.block_size, &gridDim = simt::position.grid_size;
static constexpr int warpSize = simt::warp_size;

inline void __trap()
{
    simt::fail(simt::Fault::trap, "the kernel called __trap");
}

#include "arithmetic.hpp"
#include "collectives.hpp"
#include "memory.hpp"
