/* Integer arithmetic, against exact numbers of 128 bits. */
#include "tests/ptx/values.h"

#define X(number) value_of(x[number], f->inputs[number])
#define INTEGERS "{u16,u32,u64,s16,s32,s64}"

static uint64_t finished(const form *f, __int128 value)
{
    if (has(f->opcode, "relu") && value < 0)
        return 0;
    return (uint64_t)(has(f->opcode, "sat") ? clamp_to(value, 32, true) : value);
}

/* By long multiplication, which wraps at 128 bits as two's complement does. */
static unsigned __int128 times(__int128 a, __int128 b)
{
    unsigned __int128 total = 0, addend = (unsigned __int128)a;
    for (unsigned __int128 rest = (unsigned __int128)b; rest; rest >>= 1, addend <<= 1)
        total += rest & 1 ? addend : 0;
    return total;
}

REFERENCE(add)
{
    return finished(f, X(0) + X(1));
}

REFERENCE(sub)
{
    return finished(f, X(0) - X(1));
}

/* Also mul, which has no third input. */
REFERENCE(mad)
{
    __int128 part = (__int128)times(X(0), X(1));
    if (has(f->opcode, "hi"))
        part = value_of((uint64_t)(part >> f->result->bits), f->result);
    return finished(f, (__int128)((unsigned __int128)part + (f->input_count == 3 ? X(2) : 0)));
}

REFERENCE(mad24)
{
    type narrow = {.bits = 24, .kind = f->result->kind};
    __int128 whole = value_of(x[0], &narrow) * value_of(x[1], &narrow);
    __int128 part = value_of((uint64_t)(has(f->opcode, "hi") ? whole >> 16 : whole), f->result);
    return finished(f, part + (f->input_count == 3 ? X(2) : 0));
}

REFERENCE(sad)
{
    return (uint64_t)(X(2) + (X(0) < X(1) ? X(1) - X(0) : X(0) - X(1)));
}

/* PTX leaves a division by zero open. All ones is the executor's own choice. */
REFERENCE(div_or_rem)
{
    return X(1) == 0 ? UINT64_MAX : (uint64_t)(has(f->opcode, "div") ? X(0) / X(1) : X(0) % X(1));
}

REFERENCE(abs_or_neg)
{
    return (uint64_t)(has(f->opcode, "neg") || X(0) < 0 ? -X(0) : X(0));
}

REFERENCE(min_or_max)
{
    return finished(f, (X(0) < X(1)) == has(f->opcode, "min") ? X(0) : X(1));
}

REFERENCE(dot)
{
    int count = has(f->opcode, "dp4a") ? 4 : 2, first = has(f->opcode, "hi") ? 2 : 0;
    type left = {.bits = 32 / count, .kind = f->inputs[0]->kind};
    type right = {.bits = 8, .kind = f->inputs[1]->kind};
    __int128 total = x[2];
    for (int at = 0; at < count; at++)
        total += value_of(x[0] >> at * left.bits, &left) * value_of(x[1] >> (first + at) * 8, &right);
    return (uint64_t)total;
}

static void sums(void **state)
{
    CHECK("add.{u16,u32,u64,s16,s32,s64,u16x2,s16x2,sat.s32}", "T T T", add, true);
    CHECK("sub.{u16,u32,u64,s16,s32,s64,sat.s32}", "T T T", sub);
    CHECK("sad." INTEGERS, "T T T T", sad);
    CHECK("{abs,neg}.{s16,s32,s64}", "T T", abs_or_neg);
    CHECK("{min,max}.{u16,u32,u64,s16,s32,s64,u16x2,s16x2,relu.s32,relu.s16x2}", "T T T", min_or_max, true);
}

static void products(void **state)
{
    CHECK("mul.{lo,hi}." INTEGERS, "T T T", mad);
    CHECK("mad.{lo,hi}." INTEGERS, "T T T T", mad);
    CHECK("mad.hi.sat.s32", "T T T T", mad);
    CHECK("mul.wide.{u16,u32,s16,s32}", "W T T", mad);
    CHECK("mad.wide.{u16,u32,s16,s32}", "W T T W", mad);
    CHECK("mul24.{lo,hi}.{u32,s32}", "T T T", mad24);
    CHECK("mad24.{lo.u32,lo.s32,hi.u32,hi.s32,hi.sat.s32}", "T T T T", mad24);
    CHECK("{dp4a,dp2a.lo,dp2a.hi}.{u32,s32}.{u32,s32}", "u32 T S u32", dot);
    CHECK("{div,rem}." INTEGERS, "T T T", div_or_rem);
}

/* A carry or a borrow comes in by the lowest bit of the last input. Gives the result, then the carry out. */
static void check_carry(const char *opcode, const void *unused)
{
    static uint64_t in[1024][4], out[1024][2];
    uint64_t edges[MAX_EDGES];
    const type *t = type_in(opcode, 0);
    size_t count = edge_values(t, false, edges);
    bool is_mad = opcode[0] == 'm', is_sub = opcode[0] == 's', takes_carry = opcode[3] == 'c';
    for (size_t at = 0; at < COUNT(in); at++) {
        for (int input = 0; input < 3; input++)
            in[at][input] = edges[random_bits() % count];
        if (at % 4 == 0) /* so that the carry alone decides */
            in[at][1] = low_bits(is_sub ? in[at][0] : ~in[at][0], t->bits);
        in[at][3] = random_bits() % 2;
    }
    RUN_ROWS(text(".reg .b%d %%v<4>; ld.b%d %%v1, [%%in]; ld.b%d %%v2, [%%in+8]; ld.b%d %%v3, [%%in+16];\n"
                  "ld.b32 %%r0, [%%in+24]; %s;\n%s %%v0, %%v1, %%v2%s;\n"
                  "%s.u32 %%r0, 0, 0; st.b%d [%%out], %%v0; st.b32 [%%out+8], %%r0;",
                  t->bits, t->bits, t->bits, t->bits,
                  is_sub ? "sub.cc.u32 %r0, 0, %r0" : "add.cc.u32 %r0, %r0, -1", opcode,
                  is_mad ? ", %v3" : "", is_sub ? "subc" : "addc", t->bits),
             in, out);
    for (size_t at = 0; at < COUNT(in); at++) {
        const uint64_t *x = in[at];
        unsigned __int128 product = times(value_of(x[0], t), value_of(x[1], t));
        uint64_t a = is_mad ? (uint64_t)(product >> (has(opcode, "hi") ? t->bits : 0)) : x[0];
        uint64_t b = x[is_mad ? 2 : 1], result = 0, carry = takes_carry && x[3];
        for (int bit = 0; bit < t->bits; bit++) {
            uint64_t first = a >> bit & 1, second = b >> bit & 1;
            result |= (first ^ second ^ carry) << bit;
            carry = (first ^ is_sub) + second + carry >= 2;
        }
        assert_int_equal(low_bits(out[at][0], t->bits), result);
        assert_int_equal(out[at][1] & 1, has(opcode, "cc") ? carry : x[3]);
    }
    checked_values += COUNT(in);
}

static void carries(void **state)
{
    each_opcode("{add,sub,mad.lo,mad.hi}.cc.{u32,s32,u64,s64}", check_carry, NULL);
    each_opcode("{addc,subc,madc.lo,madc.hi}{,.cc}.{u32,s32,u64,s64}", check_carry, NULL);
}

int test_integers(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(sums), cmocka_unit_test(products),
                                       cmocka_unit_test(carries)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
