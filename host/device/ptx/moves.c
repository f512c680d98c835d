/* mov, and conversions between generic addresses and those of a state space. */
#include "device/ptx/memory.h"

enum { NS_PER_READING = 100 };

FORMULA(same)
{
    return x[0];
}

static void pack(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    const ptx_operand *parts = group_at(i, 1);
    unsigned count = group_size(i, 1), bits = bits_of(parts->type);
    EACH_LANE(lane, mask) {
        uint64_t value = 0;
        for (unsigned at = 0; at < count; at++)
            value |= get_lane(warp, parts + at, lane) << at * bits;
        put_lane(warp, i->operands, lane, value);
    }
}

static void unpack(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    unsigned count = group_size(i, 0), bits = bits_of(i->operands->type);
    EACH_LANE(lane, mask) {
        uint64_t value = get_lane(warp, group_at(i, 1), lane);
        for (unsigned at = 0; at < count; at++)
            put_lane(warp, i->operands + at, lane, value >> at * bits);
    }
}

static void move_halves(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    EACH_LANE(lane, mask)
        for (unsigned half = 0; half < 2; half++)
            put_lane(warp, i->operands + half, lane, get_lane(warp, group_at(i, 1) + half, lane));
}

static bool has_two_halves(ptx_instruction *i, const gh_ptx_kernel *kernel)
{
    return group_size(i, 0) == 2 && group_size(i, 1) == 2;
}

/* The two for a word's halves, which all code on 16-bit floats is full of. */
static void pack_halves(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    uint32_t *word = (uint32_t *)lanes_of(warp, i->operands);
    const uint32_t *low = (const uint32_t *)lanes_of(warp, i->operands + 1),
                   *high = (const uint32_t *)lanes_of(warp, i->operands + 2);
    EACH_LANE(lane, mask)
        word[lane] = (low[lane] & 0xffff) | high[lane] << 16;
}

static void unpack_halves(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    uint32_t *low = (uint32_t *)lanes_of(warp, i->operands),
             *high = (uint32_t *)lanes_of(warp, i->operands + 1);
    const uint32_t *words = (const uint32_t *)lanes_of(warp, i->operands + 2);
    EACH_LANE(lane, mask) {
        uint32_t word = words[lane];
        low[lane] = word;
        high[lane] = word >> 16;
    }
}

static bool moves_halves(const ptx_instruction *i)
{
    for (unsigned at = 0; at < operand_count(i); at++)
        if (i->operands[at].width != 4 || i->operands[at].displacement)
            return false;
    return operand_count(i) == 3 && i->types[0] == TYPE_b32;
}

/* The clocks say nothing of a GPU's. They only move on, so that a loop that waits for them ends. */
static void read_clock(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    gh_ptx_broadcast(warp, i->operands, mask, warp->clock_ns += NS_PER_READING);
}

static bool prepare_move(ptx_instruction *i, const gh_ptx_kernel *kernel)
{
    int special = special_of(group_at(i, 1));
    if (group_size(i, 0) > 1)
        i->run = moves_halves(i) ? unpack_halves : unpack;
    else if (group_size(i, 1) > 1)
        i->run = moves_halves(i) ? pack_halves : pack;
    else if (special == SPECIAL_CLOCK || special == SPECIAL_CLOCK64 || special == SPECIAL_GLOBALTIMER)
        i->run = read_clock;
    return i->types[0] && (group_size(i, 0) == 1 || group_size(i, 1) == 1);
}

FORMULA(change_space)
{
    uint64_t window = i->space == SPACE_SHARED ? SHARED_WINDOW : i->space == SPACE_LOCAL ? LOCAL_WINDOW : 0;
    return HAS(i, to) ? x[0] - window : x[0] + window;
}

static ptx_space space_of(const ptx_warp *warp, uint64_t address)
{
    if (is_shared_address(address) || is_local_address(address))
        return is_shared_address(address) ? SPACE_SHARED : SPACE_LOCAL;
    if (address - (uintptr_t)grid_of(warp)->parameters < warp->kernel->parameter_bytes)
        return SPACE_PARAM;
    const ptx_variables *named = &warp->kernel->variables;
    for (size_t at = 0; at < named->count; at++)
        if (named->items[at].space == SPACE_CONST &&
            address - named->items[at].address < named->items[at].size_bytes)
            return SPACE_CONST;
    return SPACE_GLOBAL;
}

/* The kernel's parameters lie inside the window of global memory. */
static void test_space(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    EACH_LANE(lane, mask) {
        ptx_space space = space_of(warp, get_lane(warp, group_at(i, 1), lane));
        put_lane(warp, i->operands, lane,
                 space == i->space || (space == SPACE_PARAM && i->space == SPACE_GLOBAL));
    }
}

const ptx_opcode gh_ptx_move_opcodes[] = {
    {"mov", "DA", "pred f32 f64" BIT_TYPES INTEGER_TYPES, same, NULL, ROLE_OFFSET, prepare_move},
    {"mov.b128", "DA", "", .run = move_halves, ROLE_OFFSET, has_two_halves},
    {"cvta", "da", "to global local const param param::entry u64" SHARED_SPACES, change_space, NULL,
     ROLE_OFFSET},
    {"isspacep", "qU", "global local const param param::entry" SHARED_SPACES, .run = test_space},
    {0},
};
