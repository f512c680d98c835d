/* Unsigned keys whose order is that of the values they stand for. Sorting on every device goes by these. */
#pragma once
#include "device/float16.h"

/* NaN comes after infinity, and -0 equals 0. */
GH_INLINE uint32_t gh_float_key(float value)
{
    uint32_t bits = gh_float_bits(value + 0.0f);
    return value != value ? UINT32_MAX : bits ^ ((uint32_t)((int32_t)bits >> 31) | UINT32_C(1) << 31);
}

GH_INLINE uint64_t gh_integer_key(int64_t value)
{
    return (uint64_t)value ^ UINT64_C(1) << 63;
}
