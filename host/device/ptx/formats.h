/* Floating-point formats as bit patterns, and rounding to them. */
#pragma once
#include "device/float16.h"
#include "device/ptx/code.h"

typedef enum ptx_rounding { ROUND_NEAREST, ROUND_ZERO, ROUND_DOWN, ROUND_UP, ROUND_AWAY } ptx_rounding;

static inline uint64_t double_bits(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline double bits_double(uint64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint64_t sign_bit(ptx_type type)
{
    return UINT64_C(1) << (bits_of(type) - 1);
}

/* Exact. */
double gh_ptx_widen(uint64_t bits, ptx_type type);
/* A NaN becomes the type's canonical one, except in an f64. */
uint64_t gh_ptx_narrow(double value, ptx_type type, ptx_rounding rounding);
/* Rounds magnitude * 2^exponent. */
uint64_t gh_ptx_round(bool is_negative, uint64_t magnitude, int exponent, ptx_type type,
                      ptx_rounding rounding);
double gh_ptx_largest(ptx_type type);
/* A subnormal becomes a zero of its sign. */
uint64_t gh_ptx_flush(uint64_t bits, ptx_type type);
/* The greater or the lesser, where -0 is less than +0, and a NaN gives way to a number. */
double gh_ptx_extreme(double a, double b, bool wants_greater);
ptx_rounding gh_ptx_rounding_of(const ptx_instruction *i);
/* Sets the processor's mode, which is ROUND_NEAREST between instructions. */
void gh_ptx_set_rounding(ptx_rounding rounding);
