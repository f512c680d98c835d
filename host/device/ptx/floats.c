/* Floating-point arithmetic.
 *
 * A narrow type's result is computed as a double that is rounded to odd, which can then be rounded again in
 * any mode without error. An f64's directed rounding is the processor's. The approximate instructions give
 * the correctly rounded result or its neighbour, which is within their stated errors. */
#include "device/ptx/formats.h"
#include "device/ptx/machine.h"

#include <math.h>

static ptx_type type_of(const ptx_instruction *i)
{
    return element_of(i->types[0]);
}

static double input(const ptx_instruction *i, uint64_t bits)
{
    return gh_ptx_widen(HAS(i, ftz) ? gh_ptx_flush(bits, type_of(i)) : bits, type_of(i));
}

static uint64_t output(const ptx_instruction *i, double value)
{
    if (HAS(i, sat))
        value = value > 1 ? 1 : value > 0 ? value : 0;
    if (HAS(i, relu) && value <= 0)
        value = 0;
    uint64_t bits = gh_ptx_narrow(value, type_of(i), gh_ptx_rounding_of(i));
    return HAS(i, ftz) ? gh_ptx_flush(bits, type_of(i)) : bits;
}

/* `nearest` misses the exact result by something with the sign of `error`. */
static double to_odd(double nearest, double error)
{
    uint64_t bits = double_bits(nearest);
    if (!isfinite(nearest) || !(error > 0 || error < 0) || (bits & 1))
        return nearest;
    return bits_double((error > 0) == (nearest > 0) ? bits + 1 : bits - 1);
}

static double narrow_sum(const ptx_instruction *i, double a, double b)
{
    double sum = a + b, from_b = sum - a;
    if (sum == 0 && HAS(i, rm))
        return -(-a - b);
    return to_odd(sum, (a - (sum - from_b)) + (b - from_b));
}

static bool is_double(const ptx_instruction *i)
{
    return i->types[0] == TYPE_f64;
}

static uint64_t add(const ptx_instruction *i, double a, double b)
{
    return output(i, is_double(i) ? a + b : narrow_sum(i, a, b));
}

static uint64_t divide(const ptx_instruction *i, double a, double b)
{
    double quotient = a / b;
    return output(i, is_double(i) ? quotient : to_odd(quotient, fma(-quotient, b, a) / b));
}

FORMULA(sum)
{
    return add(i, input(i, x[0]), input(i, x[1]));
}

FORMULA(difference)
{
    return add(i, input(i, x[0]), -input(i, x[1]));
}

FORMULA(product)
{
    return output(i, input(i, x[0]) * input(i, x[1]));
}

FORMULA(reciprocal)
{
    return divide(i, 1, input(i, x[0]));
}

FORMULA(product_plus)
{
    double a = input(i, x[0]), b = input(i, x[1]), c = input(i, x[2]);
    return output(i, is_double(i) ? fma(a, b, c) : narrow_sum(i, a * b, c));
}

FORMULA(quotient)
{
    double a = input(i, x[0]), b = input(i, x[1]);
    /* The quick form multiplies by a reciprocal, which for so large a divisor is 0. */
    return HAS(i, approx) && fabs(b) > 0x1p126 ? output(i, a * copysign(0, b)) : divide(i, a, b);
}

FORMULA(square_root)
{
    double a = input(i, x[0]), root = sqrt(a);
    return output(i, is_double(i) ? root : to_odd(root, fma(-root, root, a)));
}

/* These two work on an f64's upper word alone. */
static uint64_t upper_word(double value)
{
    return isnan(value) ? UINT64_C(0x7fffffff) << 32 : gh_ptx_flush(double_bits(value), TYPE_f64) >> 32 << 32;
}

FORMULA(rough_reciprocal)
{
    return upper_word(1 / input(i, x[0] >> 32 << 32));
}

FORMULA(rough_reciprocal_root)
{
    return upper_word(1 / sqrt(input(i, x[0] >> 32 << 32)));
}

FORMULA(reciprocal_root)
{
    return output(i, 1 / sqrt(input(i, x[0])));
}

FORMULA(sine)
{
    return output(i, sin(input(i, x[0])));
}

FORMULA(cosine)
{
    return output(i, cos(input(i, x[0])));
}

FORMULA(logarithm)
{
    return output(i, log2(input(i, x[0])));
}

/* An f32's comes from the same function as in fast.c. */
FORMULA(power_of_two)
{
    double a = input(i, x[0]);
    return output(i, type_of(i) == TYPE_f32 ? exp2f((float)a) : exp2(a));
}

FORMULA(hyperbolic_tangent)
{
    return output(i, tanh(input(i, x[0])));
}

/* These two leave an f64's NaN as it is, sign and all. */
FORMULA(magnitude)
{
    return is_double(i) && isnan(input(i, x[0])) ? x[0] : output(i, fabs(input(i, x[0])));
}

FORMULA(negation)
{
    return is_double(i) && isnan(input(i, x[0])) ? x[0] : output(i, -input(i, x[0]));
}

FORMULA(with_sign)
{
    return (x[0] & sign_bit(type_of(i))) | (x[1] & ~sign_bit(type_of(i)));
}

static uint64_t extreme(const ptx_instruction *i, const uint64_t *x, bool wants_greater)
{
    double a = input(i, x[0]), b = input(i, x[1]);
    if (HAS(i, NaN) && (isnan(a) || isnan(b)))
        return output(i, NAN);
    if (!HAS(i, xorsign))
        return output(i, gh_ptx_extreme(a, b, wants_greater));
    double size = gh_ptx_extreme(fabs(a), fabs(b), wants_greater);
    return output(i, (x[0] ^ x[1]) & sign_bit(type_of(i)) ? -size : size);
}

FORMULA(minimum)
{
    return extreme(i, x, false);
}

FORMULA(maximum)
{
    return extreme(i, x, true);
}

FORMULA(is_of_class)
{
    double value = input(i, x[0]);
    bool is_subnormal = gh_ptx_flush(x[0], type_of(i)) != x[0];
    return HAS(i, finite)       ? isfinite(value) != 0
           : HAS(i, infinite)   ? isinf(value) != 0
           : HAS(i, number)     ? !isnan(value)
           : HAS(i, notanumber) ? isnan(value) != 0
           : HAS(i, normal)     ? isfinite(value) && !is_subnormal /* Zero counts as normal. */
                                : is_subnormal;
}

static void each_lane_directed(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    gh_ptx_set_rounding(gh_ptx_rounding_of(i));
    gh_ptx_each_lane(warp, i, mask);
    gh_ptx_set_rounding(ROUND_NEAREST);
}

static bool choose_rounding(ptx_instruction *i, const gh_ptx_kernel *kernel)
{
    if (is_double(i) && gh_ptx_rounding_of(i) != ROUND_NEAREST)
        i->run = each_lane_directed;
    return true;
}

#define ARITHMETIC "ftz sat f32 f64" HALF_TYPES ROUNDINGS
#define EXTREME "ftz NaN xorsign abs f32 f64" HALF_TYPES

const ptx_opcode gh_ptx_float_opcodes[] = {
    {"add", "daa", ARITHMETIC, sum, .prepare = choose_rounding},
    {"sub", "daa", ARITHMETIC, difference, .prepare = choose_rounding},
    {"mul", "daa", ARITHMETIC, product, .prepare = choose_rounding},
    {"fma", "daaa", "relu " ARITHMETIC, product_plus, .prepare = choose_rounding},
    {"mad", "daaa", ARITHMETIC, product_plus, .prepare = choose_rounding},
    {"div", "daa", "approx full ftz f32 f64" ROUNDINGS, quotient, .prepare = choose_rounding},
    {"rcp.approx.ftz.f64", "da", "", rough_reciprocal},
    {"rsqrt.approx.ftz.f64", "da", "", rough_reciprocal_root},
    {"rcp", "da", "approx ftz f32 f64" ROUNDINGS, reciprocal, .prepare = choose_rounding},
    {"sqrt", "da", "approx ftz f32 f64" ROUNDINGS, square_root, .prepare = choose_rounding},
    {"rsqrt", "da", "approx ftz f32 f64", reciprocal_root},
    {"sin", "da", "approx ftz f32", sine},
    {"cos", "da", "approx ftz f32", cosine},
    {"lg2", "da", "approx ftz f32", logarithm},
    {"ex2", "da", "approx ftz f32" HALF_TYPES, power_of_two},
    {"tanh", "da", "approx f32" HALF_TYPES, hyperbolic_tangent},
    {"abs", "da", "ftz f32 f64" HALF_TYPES, magnitude},
    {"neg", "da", "ftz f32 f64" HALF_TYPES, negation},
    {"copysign", "daa", "f32 f64", with_sign},
    {"min", "daa", EXTREME, minimum},
    {"max", "daa", EXTREME, maximum},
    {"testp", "qa", "finite infinite number notanumber normal subnormal f32 f64", is_of_class},
    {0},
};
