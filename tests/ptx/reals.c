#include "tests/ptx/reals.h"

static int bias_of(const type *t)
{
    return (1 << (t->exponent_bits - 1)) - 1;
}

static int unused_bits(const type *t)
{
    return t->bits - 1 - t->exponent_bits - t->fraction_bits;
}

/* An e4m3 has numbers where the others have infinity. */
static bool has_infinity(const type *t)
{
    return t->exponent_bits != 4;
}

double decode(uint64_t bits, const type *t)
{
    uint64_t fraction = low_bits(bits >> unused_bits(t), t->fraction_bits);
    int field = (int)low_bits(bits >> (t->bits - 1 - t->exponent_bits), t->exponent_bits);
    double size =
        ldexp(ldexp((double)fraction, -t->fraction_bits) + (field > 0), (field ? field : 1) - bias_of(t));
    if (field == 2 * bias_of(t) + 1 && (has_infinity(t) || fraction == 7))
        size = fraction ? NAN : INFINITY;
    return bits >> (t->bits - 1) & 1 ? -size : size;
}

uint64_t encode(double value, const type *t)
{
    if (isnan(value))
        return low_bits(UINT64_MAX, t->exponent_bits + t->fraction_bits) << unused_bits(t);
    double size = fabs(value);
    int field = isinf(size) ? 2 * bias_of(t) + 1 : flushed(size, t) == 0 ? 0 : ilogb(size) + bias_of(t);
    double whole = isinf(size) ? 0 : ldexp(size, t->fraction_bits + bias_of(t) - (field ? field : 1));
    uint64_t sign_and_field = (uint64_t)(signbit(value) != 0) << t->exponent_bits | (uint64_t)field;
    return (sign_and_field << t->fraction_bits | low_bits((uint64_t)whole, t->fraction_bits))
           << unused_bits(t);
}

double flushed(double value, const type *t)
{
    return fabs(value) < ldexp(1, 1 - bias_of(t)) ? copysign(0, value) : value;
}

double largest(const type *t)
{
    return has_infinity(t) ? ldexp(2 - ldexp(1, -t->fraction_bits), bias_of(t)) : 448;
}

mpfr_rnd_t rounding_in(const char *opcode)
{
    return has(opcode, "rz") || has(opcode, "rzi")   ? MPFR_RNDZ
           : has(opcode, "rm") || has(opcode, "rmi") ? MPFR_RNDD
           : has(opcode, "rp") || has(opcode, "rpi") ? MPFR_RNDU
                                                     : MPFR_RNDN;
}

double in_range(mpfr_t value, int inexact, const type *t, mpfr_rnd_t rounding)
{
    mpfr_set_emin(2 - bias_of(t) - t->fraction_bits);
    mpfr_set_emax(bias_of(t) + 1 + !has_infinity(t));
    mpfr_subnormalize(value, mpfr_check_range(value, inexact, rounding), rounding);
    mpfr_set_emin(MPFR_EMIN_DEFAULT);
    mpfr_set_emax(MPFR_EMAX_DEFAULT);
    return mpfr_get_d(value, MPFR_RNDN);
}

double rounded(double value, const type *t, mpfr_rnd_t rounding)
{
    REAL(result, t);
    return in_range(result, mpfr_set_d(result, value, rounding), t, rounding);
}

double clipped(double value, const char *opcode)
{
    if (has(opcode, "sat"))
        return isnan(value) || signbit(value) ? 0 : fmin(value, 1);
    return has(opcode, "relu") && !isnan(value) && signbit(value) ? 0 : value;
}
