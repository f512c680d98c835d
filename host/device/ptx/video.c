/* The video instructions, which work on each byte or half of a word, or on all of it. */
#include "device/ptx/machine.h"

typedef int64_t operation(const ptx_instruction *i, int64_t a, int64_t b);

static int64_t sum(const ptx_instruction *i, int64_t a, int64_t b)
{
    return a + b;
}

static int64_t difference(const ptx_instruction *i, int64_t a, int64_t b)
{
    return a - b;
}

/* A half rounds away from zero. */
static int64_t average(const ptx_instruction *i, int64_t a, int64_t b)
{
    return (a + b + (a + b >= 0)) >> 1;
}

static int64_t distance(const ptx_instruction *i, int64_t a, int64_t b)
{
    return llabs(a - b);
}

static int64_t minimum(const ptx_instruction *i, int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t maximum(const ptx_instruction *i, int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static int64_t comparison(const ptx_instruction *i, int64_t a, int64_t b)
{
    if (a == b)
        return HAS(i, eq) || HAS(i, le) || HAS(i, ge);
    return HAS(i, ne) || (a < b ? HAS(i, lt) || HAS(i, le) : HAS(i, gt) || HAS(i, ge));
}

static unsigned shift_count(const ptx_instruction *i, int64_t count)
{
    return HAS(i, clamp) && (uint64_t)count > 31 ? 32 : count & 31;
}

static int64_t shift_left(const ptx_instruction *i, int64_t a, int64_t b)
{
    return (int64_t)((uint64_t)a << shift_count(i, b));
}

static int64_t shift_right(const ptx_instruction *i, int64_t a, int64_t b)
{
    return a >> shift_count(i, b);
}

static int64_t least_of(ptx_type type, unsigned bits)
{
    return is_signed(type) ? -(INT64_C(1) << (bits - 1)) : 0;
}

/* The results go side by side, or are added to the last source. vset names only its sources' types. */
static uint64_t each_part(const ptx_instruction *i, const uint64_t *x, unsigned bits, operation *operate)
{
    const ptx_type *source_types = i->types + (operate != comparison);
    uint64_t kept = (UINT64_C(1) << bits) - 1, result = HAS(i, add) ? x[2] : 0;
    int64_t least = least_of(i->types[0], bits);
    for (unsigned shift = 0; shift < 32; shift += bits) {
        int64_t parts[2];
        for (int at = 0; at < 2; at++) {
            int64_t sign = -least_of(source_types[at], bits);
            parts[at] = ((int64_t)(x[at] >> shift & kept) ^ sign) - sign;
        }
        int64_t value = operate(i, parts[0], parts[1]);
        if (HAS(i, sat))
            value = minimum(i, maximum(i, value, least), least + (int64_t)kept);
        result += HAS(i, add) ? (uint64_t)value : ((uint64_t)value & kept) << shift;
    }
    return result;
}

#define ON_PARTS(operation, bits)                                                                            \
    FORMULA(operation##_##bits)                                                                              \
    {                                                                                                        \
        return each_part(i, x, bits, operation);                                                             \
    }
#define ON_SEVERAL_PARTS(operation) ON_PARTS(operation, 8) ON_PARTS(operation, 16)
#define ON_ANY_PARTS(operation) ON_SEVERAL_PARTS(operation) ON_PARTS(operation, 32)

ON_ANY_PARTS(sum)
ON_ANY_PARTS(difference)
ON_ANY_PARTS(distance)
ON_ANY_PARTS(minimum)
ON_ANY_PARTS(maximum)
ON_SEVERAL_PARTS(average)
ON_SEVERAL_PARTS(comparison)
ON_PARTS(shift_left, 32)
ON_PARTS(shift_right, 32)

#define ARITHMETIC "sat add u32 s32"
#define TESTS "eq ne lt le gt ge add u32 s32"
#define SHIFTS "clamp wrap add u32 s32"

const ptx_opcode gh_ptx_video_opcodes[] = {
    {"vadd", "nbb?u", ARITHMETIC, sum_32},          {"vadd2", "nbbu", ARITHMETIC, sum_16},
    {"vadd4", "nbbu", ARITHMETIC, sum_8},           {"vsub", "nbb?u", ARITHMETIC, difference_32},
    {"vsub2", "nbbu", ARITHMETIC, difference_16},   {"vsub4", "nbbu", ARITHMETIC, difference_8},
    {"vabsdiff", "nbb?u", ARITHMETIC, distance_32}, {"vabsdiff2", "nbbu", ARITHMETIC, distance_16},
    {"vabsdiff4", "nbbu", ARITHMETIC, distance_8},  {"vmin", "nbb?u", ARITHMETIC, minimum_32},
    {"vmin2", "nbbu", ARITHMETIC, minimum_16},      {"vmin4", "nbbu", ARITHMETIC, minimum_8},
    {"vmax", "nbb?u", ARITHMETIC, maximum_32},      {"vmax2", "nbbu", ARITHMETIC, maximum_16},
    {"vmax4", "nbbu", ARITHMETIC, maximum_8},       {"vavrg2", "nbbu", ARITHMETIC, average_16},
    {"vavrg4", "nbbu", ARITHMETIC, average_8},      {"vset2", "nbbu", TESTS, comparison_16},
    {"vset4", "nbbu", TESTS, comparison_8},         {"vshl", "nbb?u", SHIFTS, shift_left_32},
    {"vshr", "nbb?u", SHIFTS, shift_right_32},      {0},
};
