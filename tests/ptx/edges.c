/* The types, and the values of each at which instructions go wrong. */
#include "tests/ptx/values.h"

static const type types[] = {
    {"pred", 1, 'p', 1},         {"count", 32, 'c', 1},
    {"b8", 8, 'b', 1},           {"b16", 16, 'b', 1},
    {"b32", 32, 'b', 1},         {"b64", 64, 'b', 1},
    {"u4", 4, 'u', 1},           {"u8", 8, 'u', 1},
    {"u16", 16, 'u', 1},         {"u32", 32, 'u', 1},
    {"u64", 64, 'u', 1},         {"u16x2", 16, 'u', 2},
    {"s4", 4, 's', 1},           {"s8", 8, 's', 1},
    {"s16", 16, 's', 1},         {"s32", 32, 's', 1},
    {"s64", 64, 's', 1},         {"s16x2", 16, 's', 2},
    {"e4m3", 8, 'f', 1, 4, 3},   {"e4m3x2", 8, 'f', 2, 4, 3},
    {"e5m2", 8, 'f', 1, 5, 2},   {"e5m2x2", 8, 'f', 2, 5, 2},
    {"f16", 16, 'f', 1, 5, 10},  {"f16x2", 16, 'f', 2, 5, 10},
    {"bf16", 16, 'f', 1, 8, 7},  {"bf16x2", 16, 'f', 2, 8, 7},
    {"tf32", 32, 'f', 1, 8, 10}, {"f32", 32, 'f', 1, 8, 23},
    {"f64", 64, 'f', 1, 11, 52},
};

const type *type_named(const char *word, size_t length)
{
    for (const type *t = types; t < types + COUNT(types); t++)
        if (strlen(t->name) == length && strncmp(t->name, word, length) == 0)
            return t;
    return NULL;
}

const type *type_in(const char *opcode, int number)
{
    for (const char *at = opcode; (at = strchr(at, '.')); at++) {
        const type *found = type_named(at + 1, strcspn(at + 1, "."));
        if (found && number-- == 0)
            return found;
    }
    return NULL;
}

__int128 value_of(uint64_t bits, const type *type)
{
    __int128 value = low_bits(bits, type->bits), range = (__int128)1 << type->bits;
    return type->kind == 's' && value >= range / 2 ? value - range : value;
}

__int128 clamp_to(__int128 value, int bits, bool is_signed)
{
    __int128 range = (__int128)1 << bits, least = is_signed ? -range / 2 : 0;
    return value < least ? least : value >= least + range ? least + range - 1 : value;
}

typedef struct list {
    uint64_t *values;
    size_t count;
} list;

static void add(list *l, uint64_t value)
{
    assert_true(l->count < MAX_EDGES);
    l->values[l->count++] = value;
}

static void add_integers(list *l, int bits, bool is_thorough)
{
    static const int usual[] = {1, 7, 8, 15, 16, 23, 24, 31, 32, 63};
    for (size_t at = 0; at < COUNT(usual) && usual[at] < bits; at++)
        for (uint64_t near = -1; near != 2; near++)
            add(l, (UINT64_C(1) << usual[at]) + near);
    for (uint64_t small = -3; small != 1; small++)
        add(l, small);
    add(l, 0x5555555555555555);
    /* Halfway between two floats of each precision, with an even and an odd one below, and to either side. */
    static const int precisions[] = {8, 11, 24, 53};
    for (size_t at = 0; is_thorough && at < COUNT(precisions); at++)
        for (int top = bits - 2; top < bits && top > precisions[at]; top++)
            for (uint64_t odd = 1; odd <= 3; odd += 2)
                for (uint64_t near = -1; near != 2; near++) {
                    uint64_t value = (UINT64_C(1) << top) + (odd << (top - precisions[at])) + near;
                    add(l, value);
                    add(l, -value);
                }
}

static void add_float(list *l, const type *t, int exponent, uint64_t fraction)
{
    int field = exponent + (1 << (t->exponent_bits - 1)) - 1;
    if (field < 0 || field >= 1 << t->exponent_bits)
        return;
    uint64_t bits = (uint64_t)field << t->fraction_bits | low_bits(fraction, t->fraction_bits);
    bits <<= t->bits - 1 - t->exponent_bits - t->fraction_bits;
    add(l, bits);
    add(l, bits | UINT64_C(1) << (t->bits - 1));
}

/* Where a narrower format or an integer ends, and the halfway points of its rounding. */
static void add_conversion_edges(list *l, const type *t)
{
    static const int ends[] = {-150, -149, -134, -133, -127, -126, -25, -24, -17, -16, -15,
                               -10,  -9,   -7,   7,    8,    15,   16,  31,  32,  63,  64};
    for (size_t at = 0; at < COUNT(ends); at++) {
        add_float(l, t, ends[at], 0);
        add_float(l, t, ends[at], 1);
        add_float(l, t, ends[at] - 1, UINT64_MAX);
    }
    static const struct {
        int fraction_bits, top;
    } narrower[] = {{0, 0}, {1, 1}, {2, 15}, {3, 8}, {7, 127}, {10, 15}, {23, 127}};
    for (size_t at = 0; at < COUNT(narrower) && narrower[at].fraction_bits < t->fraction_bits; at++) {
        uint64_t half = UINT64_C(1) << (t->fraction_bits - narrower[at].fraction_bits - 1);
        for (uint64_t near = -1; near != 2; near++) {
            add_float(l, t, narrower[at].fraction_bits == 1, half + near);
            add_float(l, t, narrower[at].fraction_bits == 1, 3 * half + near);
            add_float(l, t, narrower[at].top, -half + near);
        }
    }
}

static void add_floats(list *l, const type *t)
{
    int bias = (1 << (t->exponent_bits - 1)) - 1, precision = t->fraction_bits + 1;
    uint64_t half = UINT64_C(1) << (t->fraction_bits - 1);
    /* Zero and subnormals; around one; infinity and NaNs. */
    for (int exponent = -bias; exponent <= bias + 1; exponent += exponent < 0 ? bias : bias + 1) {
        add_float(l, t, exponent, 0);
        add_float(l, t, exponent, 1);
        add_float(l, t, exponent, half);
        add_float(l, t, exponent, UINT64_MAX);
    }
    add_float(l, t, 1 - bias, 0);
    add_float(l, t, bias, UINT64_MAX);
    add_float(l, t, bias - 1, 0);
    add_float(l, t, bias - 1, 1);
    add_float(l, t, -1, 0);
    add_float(l, t, -1, UINT64_MAX);
    add_float(l, t, 1, half);
    /* Half of the last place of one, and to either side. */
    add_float(l, t, -precision, 0);
    add_float(l, t, -precision, 1);
    add_float(l, t, -precision - 1, UINT64_MAX);
}

size_t edge_values(const type *type, bool is_thorough, uint64_t values[MAX_EDGES])
{
    static const uint64_t counts[] = {0,  1,  2,  5,  15,  16,  17,  27,         31,         32,
                                      33, 63, 64, 65, 255, 256, 259, 0x80000000, 0xfffffffd, 0xffffffff};
    list l = {values, 0};
    if (type->kind == 'p') {
        add(&l, 0);
        add(&l, 1);
    } else if (type->kind == 'c') {
        for (size_t at = 0; at < COUNT(counts); at++)
            add(&l, counts[at]);
    } else if (type->bits == 8 && is_thorough) {
        for (uint64_t value = 0; value < 256; value++)
            add(&l, value);
    } else if (type->kind == 'f') {
        add_floats(&l, type);
        if (is_thorough)
            add_conversion_edges(&l, type);
    } else {
        add_integers(&l, type->bits, is_thorough);
    }
    for (size_t at = 0; at < l.count; at++)
        values[at] = low_bits(values[at], type->bits);
    /* The upper halves are the same values, in an order that differs from one call to the next. */
    for (size_t at = 0, turn = random_bits() % MAX_EDGES; type->parts == 2 && at < l.count; at++)
        values[at] |= low_bits(values[(at + turn) % l.count], type->bits) << type->bits;
    return l.count;
}

/* Half of the floats lie near one, so that their sums lose some bits and not all. */
uint64_t random_value(const type *type)
{
    uint64_t bits = low_bits(random_bits(), type->bits * type->parts);
    if (type->kind == 'c')
        return bits % 70;
    if (type->kind != 'f' || random_bits() % 2)
        return bits;
    for (int part = 0; part < type->parts; part++) {
        int shift = (part + 1) * type->bits - 1 - type->exponent_bits;
        uint64_t field = (UINT64_C(1) << (type->exponent_bits - 1)) - 4 + random_bits() % 8;
        bits = (bits & ~(low_bits(UINT64_MAX, type->exponent_bits) << shift)) | field << shift;
    }
    return bits;
}
