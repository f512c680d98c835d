/* Comparisons, and choices between two values. */
#include "device/ptx/formats.h"
#include "device/ptx/machine.h"

static double number(const ptx_instruction *i, uint64_t bits, ptx_type type)
{
    return gh_ptx_widen(HAS(i, ftz) ? gh_ptx_flush(bits, type) : bits, type);
}

static bool compare(const ptx_instruction *i, ptx_type type, uint64_t a, uint64_t b)
{
    bool is_less = is_signed(type) ? (int64_t)a < (int64_t)b : a < b, is_equal = a == b;
    if (is_float(type)) {
        double first = number(i, a, type), second = number(i, b, type);
        if (first != first || second != second)
            return HAS(i, equ) || HAS(i, neu) || HAS(i, ltu) || HAS(i, leu) || HAS(i, gtu) || HAS(i, geu) ||
                   HAS(i, nan);
        is_less = first < second;
        is_equal = first == second;
    }
    return HAS(i, eq) || HAS(i, equ)                 ? is_equal
           : HAS(i, ne) || HAS(i, neu)               ? !is_equal
           : HAS(i, lt) || HAS(i, ltu) || HAS(i, lo) ? is_less
           : HAS(i, le) || HAS(i, leu) || HAS(i, ls) ? is_less || is_equal
           : HAS(i, gt) || HAS(i, gtu) || HAS(i, hi) ? !is_less && !is_equal
           : HAS(i, ge) || HAS(i, geu) || HAS(i, hs) ? !is_less
                                                     : HAS(i, num);
}

static uint64_t joined(const ptx_instruction *i, bool result, bool other)
{
    return HAS(i, and)   ? result && other
           : HAS(i, or)  ? result || other
           : HAS(i, xor) ? result != other
                         : result;
}

/* Bit 0 is the result, and bit 1 that of the opposite test, or for pairs that of the upper halves. */
static uint64_t both_results(const ptx_instruction *i, ptx_type type, const uint64_t *x)
{
    if (!is_pair(type)) {
        bool result = compare(i, type, x[0], x[1]);
        return joined(i, result, x[2]) | joined(i, !result, x[2]) << 1;
    }
    return joined(i, compare(i, element_of(type), x[0] & 0xffff, x[1] & 0xffff), x[2]) |
           joined(i, compare(i, element_of(type), x[0] >> 16, x[1] >> 16), x[2]) << 1;
}

FORMULA(to_predicates)
{
    return both_results(i, i->types[0], x);
}

FORMULA(to_number)
{
    uint64_t results = both_results(i, i->types[1], x);
    uint64_t truth =
        is_float(i->types[0]) ? gh_ptx_narrow(1, element_of(i->types[0]), ROUND_NEAREST) : UINT64_MAX;
    if (!is_pair(i->types[1]))
        return results & 1 ? truth : 0;
    return (results & 1 ? truth & 0xffff : 0) | (results & 2 ? truth << 16 : 0);
}

FORMULA(by_predicate)
{
    return x[2] ? x[0] : x[1];
}

FORMULA(by_sign)
{
    return (is_float(i->types[1]) ? number(i, x[2], i->types[1]) >= 0 : (int64_t)x[2] >= 0) ? x[0] : x[1];
}

#define VALUES " f32 f64" BIT_TYPES INTEGER_TYPES
#define TESTS "eq ne lt le gt ge lo ls hi hs equ neu ltu leu gtu geu num nan and or xor ftz" HALF_TYPES VALUES

const ptx_opcode gh_ptx_comparison_opcodes[] = {
    {"setp", "q|aa?p", TESTS, to_predicates, gh_ptx_each_whole_lane},
    {"set", "dbb?p", TESTS, to_number, gh_ptx_each_whole_lane},
    {"selp", "daap", VALUES, by_predicate, NULL, ROLE_OFFSET},
    {"slct", "daab", "ftz" VALUES, by_sign, NULL, ROLE_OFFSET},
    {0},
};
