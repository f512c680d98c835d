/* Floating-point formats by way of MPFR. */
#pragma once
#include "tests/ptx/values.h"

#include <math.h>
#include <mpfr.h>

/* The value of one float, or of a pair's lower half. A double holds it exactly. */
double decode(uint64_t bits, const type *t);
/* The bits of a value that the type can hold. A NaN has all bits but the sign. */
uint64_t encode(double value, const type *t);
double flushed(double value, const type *t);
double largest(const type *t);
mpfr_rnd_t rounding_in(const char *opcode);

/* Declares a number with a type's precision. */
#define REAL(name, t)                                                                                        \
    MPFR_DECL_INIT(name, 64);                                                                                \
    mpfr_custom_init_set(name, MPFR_NAN_KIND, 0, (t)->fraction_bits + 1, mpfr_custom_get_significand(name))
/* Brings a REAL into its type's range. `inexact` is what MPFR returned when it was computed. */
double in_range(mpfr_t value, int inexact, const type *t, mpfr_rnd_t rounding);
double rounded(double value, const type *t, mpfr_rnd_t rounding);
/* Applies an opcode's .sat and .relu. */
double clipped(double value, const char *opcode);
