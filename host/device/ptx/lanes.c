/* Applies an instruction's formula to each lane, whatever the widths of its registers. */
#include "device/ptx/machine.h"

enum { MAX_FORMULA_SOURCES = MAX_GROUPS - 1 };

static void read_all(const ptx_warp *warp, const ptx_operand *o, uint64_t values[LANES][MAX_FORMULA_SOURCES],
                     unsigned column)
{
    const char *lanes = lanes_of(warp, o);
    unsigned unused = 64 - bits_of(o->type);
    uint64_t kept = UINT64_MAX >> unused, sign = is_signed(o->type) ? kept / 2 + 1 : 0,
             displacement = (uint64_t)o->displacement;
    if (o->width == 4)
        for (unsigned lane = 0; lane < LANES; lane++)
            values[lane][column] = ((((const uint32_t *)lanes)[lane] & kept) ^ sign) - sign;
    else
        for (unsigned lane = 0; lane < LANES; lane++)
            values[lane][column] = (((raw_lane(warp, o, lane) + displacement) & kept) ^ sign) - sign;
}

/* Each half of a pair is computed apart. */
static uint64_t compute_pair(const ptx_instruction *i, const uint64_t *x)
{
    ptx_type type = element_of(i->types[0]);
    uint64_t result = 0, halves[MAX_FORMULA_SOURCES];
    for (unsigned shift = 0; shift < 32; shift += 16) {
        for (unsigned at = 0; at < MAX_FORMULA_SOURCES; at++)
            halves[at] = extended(x[at] >> shift, type);
        result |= (i->formula(i, halves) & 0xffff) << shift;
    }
    return result;
}

static void each_lane_with(ptx_warp *warp, const ptx_instruction *i, uint32_t mask, ptx_formula *formula)
{
    uint64_t values[LANES][MAX_FORMULA_SOURCES] = {{0}};
    for (unsigned group = 1; group < i->group_count; group++)
        read_all(warp, group_at(i, group), values, group - 1);
    const ptx_operand *result = i->operands;
    EACH_LANE(lane, mask) {
        uint64_t value = formula(i, values[lane]);
        put_lane(warp, result, lane, extended(value, result->type));
        if (group_size(i, 0) == 2) /* The formula gives the predicate after a bar in its next bit. */
            put_lane(warp, result + 1, lane, value >> 1 & 1);
    }
}

void gh_ptx_each_lane(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    each_lane_with(warp, i, mask, is_pair(i->types[0]) ? compute_pair : i->formula);
}

void gh_ptx_each_whole_lane(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    each_lane_with(warp, i, mask, i->formula);
}

void gh_ptx_broadcast(ptx_warp *warp, const ptx_operand *o, uint32_t mask, uint64_t value)
{
    char *lanes = lanes_of(warp, o);
    if (mask == ALL_LANES && o->width == 8)
        for (unsigned lane = 0; lane < LANES; lane++)
            ((uint64_t *)lanes)[lane] = value;
    else if (mask == ALL_LANES && o->width == 4)
        for (unsigned lane = 0; lane < LANES; lane++)
            ((uint32_t *)lanes)[lane] = (uint32_t)value;
    else
        EACH_LANE(lane, mask)
            put_lane(warp, o, lane, value);
}
