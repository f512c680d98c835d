/* cvt, against MPFR and exact integers. */
#include "tests/ptx/reals.h"

static bool rounds_to_whole(const char *opcode)
{
    return has(opcode, "rni") || has(opcode, "rzi") || has(opcode, "rmi") || has(opcode, "rpi");
}

static double flushed_if_asked(const form *f, double value, const type *t)
{
    return has(f->opcode, "ftz") && t->fraction_bits == 23 ? flushed(value, t) : value;
}

/* MPFR has no such mode, so this takes the nearer of the two neighbours. */
static double rounded_away_on_ties(double value, const type *t)
{
    double inner = rounded(value, t, MPFR_RNDZ), outer = rounded(value, t, MPFR_RNDA);
    double gap = fmin(fabs(outer), 0x1p128) - fabs(value);
    return fabs(value - inner) < gap ? inner : outer;
}

static uint64_t to_integer(mpfr_t exact, const type *to, const type *from)
{
    if (mpfr_nan_p(exact))
        return from->bits == 64 || to->bits == 64 ? UINT64_C(1) << (to->bits - 1) : 0;
    __int128 whole = mpfr_sgn(exact) < 0 ? (__int128)mpfr_get_si(exact, MPFR_RNDZ)
                                         : (__int128)mpfr_get_ui(exact, MPFR_RNDZ);
    return (uint64_t)clamp_to(whole, to->bits, to->kind == 's');
}

static uint64_t convert_one(const form *f, uint64_t bits)
{
    const type *to = f->result, *from = f->inputs[0];
    mpfr_rnd_t rounding = rounding_in(f->opcode);
    MPFR_DECL_INIT(exact, 64);
    if (from->kind == 'f')
        mpfr_set_d(exact, flushed_if_asked(f, decode(bits, from), from), MPFR_RNDN);
    else if (from->kind == 's')
        mpfr_set_si(exact, (int64_t)value_of(bits, from), MPFR_RNDN);
    else
        mpfr_set_ui(exact, bits, MPFR_RNDN);
    if (rounds_to_whole(f->opcode))
        mpfr_rint(exact, exact, rounding);
    if (to->kind != 'f')
        return to_integer(exact, to, from);
    REAL(result, to);
    double value = has(f->opcode, "rna") ? rounded_away_on_ties(mpfr_get_d(exact, MPFR_RNDN), to)
                                         : in_range(result, mpfr_set(result, exact, rounding), to, rounding);
    if (has(f->opcode, "satfinite") && fabs(value) > largest(to))
        value = copysign(largest(to), value);
    return encode(clipped(flushed_if_asked(f, value, to), f->opcode), to);
}

REFERENCE(convert)
{
    if (f->result->parts == 1)
        return convert_one(f, x[0]);
    bool is_packed = f->input_count == 1;
    return convert_one(f, is_packed ? x[0] >> f->inputs[0]->bits : x[0]) << (f->result->bits == 8 ? 8 : 16) |
           convert_one(f, is_packed ? x[0] : x[1]);
}

REFERENCE(resize)
{
    __int128 value = value_of(x[0], f->inputs[0]);
    return (uint64_t)(has(f->opcode, "sat") ? clamp_to(value, f->result->bits, f->result->kind == 's')
                                            : value);
}

REFERENCE(pack)
{
    const type *part = type_in(f->opcode, 0);
    uint64_t result = x[2];
    for (int at = 0; at < 2; at++) {
        __int128 value = clamp_to((int32_t)x[at], part->bits, part->kind == 's');
        result = result << part->bits | low_bits((uint64_t)value, part->bits);
    }
    return result;
}

#define INTEGERS "{u,s}{8,16,32,64}"
#define MODES "{rn,rz,rm,rp}"

static void between_integers(void **state)
{
    CHECK("cvt." INTEGERS "." INTEGERS, "T S", resize);
    /* PTX allows .sat only where it can matter. */
    CHECK("cvt.sat.{u,s}{8,16,32}.{u64,s64}", "T S", resize);
    CHECK("cvt.sat.{u,s}{8,16}.{u32,s32}", "T S", resize);
    CHECK("cvt.sat.{u8,u16,u32,u64}.{s8,s16}", "T S", resize);
    CHECK("cvt.sat.{s8.u8,s8.u16,s8.s16,u8.u16,s16.u16,s32.u32,u32.s32,u64.s32,s64.u64,u64.s64}", "T S",
          resize);
    CHECK("cvt.pack.sat.{u16,s16}.s32", "u32 S S", pack);
    CHECK("cvt.pack.sat.{u8,s8,u4,s4}.s32.b32", "u32 S S R", pack);
}

static void integers_to_floats(void **state)
{
    CHECK("cvt." MODES ".{f16,bf16,f32,f64}." INTEGERS, "T S", convert);
    CHECK("cvt.rn.sat.{f16,f32,f64}.{s8,u32,s64}", "T S", convert);
}

static void floats_to_integers(void **state)
{
    CHECK("cvt." MODES "i." INTEGERS ".{f16,bf16,f32,f64}", "T S", convert);
    CHECK("cvt." MODES "i.{ftz,sat}.{u8,s32,u64}.f32", "T S", convert);
}

static void between_floats(void **state)
{
    CHECK("cvt.{f32.f16,f64.f16,f32.bf16,f64.bf16,f64.f32,ftz.f64.f32,ftz.f32.bf16,ftz.f32.f16}", "T S",
          convert);
    CHECK("cvt{,.ftz}{,.sat}.f32.f32", "T S", convert);
    CHECK("cvt.sat.{f16.f16,f32.f16,f64.f32,f64.f64}", "T S", convert);
    CHECK("cvt." MODES "i.{f16.f16,bf16.bf16,f32.f32,ftz.f32.f32,sat.f32.f32,f64.f64}", "T S", convert);
    CHECK("cvt." MODES ".{f16.bf16,bf16.f16,f16.f64,bf16.f64,bf16.f32,sat.f16.f64}", "T S", convert);
    CHECK("cvt." MODES "{,.ftz}{,.sat}.{f16.f32,f32.f64}", "T S", convert);
    CHECK("cvt.{rn,rz}{,.relu}{,.satfinite}.{f16,bf16}.f32", "T S", convert);
    CHECK("cvt.{rna,rna.satfinite,rn,rz,rn.relu,rz.relu}.tf32.f32", "T S", convert);
}

static void pairs(void **state)
{
    CHECK("cvt.{rn,rz}{,.relu}{,.satfinite}.{f16x2,bf16x2}.f32", "T S S", convert);
    CHECK("cvt.rn.satfinite{,.relu}.{e4m3x2,e5m2x2}.f32", "T S S", convert);
    CHECK("cvt.rn.satfinite{,.relu}.{e4m3x2,e5m2x2}.f16x2", "T S", convert);
    CHECK("cvt.rn{,.relu}.f16x2.{e4m3x2,e5m2x2}", "T S", convert);
}

int test_conversions(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(between_integers), cmocka_unit_test(integers_to_floats),
        cmocka_unit_test(floats_to_integers), cmocka_unit_test(between_floats), cmocka_unit_test(pairs)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
