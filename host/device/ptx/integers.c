/* Integer arithmetic. */
#include "device/ptx/machine.h"

static bool has_sign(const ptx_instruction *i)
{
    return is_signed(i->types[0]);
}

static uint64_t saturated(const ptx_instruction *i, uint64_t value)
{
    int64_t number = (int64_t)value;
    return !HAS(i, sat) ? value
                        : (uint64_t)(number > INT32_MAX   ? INT32_MAX
                                     : number < INT32_MIN ? INT32_MIN
                                                          : number);
}

static bool is_less(const ptx_instruction *i, uint64_t a, uint64_t b)
{
    return has_sign(i) ? (int64_t)a < (int64_t)b : a < b;
}

static uint64_t rectified(const ptx_instruction *i, uint64_t value)
{
    return HAS(i, relu) && (int64_t)value < 0 ? 0 : value;
}

FORMULA(sum)
{
    return saturated(i, x[0] + x[1]);
}

FORMULA(difference)
{
    return saturated(i, x[0] - x[1]);
}

FORMULA(negation)
{
    return -x[0];
}

FORMULA(magnitude)
{
    return (int64_t)x[0] < 0 ? -x[0] : x[0];
}

FORMULA(minimum)
{
    return rectified(i, is_less(i, x[0], x[1]) ? x[0] : x[1]);
}

FORMULA(maximum)
{
    return rectified(i, is_less(i, x[0], x[1]) ? x[1] : x[0]);
}

FORMULA(distance_plus)
{
    return x[2] + (is_less(i, x[0], x[1]) ? x[1] - x[0] : x[0] - x[1]);
}

FORMULA(product)
{
    if (!HAS(i, hi))
        return x[0] * x[1];
    unsigned __int128 whole = has_sign(i) ? (unsigned __int128)((__int128)(int64_t)x[0] * (int64_t)x[1])
                                          : (unsigned __int128)x[0] * x[1];
    return (uint64_t)(whole >> bits_of(i->types[0]));
}

FORMULA(product_plus)
{
    return saturated(i, product(i, x) + x[2]);
}

static uint64_t low_24(const ptx_instruction *i, uint64_t value)
{
    return has_sign(i) ? (uint64_t)((int64_t)(value << 40) >> 40) : value & 0xffffff;
}

FORMULA(product_24)
{
    return (uint64_t)((int64_t)(low_24(i, x[0]) * low_24(i, x[1])) >> (HAS(i, hi) ? 16 : 0));
}

FORMULA(product_24_plus)
{
    return saturated(i, product_24(i, x) + x[2]);
}

/* PTX leaves a division by zero to the machine. Here it gives all ones. */
FORMULA(quotient)
{
    if (x[1] == 0)
        return UINT64_MAX;
    return !has_sign(i)         ? x[0] / x[1]
           : x[1] == UINT64_MAX ? -x[0]
                                : (uint64_t)((int64_t)x[0] / (int64_t)x[1]);
}

FORMULA(modulus)
{
    return x[1] == 0 ? UINT64_MAX : x[0] - quotient(i, x) * x[1];
}

static uint64_t part(uint64_t value, unsigned index, unsigned bits, ptx_type type)
{
    unsigned unused = 64 - bits;
    value = value >> index * bits << unused;
    return is_signed(type) ? (uint64_t)((int64_t)value >> unused) : value >> unused;
}

FORMULA(dot_4)
{
    uint64_t total = x[2];
    for (unsigned at = 0; at < 4; at++)
        total += part(x[0], at, 8, i->types[0]) * part(x[1], at, 8, i->types[1]);
    return total;
}

FORMULA(dot_2)
{
    uint64_t total = x[2];
    for (unsigned at = 0; at < 2; at++)
        total += part(x[0], at, 16, i->types[0]) * part(x[1], at + (HAS(i, hi) ? 2 : 0), 8, i->types[1]);
    return total;
}

/* The instructions that take or leave a carry. In a subtraction it is a borrow. */
static void with_carry(ptx_warp *warp, const ptx_instruction *i, uint32_t mask, bool takes_carry)
{
    unsigned bits = bits_of(i->types[0]);
    uint64_t kept = UINT64_MAX >> (64 - bits);
    EACH_LANE(lane, mask) {
        uint64_t x[3] = {0};
        for (unsigned group = 1; group < i->group_count; group++)
            x[group - 1] = get_lane(warp, group_at(i, group), lane);
        bool is_product = i->formula == product_plus;
        unsigned __int128 a = (is_product ? product(i, x) : x[0]) & kept, b = x[is_product ? 2 : 1] & kept;
        b += takes_carry && warp->carry >> lane & 1;
        unsigned __int128 result = i->formula == difference ? a - b : a + b;
        put_lane(warp, i->operands, lane, (uint64_t)result);
        if (HAS(i, cc))
            warp->carry = (warp->carry & ~(1U << lane)) | (uint32_t)(result >> bits & 1) << lane;
    }
}

static void start_carry(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    with_carry(warp, i, mask, false);
}

static void take_carry(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    with_carry(warp, i, mask, true);
}

#define NARROW_TYPES " u16 u32 s16 s32 "
#define WORD_TYPES " u32 u64 s32 s64 "

const ptx_opcode gh_ptx_integer_opcodes[] = {
    {"add", "daa", "sat u16x2 s16x2" INTEGER_TYPES, sum, NULL, ROLE_OFFSET},
    {"sub", "daa", "sat" INTEGER_TYPES, difference, NULL, ROLE_OFFSET},
    {"mul", "daa", "lo hi" INTEGER_TYPES, product},
    {"mul.wide", "waa", NARROW_TYPES, product},
    {"mad", "daaa", "lo hi sat" INTEGER_TYPES, product_plus, NULL, ROLE_PRODUCT},
    {"mad.wide", "waaW", NARROW_TYPES, product_plus, NULL, ROLE_PRODUCT},
    {"mul24", "daa", "lo hi u32 s32", product_24},
    {"mad24", "daaa", "lo hi sat u32 s32", product_24_plus, NULL, ROLE_PRODUCT},
    {"sad", "daaa", INTEGER_TYPES, distance_plus},
    {"div", "daa", INTEGER_TYPES, quotient},
    {"rem", "daa", INTEGER_TYPES, modulus},
    {"abs", "da", "s16 s32 s64", magnitude},
    {"neg", "da", "s16 s32 s64", negation, NULL, ROLE_OFFSET},
    {"min", "daa", "relu u16x2 s16x2" INTEGER_TYPES, minimum, NULL, ROLE_OFFSET},
    {"max", "daa", "relu u16x2 s16x2" INTEGER_TYPES, maximum, NULL, ROLE_OFFSET},
    {"dp4a", "nabu", "u32 s32", dot_4},
    {"dp2a", "nabu", "lo hi u32 s32", dot_2},
    {"add", "daa", "cc" WORD_TYPES, sum, start_carry},
    {"sub", "daa", "cc" WORD_TYPES, difference, start_carry},
    {"mad", "daaa", "cc lo hi" WORD_TYPES, product_plus, start_carry},
    {"addc", "daa", "cc" WORD_TYPES, sum, take_carry},
    {"subc", "daa", "cc" WORD_TYPES, difference, take_carry},
    {"madc", "daaa", "cc lo hi" WORD_TYPES, product_plus, take_carry},
    {0},
};
