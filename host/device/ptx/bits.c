/* Logic, shifts and bit fields. */
#include "device/ptx/machine.h"

static unsigned width(const ptx_instruction *i)
{
    return bits_of(i->types[0]);
}

static uint64_t ones(uint64_t count)
{
    return count < 64 ? (UINT64_C(1) << count) - 1 : UINT64_MAX;
}

FORMULA(bit_and)
{
    return x[0] & x[1];
}

FORMULA(bit_or)
{
    return x[0] | x[1];
}

FORMULA(bit_xor)
{
    return x[0] ^ x[1];
}

FORMULA(bit_not)
{
    return ~x[0];
}

FORMULA(is_zero)
{
    return x[0] == 0;
}

FORMULA(count_ones)
{
    return (uint64_t)__builtin_popcountll(x[0]);
}

FORMULA(leading_zeros)
{
    return x[0] ? __builtin_clzll(x[0]) - (64 - width(i)) : width(i);
}

FORMULA(shift_left)
{
    return x[1] < width(i) ? x[0] << x[1] : 0;
}

FORMULA(shift_right)
{
    if (is_signed(i->types[0]))
        return (uint64_t)((int64_t)x[0] >> (x[1] < 63 ? x[1] : 63));
    return x[1] < width(i) ? x[0] >> x[1] : 0;
}

/* A count of bits for a 32-bit word, which is clamped or wraps. */
static uint64_t bit_count(const ptx_instruction *i, uint64_t count)
{
    return !HAS(i, clamp) ? count % 32 : count < 32 ? count : 32;
}

FORMULA(funnel_shift)
{
    uint64_t both = x[1] << 32 | x[0], count = bit_count(i, x[2]);
    return HAS(i, l) ? both << count >> 32 : both >> count;
}

FORMULA(by_table)
{
    uint64_t result = 0;
    for (unsigned row = 0; row < 8; row++)
        if (x[3] >> row & 1)
            result |= (row & 4 ? x[0] : ~x[0]) & (row & 2 ? x[1] : ~x[1]) & (row & 1 ? x[2] : ~x[2]);
    return result;
}

FORMULA(reversed)
{
    uint64_t result = 0;
    for (unsigned bit = 0; bit < width(i); bit++)
        result = result << 1 | (x[0] >> bit & 1);
    return result;
}

/* The highest bit that is no copy of the sign. */
FORMULA(highest_bit)
{
    uint64_t value = is_signed(i->types[0]) && (int64_t)x[0] < 0 ? ~x[0] : x[0];
    if (value == 0)
        return UINT32_MAX;
    unsigned position = 63 - __builtin_clzll(value);
    return HAS(i, shiftamt) ? width(i) - 1 - position : position;
}

FORMULA(nth_one)
{
    int64_t wanted = (int32_t)x[2], step = wanted < 0 ? -1 : 1;
    if (wanted == 0)
        return x[1] < 32 && (x[0] >> x[1] & 1) ? x[1] : UINT32_MAX;
    for (int64_t bit = (int64_t)x[1]; bit >= 0 && bit < 32; bit += step)
        if ((x[0] >> bit & 1) && (wanted -= step) == 0)
            return (uint64_t)bit;
    return UINT32_MAX;
}

FORMULA(extract_field)
{
    uint64_t position = x[1] & 0xff, length = x[2] & 0xff;
    uint64_t field = position < 64 ? x[0] >> position : 0,
             present = position < width(i) ? width(i) - position : 0;
    uint64_t kept = ones(length < present ? length : present);
    uint64_t top = position + length - 1 < width(i) ? position + length - 1 : width(i) - 1;
    bool is_negative = is_signed(i->types[0]) && length > 0 && (x[0] >> top & 1);
    return (field & kept) | (is_negative ? ~kept : 0);
}

FORMULA(insert_field)
{
    uint64_t position = x[2] & 0xff;
    if (position >= width(i))
        return x[1];
    uint64_t field = ones(x[3] & 0xff) << position;
    return (x[1] & ~field) | (x[0] << position & field);
}

FORMULA(extend_field)
{
    uint64_t count = bit_count(i, x[1]);
    bool is_negative = is_signed(i->types[0]) && count > 0 && (x[0] >> (count - 1) & 1);
    return is_negative ? x[0] | ~ones(count) : x[0] & ones(count);
}

FORMULA(field_mask)
{
    return ones(bit_count(i, x[1])) << bit_count(i, x[0]);
}

/* Which of the eight bytes goes to a place. Adding 8 asks for copies of its sign. */
static unsigned chosen_byte(const ptx_instruction *i, unsigned place, uint64_t selector)
{
    unsigned mode = selector & 3;
    return HAS(i, f4e)    ? mode + place
           : HAS(i, b4e)  ? (mode - place) & 7
           : HAS(i, rc8)  ? mode
           : HAS(i, ecl)  ? (place > mode ? place : mode)
           : HAS(i, ecr)  ? (place < mode ? place : mode)
           : HAS(i, rc16) ? (mode & 1) * 2 + (place & 1)
                          : selector >> 4 * place & 15;
}

FORMULA(permute_bytes)
{
    uint64_t both = x[1] << 32 | x[0], result = 0;
    for (unsigned place = 0; place < 4; place++) {
        unsigned chosen = chosen_byte(i, place, x[2]);
        uint64_t byte = both >> 8 * (chosen & 7) & 0xff;
        result |= (chosen & 8 ? (byte >> 7) * 0xff : byte) << 8 * place;
    }
    return result;
}

uint32_t gh_ptx_deciding_lanes(const ptx_instruction *i, uint32_t truths)
{
    return i->formula == bit_and ? ~truths : i->formula == bit_or ? truths : 0;
}

const ptx_opcode gh_ptx_bit_opcodes[] = {
    {"and", "daa", "pred" BIT_TYPES, bit_and, NULL, ROLE_OFFSET},
    {"or", "daa", "pred" BIT_TYPES, bit_or, NULL, ROLE_OFFSET},
    {"xor", "daa", "pred" BIT_TYPES, bit_xor, NULL, ROLE_OFFSET},
    {"not", "da", "pred" BIT_TYPES, bit_not, NULL, ROLE_OFFSET},
    {"cnot", "da", BIT_TYPES, is_zero},
    {"lop3", "daaau", "b32", by_table, NULL, ROLE_OFFSET},
    {"shl", "dau", BIT_TYPES, shift_left},
    {"shr", "dau", BIT_TYPES INTEGER_TYPES, shift_right},
    {"shf", "daau", "l r wrap clamp b32", funnel_shift},
    {"popc", "na", "b32 b64", count_ones},
    {"clz", "na", "b32 b64", leading_zeros},
    {"brev", "da", "b32 b64", reversed},
    {"bfind", "na", "shiftamt u32 u64 s32 s64", highest_bit},
    {"fns", "dauu", "b32", nth_one},
    {"bfe", "dauu", "u32 u64 s32 s64", extract_field},
    {"bfi", "daauu", "b32 b64", insert_field, NULL, ROLE_OFFSET},
    {"szext", "dau", "wrap clamp u32 s32", extend_field},
    {"bmsk", "duu", "wrap clamp b32", field_mask},
    {"prmt", "daaa", "f4e b4e rc8 ecl ecr rc16 b32", permute_bytes},
    {0},
};
