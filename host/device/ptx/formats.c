#include "device/ptx/formats.h"

#include <fenv.h>
#include <math.h>

typedef struct format {
    int fraction_bits, exponent_bits;
    int unused_bits; /* below the fraction */
} format;

static const format formats[TYPE_COUNT] = {
    [TYPE_e4m3] = {3, 4, 0},   [TYPE_e5m2] = {2, 5, 0}, [TYPE_f16] = {10, 5, 0},  [TYPE_bf16] = {7, 8, 0},
    [TYPE_tf32] = {10, 8, 13}, [TYPE_f32] = {23, 8, 0}, [TYPE_f64] = {52, 11, 0},
};

/* Any other type is taken for an f32, so that no opcode, however odd, can ask for an impossible shift. */
static format format_of(ptx_type type)
{
    return formats[formats[type].fraction_bits ? type : TYPE_f32];
}

static int bias_of(format f)
{
    return (1 << (f.exponent_bits - 1)) - 1;
}

/* The bits just above the largest finite number: infinity, or in an e4m3, which has none, NaN. */
static uint64_t overflow_bits(ptx_type type)
{
    format f = format_of(type);
    return type == TYPE_e4m3 ? 0x7f : ((UINT64_C(1) << f.exponent_bits) - 1) << f.fraction_bits;
}

double gh_ptx_widen(uint64_t bits, ptx_type type)
{
    switch (type) {
    case TYPE_f64:
        return bits_double(bits);
    case TYPE_f16:
        return gh_f16_widen((uint16_t)bits);
    case TYPE_bf16:
        return gh_bf16_widen((uint16_t)bits);
    case TYPE_e5m2:
        return gh_f16_widen((uint16_t)(bits << 8));
    case TYPE_e4m3: /* The same fields in an f16 have a bias that is 8 more. */
        return (bits & 0x7f) == 0x7f
                   ? NAN
                   : 256 * gh_f16_widen((uint16_t)((bits & 0x80) << 8 | (bits & 0x7f) << 7));
    case TYPE_tf32:
        return gh_bits_float((uint32_t)bits & 0xffffe000);
    default:
        return gh_bits_float((uint32_t)bits);
    }
}

double gh_ptx_largest(ptx_type type)
{
    return gh_ptx_widen((overflow_bits(type) - 1) << format_of(type).unused_bits, type);
}

uint64_t gh_ptx_round(bool is_negative, uint64_t magnitude, int exponent, ptx_type type,
                      ptx_rounding rounding)
{
    format f = format_of(type);
    uint64_t sign = is_negative ? sign_bit(type) : 0;
    if (magnitude == 0)
        return sign;
    int leading_zeros = __builtin_clzll(magnitude), top = exponent + 63 - leading_zeros;
    int least_top = 1 - bias_of(f), dropped = 63 - f.fraction_bits + (top < least_top ? least_top - top : 0);
    magnitude <<= leading_zeros;
    uint64_t kept = dropped < 64 ? magnitude >> dropped : 0, half = UINT64_C(1) << 63;
    uint64_t rest = dropped < 64 ? magnitude << (64 - dropped) : dropped == 64 ? magnitude : 1;
    bool is_outward = rounding == (is_negative ? ROUND_DOWN : ROUND_UP);
    bool is_to_nearest = rounding == ROUND_NEAREST || rounding == ROUND_AWAY;
    if (is_to_nearest)
        kept += rest > half || (rest == half && (rounding == ROUND_AWAY || (kept & 1)));
    else
        kept += is_outward && rest;
    /* The leading one of `kept`, and any carry out of it, add to the exponent. */
    uint64_t bits = ((uint64_t)(top < least_top ? 0 : top - least_top) << f.fraction_bits) + kept;
    if (bits >= overflow_bits(type))
        bits = overflow_bits(type) - !(is_to_nearest || is_outward);
    return sign | bits << f.unused_bits;
}

uint64_t gh_ptx_narrow(double value, ptx_type type, ptx_rounding rounding)
{
    uint64_t bits = double_bits(value), fraction = bits & ((UINT64_C(1) << 52) - 1);
    int field = (int)(bits >> 52 & 0x7ff), unused_bits = format_of(type).unused_bits;
    if (type == TYPE_f64)
        return bits;
    if (isnan(value))
        return (sign_bit(type) - 1) >> unused_bits << unused_bits;
    if (isinf(value))
        return (value < 0 ? sign_bit(type) : 0) | overflow_bits(type) << unused_bits;
    return gh_ptx_round(bits >> 63, fraction | (uint64_t)(field > 0) << 52, (field ? field : 1) - 1075, type,
                        rounding);
}

uint64_t gh_ptx_flush(uint64_t bits, ptx_type type)
{
    format f = format_of(type);
    return (bits & (sign_bit(type) - 1)) >> (f.fraction_bits + f.unused_bits) ? bits : bits & sign_bit(type);
}

double gh_ptx_extreme(double a, double b, bool wants_greater)
{
    if (isnan(a) || isnan(b))
        return isnan(a) ? b : a;
    bool is_greater = a == b ? !signbit(a) : a > b;
    return is_greater == wants_greater ? a : b;
}

ptx_rounding gh_ptx_rounding_of(const ptx_instruction *i)
{
    return HAS(i, rz) || HAS(i, rzi)   ? ROUND_ZERO
           : HAS(i, rm) || HAS(i, rmi) ? ROUND_DOWN
           : HAS(i, rp) || HAS(i, rpi) ? ROUND_UP
           : HAS(i, rna)               ? ROUND_AWAY
                                       : ROUND_NEAREST;
}

void gh_ptx_set_rounding(ptx_rounding rounding)
{
    fesetround(rounding == ROUND_ZERO   ? FE_TOWARDZERO
               : rounding == ROUND_DOWN ? FE_DOWNWARD
               : rounding == ROUND_UP   ? FE_UPWARD
                                        : FE_TONEAREST);
}
