/* Logic, shifts and fields, against references that work out one bit at a time. */
#include "tests/ptx/values.h"

/* Defines a reference by the value of its result's bit n. `top` is the number of the first input's last. */
#define BY_BITS(name, value)                                                                                 \
    REFERENCE(name)                                                                                          \
    {                                                                                                        \
        uint64_t result = 0;                                                                                 \
        for (int64_t n = 0, top = f->inputs[0]->bits - 1; n <= top; n++)                                     \
            result |= (uint64_t)(bool)(value) << n;                                                          \
        return result;                                                                                       \
    }

static bool bit(uint64_t value, int64_t n)
{
    return n >= 0 && n < 64 && value >> n & 1;
}

static bool has_sign(const form *f)
{
    return f->inputs[0]->kind == 's';
}

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t limited(const form *f, uint64_t count)
{
    return has(f->opcode, "clamp") ? least((int64_t)count, 32) : (int64_t)(count & 31);
}

static bool field_bit(const form *f, const uint64_t *x, int64_t n, int64_t top)
{
    int64_t position = (int64_t)(x[1] % 256), length = (int64_t)(x[2] % 256);
    if (n < length && position + n <= top)
        return bit(x[0], position + n);
    return has_sign(f) && length > 0 && bit(x[0], least(position + length - 1, top));
}

static bool inserted_bit(const uint64_t *x, int64_t n)
{
    int64_t position = (int64_t)(x[2] % 256), length = (int64_t)(x[3] % 256);
    return n >= position && n < position + length ? bit(x[0], n - position) : bit(x[1], n);
}

static bool joined_bit(const uint64_t *x, int64_t n)
{
    return n < 32 ? bit(x[0], n) : bit(x[1], n - 32);
}

static int table;

BY_BITS(both, bit(x[0], n) && bit(x[1], n))
BY_BITS(either, bit(x[0], n) || bit(x[1], n))
BY_BITS(differ, bit(x[0], n) != bit(x[1], n))
BY_BITS(opposite, !bit(x[0], n))
BY_BITS(same, bit(x[0], n))
BY_BITS(cnot, n == 0 && x[0] == 0)
BY_BITS(lop3, bit(table, 4 * bit(x[0], n) + 2 * bit(x[1], n) + bit(x[2], n)))
BY_BITS(shl, bit(x[0], n - (int64_t)x[1]))
BY_BITS(shr, bit(x[0], has_sign(f) ? least(n + (int64_t)x[1], top) : n + (int64_t)x[1]))
BY_BITS(shf_left, joined_bit(x, 32 + n - limited(f, x[2])))
BY_BITS(shf_right, joined_bit(x, n + limited(f, x[2])))
BY_BITS(brev, bit(x[0], top - n))
BY_BITS(bfe, field_bit(f, x, n, top))
BY_BITS(bfi, inserted_bit(x, n))
BY_BITS(szext, n < limited(f, x[1]) ? bit(x[0], n) : has_sign(f) && bit(x[0], limited(f, x[1]) - 1))
BY_BITS(bmsk, n >= limited(f, x[0]) && n < limited(f, x[0]) + limited(f, x[1]))

REFERENCE(popc)
{
    uint64_t count = 0;
    for (int n = 0; n < 64; n++)
        count += bit(x[0], n);
    return count;
}

REFERENCE(clz)
{
    int count = 0, bits = f->inputs[0]->bits;
    while (count < bits && !bit(x[0], bits - 1 - count))
        count++;
    return (uint64_t)count;
}

REFERENCE(bfind)
{
    int top = f->inputs[0]->bits - 1;
    for (int n = top; n >= 0; n--)
        if (bit(x[0], n) != (has_sign(f) && bit(x[0], top)))
            return (uint64_t)(has(f->opcode, "shiftamt") ? top - n : n);
    return UINT32_MAX;
}

/* PTX leaves a base above 31 open. The executor finds nothing there. */
REFERENCE(fns)
{
    int64_t offset = (int32_t)x[2], base = (int64_t)x[1], found[32], count = 0;
    for (int64_t distance = 0; distance < (offset ? 32 : 1) && base < 32; distance++)
        if (bit(x[0], offset < 0 ? base - distance : base + distance))
            found[count++] = offset < 0 ? base - distance : base + distance;
    int64_t wanted = offset ? llabs(offset) - 1 : 0;
    return wanted < count ? (uint64_t)found[wanted] : UINT32_MAX;
}

/* Each mode is a table of four selectors, each with a digit for each byte. */
REFERENCE(prmt)
{
    static const struct {
        const char *name;
        uint64_t selectors[4];
    } modes[] = {{"f4e", {0x3210, 0x4321, 0x5432, 0x6543}}, {"b4e", {0x5670, 0x6701, 0x7012, 0x0123}},
                 {"rc8", {0x0000, 0x1111, 0x2222, 0x3333}}, {"ecl", {0x3210, 0x3211, 0x3222, 0x3333}},
                 {"ecr", {0x0000, 0x1110, 0x2210, 0x3210}}, {"rc16", {0x1010, 0x3232, 0x1010, 0x3232}}};
    uint64_t selector = x[2], result = 0;
    for (size_t at = 0; at < COUNT(modes); at++)
        selector = has(f->opcode, modes[at].name) ? modes[at].selectors[x[2] % 4] : selector;
    for (int n = 0; n < 32; n++) {
        int digit = (int)(selector >> n / 8 * 4 & 15);
        result |= (uint64_t)joined_bit(x, digit % 8 * 8 + (digit < 8 ? n % 8 : 7)) << n;
    }
    return result;
}

static void logic(void **state)
{
    CHECK("and.{pred,b16,b32,b64}", "T T T", both);
    CHECK("or.{pred,b16,b32,b64}", "T T T", either);
    CHECK("xor.{pred,b16,b32,b64}", "T T T", differ);
    CHECK("not.{pred,b16,b32,b64}", "T T", opposite);
    CHECK("cnot.{b16,b32,b64}", "T T", cnot);
    CHECK("mov.{pred,b16,b32,b64,u16,u32,u64,s16,s32,s64,f32,f64}", "T T", same);
    CHECK("cvta{,.to}.global.u64", "T T", same);
    static const int tables[] = {0, 1, 2, 4, 8, 16, 32, 64, 128, 0x96, 0xea, 0xff};
    for (size_t at = 0; at < COUNT(tables); at++) {
        char operands[32];
        snprintf(operands, sizeof operands, "%%d, %%a, %%b, %%c, %d", table = tables[at]);
        CHECK("lop3.b32", "T T T T", lop3, .operands = operands);
    }
}

static void shifts(void **state)
{
    CHECK("shl.{b16,b32,b64}", "T T count", shl);
    CHECK("shr.{b,u,s}{16,32,64}", "T T count", shr);
    CHECK("shf.l.{wrap,clamp}.b32", "T T T count", shf_left);
    CHECK("shf.r.{wrap,clamp}.b32", "T T T count", shf_right);
}

static void searches(void **state)
{
    CHECK("popc.{b32,b64}", "u32 T", popc);
    CHECK("clz.{b32,b64}", "u32 T", clz);
    CHECK("bfind{,.shiftamt}.{u,s}{32,64}", "u32 T", bfind);
    CHECK("fns.b32", "T T count count", fns);
}

static void fields(void **state)
{
    CHECK("brev.{b32,b64}", "T T", brev);
    CHECK("bfe.{u,s}{32,64}", "T T count count", bfe);
    CHECK("bfi.{b32,b64}", "T T T count count", bfi);
    CHECK("szext.{wrap,clamp}.{u32,s32}", "T T count", szext);
    CHECK("bmsk.{wrap,clamp}.b32", "T count count", bmsk);
    CHECK("prmt.b32{,.f4e,.b4e,.rc8,.ecl,.ecr,.rc16}", "T T T T", prmt);
}

int test_bits(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(logic), cmocka_unit_test(shifts),
                                       cmocka_unit_test(searches), cmocka_unit_test(fields)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
