/* Floating-point arithmetic, against MPFR. */
#include "tests/ptx/reals.h"

static double input(const form *f, const uint64_t *x, int number)
{
    double value = decode(x[number], f->inputs[number]);
    return has(f->opcode, "ftz") ? flushed(value, f->inputs[number]) : value;
}

static uint64_t output(const form *f, double value)
{
    return encode(clipped(has(f->opcode, "ftz") ? flushed(value, f->result) : value, f->opcode), f->result);
}

/* Defines a reference by a call of MPFR that computes d from a, b and c in the rounding r. */
#define BY_MPFR(name, call)                                                                                  \
    REFERENCE(name)                                                                                          \
    {                                                                                                        \
        MPFR_DECL_INIT(a, 53);                                                                               \
        MPFR_DECL_INIT(b, 53);                                                                               \
        MPFR_DECL_INIT(c, 53);                                                                               \
        REAL(d, f->result);                                                                                  \
        for (int at = 0; at < f->input_count; at++)                                                          \
            mpfr_set_d(at == 0 ? a : at == 1 ? b : c, input(f, x, at), MPFR_RNDN);                           \
        mpfr_rnd_t r = rounding_in(f->opcode);                                                               \
        return output(f, in_range(d, call, f->result, r));                                                   \
    }

BY_MPFR(sum, mpfr_add(d, a, b, r))
BY_MPFR(difference, mpfr_sub(d, a, b, r))
BY_MPFR(product, mpfr_mul(d, a, b, r))
BY_MPFR(fused, mpfr_fma(d, a, b, c, r))
BY_MPFR(quotient, mpfr_div(d, a, b, r))
BY_MPFR(reciprocal, mpfr_ui_div(d, 1, a, r))
BY_MPFR(root, mpfr_sqrt(d, a, r))
BY_MPFR(reciprocal_root, mpfr_zero_p(a) ? mpfr_ui_div(d, 1, a, r) : mpfr_rec_sqrt(d, a, r))
BY_MPFR(sine, mpfr_sin(d, a, r))
BY_MPFR(cosine, mpfr_cos(d, a, r))
BY_MPFR(logarithm, mpfr_log2(d, a, r))
BY_MPFR(power, mpfr_exp2(d, a, r))
BY_MPFR(tangent, mpfr_tanh(d, a, r))
BY_MPFR(rounded_abs, mpfr_abs(d, a, r))
BY_MPFR(rounded_neg, mpfr_neg(d, a, r))
BY_MPFR(lesser, mpfr_min(d, a, b, r))
BY_MPFR(greater, mpfr_max(d, a, b, r))

/* The third input becomes the rounded product's opposite, so that only the rounding's error is left. */
REFERENCE(product_error)
{
    form plain = *f;
    plain.opcode = "mul";
    plain.input_count = 2;
    uint64_t opposite = product(&plain, x) ^ UINT64_C(1) << (f->result->bits - 1);
    return fused(f, (uint64_t[MAX_INPUTS]){x[0], x[1], opposite});
}

REFERENCE(quick_quotient)
{
    double a = input(f, x, 0), b = input(f, x, 1);
    if (!isfinite(b) || fabs(b) <= 0x1p126 || isnan(a))
        return quotient(f, x);
    return output(f, isinf(a) ? NAN : !signbit(a) == !signbit(b) ? 0.0 : -0.0);
}

REFERENCE(upper_word_only)
{
    uint64_t upper[MAX_INPUTS] = {x[0] & ~(uint64_t)UINT32_MAX};
    return (has(f->opcode, "rcp") ? reciprocal : reciprocal_root)(f, upper) & ~(uint64_t)UINT32_MAX;
}

REFERENCE(abs_or_neg)
{
    if (f->result->bits == 64 && isnan(input(f, x, 0)))
        return x[0];
    return (has(f->opcode, "abs") ? rounded_abs : rounded_neg)(f, x);
}

REFERENCE(with_sign)
{
    int top = f->result->bits - 1;
    return x[0] >> top << top | low_bits(x[1], top);
}

REFERENCE(min_or_max)
{
    int top = f->result->bits - 1;
    reference *choose = has(f->opcode, "min") ? lesser : greater;
    if (has(f->opcode, "NaN") && isunordered(input(f, x, 0), input(f, x, 1)))
        return encode(NAN, f->result);
    if (!has(f->opcode, "xorsign"))
        return choose(f, x);
    uint64_t size = choose(f, (uint64_t[MAX_INPUTS]){low_bits(x[0], top), low_bits(x[1], top)});
    return isnan(decode(size, f->result)) ? size : size | (x[0] ^ x[1]) >> top << top;
}

REFERENCE(is_of_class)
{
    double value = input(f, x, 0);
    const char *classes = isnan(value)                            ? "notanumber"
                          : isinf(value)                          ? "number.infinite"
                          : flushed(value, f->inputs[0]) != value ? "number.finite.subnormal"
                                                                  : "number.finite.normal";
    char asked[16];
    sscanf(f->opcode, "testp.%15[a-z]", asked);
    return has(classes, asked);
}

#define MODES "{rn,rz,rm,rp}"
#define WIDE_ENDINGS "{.f32,.ftz.f32,.sat.f32,.ftz.sat.f32,.f64}"

static void check_rounded(const char *name, reference *expected)
{
    static const char *const endings[] = {("{,.rn,.rz,.rm,.rp}" WIDE_ENDINGS), "{,.rn}.{f16,bf16}{,x2}",
                                          ".{ftz,sat,ftz.sat}.{f16,f16x2}"};
    for (size_t at = 0; at < COUNT(endings); at++) {
        char pattern[128];
        snprintf(pattern, sizeof pattern, "%s%s", name, endings[at]);
        CHECK(pattern, "T T T", expected, true);
    }
}

static void sums_and_products(void **state)
{
    check_rounded("add", sum);
    check_rounded("sub", difference);
    check_rounded("mul", product);
}

static void fused_products(void **state)
{
    CHECK("{fma,mad}." MODES WIDE_ENDINGS, "T T T T", fused);
    CHECK("fma.rn{,.ftz}{,.sat,.relu}.{f16,f16x2}", "T T T T", fused, true);
    CHECK("fma.rn{,.relu}.{bf16,bf16x2}", "T T T T", fused, true);
    CHECK("fma." MODES ".f32", "T T T T", product_error, .before = "mul.rn.f32 %c, %a, %b; neg.f32 %c, %c;");
    CHECK("fma." MODES ".f64", "T T T T", product_error, .before = "mul.rn.f64 %c, %a, %b; neg.f64 %c, %c;");
}

static void quotients_and_roots(void **state)
{
    CHECK("div." MODES ".{f32,ftz.f32,f64}", "T T T", quotient);
    CHECK("rcp." MODES ".{f32,ftz.f32,f64}", "T T", reciprocal);
    CHECK("sqrt." MODES ".{f32,ftz.f32,f64}", "T T", root);
}

/* One step from the correctly rounded result is less than any error that PTX allows these. */
static void approximations(void **state)
{
    CHECK("div.full{,.ftz}.f32", "T T T", quotient, .slack = 1);
    CHECK("div.approx{,.ftz}.f32", "T T T", quick_quotient, .slack = 1);
    CHECK("rcp.approx{,.ftz}.f32", "T T", reciprocal);
    CHECK("sqrt.approx{,.ftz}.f32", "T T", root);
    CHECK("rsqrt.approx.{f32,ftz.f32,f64}", "T T", reciprocal_root, .slack = 1);
    CHECK("{rcp,rsqrt}.approx.ftz.f64", "T T", upper_word_only);
    CHECK("sin.approx{,.ftz}.f32", "T T", sine, .slack = 1);
    CHECK("cos.approx{,.ftz}.f32", "T T", cosine, .slack = 1);
    CHECK("lg2.approx{,.ftz}.f32", "T T", logarithm, .slack = 1);
    CHECK("ex2.approx{,.ftz}.f32", "T T", power, .slack = 1);
    CHECK("ex2.approx.{f16,f16x2,ftz.bf16,ftz.bf16x2}", "T T", power, true);
    CHECK("tanh.approx.f32", "T T", tangent, .slack = 1);
    CHECK("tanh.approx.{f16,bf16}{,x2}", "T T", tangent, true);
}

#define UP_TO_F32 "{f32,f16,f16x2,bf16,bf16x2}"

static void signs_and_extremes(void **state)
{
    CHECK("{abs,neg}.{f64,f32,f16,f16x2,bf16,bf16x2,ftz.f32,ftz.f16,ftz.f16x2}", "T T", abs_or_neg, true);
    CHECK("copysign.{f32,f64}", "T T T", with_sign);
    CHECK("{min,max}{,.NaN}{,.xorsign.abs}." UP_TO_F32, "T T T", min_or_max, true);
    CHECK("{min,max}.{f64,ftz.f32,ftz.f16,ftz.NaN.xorsign.abs.f16x2}", "T T T", min_or_max, true);
    CHECK("testp.{finite,infinite,number,notanumber,normal,subnormal}.{f32,f64}", "pred T", is_of_class);
}

int test_floats(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(sums_and_products), cmocka_unit_test(fused_products),
                                       cmocka_unit_test(quotients_and_roots),
                                       cmocka_unit_test(approximations),
                                       cmocka_unit_test(signs_and_extremes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
