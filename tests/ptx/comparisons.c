/* setp, set, selp and slct, against a table of the tests that each outcome passes. */
#include "tests/ptx/reals.h"

/* A long double holds every value of every type exactly. */
static long double number(const form *f, uint64_t bits, const type *t)
{
    if (t->kind != 'f')
        return (long double)value_of(bits, t);
    return has(f->opcode, "ftz") ? flushed(decode(bits, t), t) : decode(bits, t);
}

static bool passes(const form *f, const uint64_t *x, int half)
{
    const type *t = f->inputs[0];
    long double a = number(f, x[0] >> 16 * half, t), b = number(f, x[1] >> 16 * half, t);
    const char *passed = a < b    ? "ne.lt.le.lo.ls.neu.ltu.leu.num"
                         : a > b  ? "ne.gt.ge.hi.hs.neu.gtu.geu.num"
                         : a == b ? "eq.le.ge.ls.hs.equ.leu.geu.num"
                                  : "equ.neu.ltu.leu.gtu.geu.nan";
    const char *start = strchr(f->opcode, '.') + 1;
    char test[4] = {start[0], start[1], start[2] == '.' ? '\0' : start[2]};
    return has(passed, test);
}

static bool joined(const form *f, bool outcome, bool other)
{
    return f->input_count < 3      ? outcome
           : has(f->opcode, "or")  ? outcome | other
           : has(f->opcode, "and") ? outcome & other
                                   : outcome ^ other;
}

REFERENCE(first_predicate)
{
    return joined(f, passes(f, x, 0), x[2]);
}

REFERENCE(second_predicate)
{
    return joined(f, f->inputs[0]->parts == 2 ? passes(f, x, 1) : !passes(f, x, 0), x[2]);
}

REFERENCE(with_negated_input)
{
    return joined(f, passes(f, x, 0), !x[2]);
}

REFERENCE(set)
{
    int parts = f->inputs[0]->parts, bits = parts == 2 ? 16 : f->result->bits;
    uint64_t truth = f->result->kind == 'f' ? encode(1, f->result) : low_bits(UINT64_MAX, bits), result = 0;
    for (int half = 0; half < parts; half++)
        result |= joined(f, passes(f, x, half), x[2]) * truth << 16 * half;
    return result;
}

REFERENCE(selp)
{
    return x[!x[2]];
}

REFERENCE(slct)
{
    return x[!(number(f, x[2], f->inputs[2]) >= 0)];
}

#define FLOAT_TESTS "{eq,ne,lt,le,gt,ge,equ,neu,ltu,leu,gtu,geu,num,nan}"
#define VALUES "{b16,b32,b64,u16,u32,u64,s16,s32,s64,f32,f64}"

static void predicates(void **state)
{
    CHECK("setp.{eq,ne}.{b,u,s}{16,32,64}", "pred T T", first_predicate);
    CHECK("setp.{lt,le,gt,ge}.{u,s}{16,32,64}", "pred T T", first_predicate);
    CHECK("setp.{lo,ls,hi,hs}.u{16,32,64}", "pred T T", first_predicate);
    CHECK("setp." FLOAT_TESTS ".{f16,bf16,f32,f64,ftz.f32}", "pred T T", first_predicate);
    CHECK("setp.lt.{and,or,xor}.{s32,f32,ftz.f16}", "pred T T pred", first_predicate);
    CHECK("setp.lt.{and,or,xor}.s32", "pred T T pred", with_negated_input, .operands = "%d, %a, %b, !%c");
}

static void pairs_of_predicates(void **state)
{
    CHECK("setp.{eq,ltu}.{f32,f16x2,bf16x2}", "pred T T", first_predicate, .operands = "%d|%p1, %a, %b");
    CHECK("setp.{eq,ltu}.{f32,f16x2,bf16x2}", "pred T T", second_predicate, .operands = "%p1|%d, %a, %b");
    CHECK("setp.ge.{and,or,xor}.{s64,ftz.f16x2}", "pred T T pred", second_predicate,
          .operands = "%p1|%d, %a, %b, %c");
}

static void numbers(void **state)
{
    CHECK("set.eq.{u32,f32}." VALUES, "T S S", set);
    CHECK("set.gtu.{s32.f32,f16.f32,bf16.f64,f16.f16,u16.f16,s32.bf16,ftz.u32.f32}", "T S S", set);
    CHECK("set.{le,neu}.{f16x2.f16x2,u32.f16x2,bf16x2.bf16x2,s32.bf16x2}", "T S S", set);
    CHECK("set.lt.{and,or,xor}.{u32.s32,f16x2.f16x2}", "T S S pred", set);
}

static void choices(void **state)
{
    CHECK("selp." VALUES, "T T T pred", selp);
    CHECK("slct.{b16,s32,u64,f32,f64}.{s32,f32}", "T T T S", slct);
    CHECK("slct.ftz.{u32,f32}.f32", "T T T S", slct);
}

int test_comparisons(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(predicates), cmocka_unit_test(pairs_of_predicates),
                                       cmocka_unit_test(numbers), cmocka_unit_test(choices)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
