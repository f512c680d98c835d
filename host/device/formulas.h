/* Every elementwise formula, written once for all devices and element types.
 *
 * X(name, inputs, kind, flops per element, expression). The expression is C++ over the inputs a, b and c
 * and the constants zero and one. They are floats, vectors of floats or, for a kind that allows it,
 * int64_t; the device supplies the math_ functions for them. In a gradient, `a` is the incoming one. */
#pragma once
#include "device/inline.h"

#include <stdint.h>

typedef enum gh_formula_kind {
    GH_FORMULA_ARITHMETIC, /* the promoted type */
    GH_FORMULA_FLOATING,   /* the promoted type, or f32 if that is no float */
    GH_FORMULA_COMPARISON, /* compares in the promoted type and gives bool */
    GH_FORMULA_SELECTION,  /* as arithmetic, but `a` is a bool and takes no part in promotion */
    GH_FORMULA_CONVERSION, /* whatever type the output has */
} gh_formula_kind;

#define GH_SIGMOID(x) (one / (one + math_exp(-(x))))
#define GH_NORMAL_CDF(x) (0.5f + 0.5f * math_erf(0.70710678f * (x)))
#define GH_NORMAL_PDF(x) (0.39894228f * math_exp(-0.5f * (x) * (x)))
#define GH_GELU_TANH(x) math_tanh(0.79788456f * ((x) + 0.044715f * (x) * (x) * (x)))
#define GH_GELU_TANH_SLOPE(x) (0.79788456f + 0.10703222f * (x) * (x))
/* Lambert's continued fraction for tanh x, cut after seven terms, as x times a ratio of polynomials in x * x.
 * It is within 2e-8 while x * x is at most the limit. */
#define GH_TANH_NUMERATOR(x2) (135135.0f + (x2) * (17325.0f + (x2) * (378.0f + (x2))))
#define GH_TANH_DENOMINATOR(x2) (135135.0f + (x2) * (62370.0f + (x2) * (3150.0f + 28.0f * (x2))))
#define GH_TANH_SQUARE_LIMIT 4.0f
/* These two pass a NaN on, from either side. */
#define GH_MAXIMUM(x, y) ((((x) > (y)) | ((x) != (x))) ? (x) : (y))
#define GH_MINIMUM(x, y) ((((x) < (y)) | ((x) != (x))) ? (x) : (y))

/* Whether the remainder of a division that rounds towards zero has the other sign than the divisor. */
#define GH_OVERSHOOTS(rest, y) (((rest) != zero) & (((rest) < zero) != ((y) < zero)))
/* The quotient of x less its remainder is whole but for rounding, so the nearest whole number is taken. */
#define GH_FLOOR_DIVIDE(x, y)                                                                                \
    ({                                                                                                       \
        auto rest = math_fmod(x, y), plain = math_divide(x, y);                                              \
        auto near = math_divide((x)-rest, y) - (GH_OVERSHOOTS(rest, y) ? one : zero),                        \
             below = math_floor(near);                                                                       \
        (y) == zero                             ? plain                                                      \
        : near == zero                          ? zero *plain                                                \
        : (near - below) + (near - below) > one ? below + one                                                \
                                                : below;                                                     \
    })

/* These two round towards zero, and never trap. A divisor of 0 gives 0, and the device reports it. */
GH_INLINE int64_t gh_integer_quotient(int64_t dividend, int64_t divisor)
{
    return divisor == 0 ? 0 : divisor == -1 ? (int64_t)(0 - (uint64_t)dividend) : dividend / divisor;
}

GH_INLINE int64_t gh_integer_rest(int64_t dividend, int64_t divisor)
{
    return divisor == 0 || divisor == -1 ? 0 : dividend % divisor;
}

/* A negative exponent gives the reciprocal rounded towards zero. Overflow wraps. */
GH_INLINE int64_t gh_integer_power(int64_t base, int64_t exponent)
{
    if (exponent < 0)
        return base == 1 || base == -1 ? ((exponent & 1) ? base : 1) : 0;
    uint64_t result = 1;
    for (uint64_t square = (uint64_t)base; exponent; exponent >>= 1, square *= square)
        result *= (exponent & 1) ? square : 1;
    return (int64_t)result;
}

/* clang-format off */
#define GH_FORMULAS(X) \
    X(copy,         1, CONVERSION, 0, a) \
    X(add,          2, ARITHMETIC, 1, a + b) \
    X(sub,          2, ARITHMETIC, 1, a - b) \
    X(mul,          2, ARITHMETIC, 1, a * b) \
    X(div,          2, FLOATING,   1, a / b) \
    X(pow,          2, ARITHMETIC, 1, math_pow(a, b)) \
    X(remainder,    2, ARITHMETIC, 1, ({ auto rest = math_fmod(a, b); GH_OVERSHOOTS(rest, b) ? rest + b : rest; })) \
    X(floor_divide, 2, ARITHMETIC, 1, GH_FLOOR_DIVIDE(a, b)) \
    X(maximum,      2, ARITHMETIC, 1, GH_MAXIMUM(a, b)) \
    X(minimum,      2, ARITHMETIC, 1, GH_MINIMUM(a, b)) \
    X(clamp,        3, ARITHMETIC, 2, GH_MINIMUM(GH_MAXIMUM(a, b), c)) \
    X(where,        3, SELECTION,  0, a != zero ? b : c) \
    X(eq,           2, COMPARISON, 1, a == b ? one : zero) \
    X(ne,           2, COMPARISON, 1, a != b ? one : zero) \
    X(lt,           2, COMPARISON, 1, a < b ? one : zero) \
    X(le,           2, COMPARISON, 1, a <= b ? one : zero) \
    X(gt,           2, COMPARISON, 1, a > b ? one : zero) \
    X(ge,           2, COMPARISON, 1, a >= b ? one : zero) \
    X(logical_and,  2, COMPARISON, 1, ((a != zero) & (b != zero)) ? one : zero) \
    X(logical_or,   2, COMPARISON, 1, ((a != zero) | (b != zero)) ? one : zero) \
    X(logical_not,  1, COMPARISON, 1, a == zero ? one : zero) \
    X(neg,          1, ARITHMETIC, 1, -a) \
    X(abs,          1, ARITHMETIC, 1, a <= zero ? zero - a : a) \
    X(floor,        1, ARITHMETIC, 1, math_floor(a)) \
    X(square,       1, ARITHMETIC, 1, a * a) \
    X(relu,         1, ARITHMETIC, 1, a < zero ? zero : a) \
    X(relu_squared, 1, ARITHMETIC, 2, a < zero ? zero : a * a) \
    X(exp,          1, FLOATING,   1, math_exp(a)) \
    X(log,          1, FLOATING,   1, math_log(a)) \
    X(sqrt,         1, FLOATING,   1, math_sqrt(a)) \
    X(rsqrt,        1, FLOATING,   2, one / math_sqrt(a)) \
    X(sin,          1, FLOATING,   1, math_sin(a)) \
    X(cos,          1, FLOATING,   1, math_cos(a)) \
    X(tanh,         1, FLOATING,   1, math_tanh(a)) \
    X(sigmoid,      1, FLOATING,   3, GH_SIGMOID(a)) \
    X(silu,         1, FLOATING,   4, a * GH_SIGMOID(a)) \
    X(gelu,         1, FLOATING,   5, a * GH_NORMAL_CDF(a)) \
    X(gelu_tanh,    1, FLOATING,   9, 0.5f * a * (one + GH_GELU_TANH(a))) \
    X(abs_backward,          2, FLOATING, 1, b > zero ? a : b < zero ? -a : zero) \
    X(relu_backward,         2, FLOATING, 1, b <= zero ? zero : a) /* b is the result */ \
    X(relu_squared_backward, 2, FLOATING, 2, b <= zero ? zero : 2.0f * a * b) \
    X(tanh_backward,         2, FLOATING, 3, a * (one - b * b)) /* b is the result */ \
    X(sigmoid_backward,      2, FLOATING, 3, a * b * (one - b)) /* b is the result */ \
    X(silu_backward,         2, FLOATING, 8, ({ auto s = GH_SIGMOID(b); a * s * (one + b * (one - s)); })) \
    X(gelu_backward,         2, FLOATING, 11, a * (GH_NORMAL_CDF(b) + b * GH_NORMAL_PDF(b))) \
    X(gelu_tanh_backward,    2, FLOATING, 17, \
      ({ auto t = GH_GELU_TANH(b); 0.5f * a * (one + t + b * (one - t * t) * GH_GELU_TANH_SLOPE(b)); }))
/* clang-format on */
