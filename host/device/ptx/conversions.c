/* cvt: conversions between all the types of number. */
#include "device/ptx/formats.h"
#include "device/ptx/machine.h"

#include <math.h>

static __int128 least_of(ptx_type type)
{
    return is_signed(type) ? -((__int128)1 << (bits_of(type) - 1)) : 0;
}

static __int128 most_of(ptx_type type)
{
    return ((__int128)1 << (bits_of(type) - is_signed(type))) - 1;
}

static uint64_t clamped(__int128 value, ptx_type type)
{
    return (uint64_t)(value < least_of(type)  ? least_of(type)
                      : value > most_of(type) ? most_of(type)
                                              : value);
}

static double to_whole(const ptx_instruction *i, double value)
{
    return HAS(i, rni)   ? nearbyint(value)
           : HAS(i, rzi) ? trunc(value)
           : HAS(i, rmi) ? floor(value)
           : HAS(i, rpi) ? ceil(value)
                         : value;
}

static uint64_t float_to_integer(double value, ptx_type to, ptx_type from)
{
    if (isnan(value))
        return from == TYPE_f64 || bits_of(to) == 64 ? sign_bit(to) : 0;
    return clamped((__int128)(value > 0x1p64 ? 0x1p64 : value < -0x1p64 ? -0x1p64 : value), to);
}

static uint64_t to_float(const ptx_instruction *i, double value, ptx_type to)
{
    if (HAS(i, sat))
        value = value > 1 ? 1 : value > 0 ? value : 0;
    if (HAS(i, relu) && value <= 0)
        value = 0;
    if (HAS(i, satfinite) && fabs(value) > gh_ptx_largest(to))
        value = copysign(gh_ptx_largest(to), value);
    uint64_t bits = gh_ptx_narrow(value, to, gh_ptx_rounding_of(i));
    return HAS(i, ftz) && to == TYPE_f32 ? gh_ptx_flush(bits, to) : bits;
}

static uint64_t convert_one(const ptx_instruction *i, uint64_t x, ptx_type to, ptx_type from)
{
    if (is_float(from)) {
        double value =
            to_whole(i, gh_ptx_widen(HAS(i, ftz) && from == TYPE_f32 ? gh_ptx_flush(x, from) : x, from));
        return is_float(to) ? to_float(i, value, to) : float_to_integer(value, to, from);
    }
    bool is_negative = is_signed(from) && (int64_t)x < 0;
    if (!is_float(to))
        return HAS(i, sat) ? clamped(is_negative ? (__int128)(int64_t)x : (__int128)x, to) : x;
    if (HAS(i, sat))
        return to_float(i, !is_negative && x > 0, to);
    return gh_ptx_round(is_negative, is_negative ? -x : x, 0, to, gh_ptx_rounding_of(i));
}

/* Of two sources, the first goes to the upper half. */
FORMULA(convert)
{
    ptx_type to = element_of(i->types[0]), from = element_of(i->types[1]);
    if (!is_pair(i->types[0]))
        return convert_one(i, x[0], to, from);
    bool is_packed = is_pair(i->types[1]);
    uint64_t upper = is_packed ? x[0] >> bits_of(from) : x[0],
             lower = is_packed ? extended(x[0], from) : x[1];
    unsigned half_bits = bits_of(to) == 8 ? 8 : 16;
    return convert_one(i, upper, to, from) << half_bits | convert_one(i, lower, to, from);
}

FORMULA(pack_saturated)
{
    unsigned bits = bits_of(i->types[0]);
    uint64_t kept = (UINT64_C(1) << bits) - 1;
    return (x[2] << bits | (clamped((int64_t)x[0], i->types[0]) & kept)) << bits |
           (clamped((int64_t)x[1], i->types[0]) & kept);
}

/* A pair is made from a pair, or from two values. */
static bool prepare_conversion(ptx_instruction *i, const gh_ptx_kernel *kernel)
{
    return (i->group_count == 3) == (is_pair(i->types[0]) && !is_pair(i->types[1]));
}

static bool prepare_pack(ptx_instruction *i, const gh_ptx_kernel *kernel)
{
    return i->types[0] && bits_of(i->types[0]) <= 16;
}

const ptx_opcode gh_ptx_conversion_opcodes[] = {
    {"cvt", "db", "sat u8 s8" INTEGER_TYPES, convert, gh_ptx_each_whole_lane, ROLE_OFFSET},
    {"cvt", "db?b",
     "rna rni rzi rmi rpi ftz sat satfinite relu u8 s8 f32 f64 tf32 e4m3x2 e5m2x2" INTEGER_TYPES HALF_TYPES
         ROUNDINGS,
     convert, gh_ptx_each_whole_lane, .prepare = prepare_conversion},
    {"cvt.pack.sat", "nbb?u", "u4 s4 u8 s8 u16 s16 s32 b32", pack_saturated, .prepare = prepare_pack},
    {0},
};
