/* bf16 and f16 as bit patterns. Narrowing rounds to nearest, ties to even, and keeps NaN a NaN. */
#pragma once
#include "bindings/tensor.h"
#include "device/inline.h"

#include <string.h>

GH_INLINE uint32_t gh_float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

GH_INLINE float gh_bits_float(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

GH_INLINE float gh_bf16_widen(uint16_t half)
{
    return gh_bits_float((uint32_t)half << 16);
}

GH_INLINE uint16_t gh_bf16_narrow(float value)
{
    uint32_t bits = gh_float_bits(value);
    uint32_t rounded = bits + 0x7fffu + ((bits >> 16) & 1u);
    return (uint16_t)((value != value ? 0x7fc00000u : rounded) >> 16);
}

GH_INLINE float gh_f16_widen(uint16_t half)
{
    uint32_t sign = (uint32_t)(half & 0x8000u) << 16, magnitude = half & 0x7fffu;
    if (magnitude >= 0x7c00u)
        return gh_bits_float(sign | 0x7f800000u | magnitude << 13);
    if (magnitude < 0x400u)
        return gh_bits_float(sign | gh_float_bits((float)magnitude * 0x1p-24f));
    return gh_bits_float(sign | ((magnitude << 13) + ((127u - 15u) << 23)));
}

GH_INLINE uint16_t gh_f16_narrow(float value)
{
    uint32_t sign = (gh_float_bits(value) >> 16) & 0x8000u, magnitude = gh_float_bits(value) & 0x7fffffffu;
    if (magnitude > 0x7f800000u)
        return (uint16_t)(sign | 0x7e00u);
    if (magnitude >= gh_float_bits(65520.0f))
        return (uint16_t)(sign | 0x7c00u);
    /* Floats near 0.5 are 2^-24 apart, as subnormal halves are, so the addition does the rounding. */
    if (magnitude < gh_float_bits(0x1p-14f))
        return (uint16_t)(sign | (gh_float_bits(gh_bits_float(magnitude) + 0.5f) - gh_float_bits(0.5f)));
    uint32_t rebiased = magnitude - ((127u - 15u) << 23);
    return (uint16_t)(sign | (rebiased + 0xfffu + ((rebiased >> 13) & 1u)) >> 13);
}

/* The value as a tensor of this floating type would hold it. */
GH_INLINE float gh_round_to_dtype(float value, gh_dtype dtype)
{
    if (dtype == GH_BF16)
        return gh_bf16_widen(gh_bf16_narrow(value));
    return dtype == GH_F16 ? gh_f16_widen(gh_f16_narrow(value)) : value;
}
