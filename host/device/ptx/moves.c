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

/* The clocks say nothing of a GPU's. They only move on, so that a loop that waits for them ends. */
static void read_clock(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    gh_ptx_broadcast(warp, i->operands, mask, warp->clock_ns += NS_PER_READING);
}

static bool prepare_move(ptx_instruction *i, const gh_ptx_kernel *kernel)
{
    int special = special_of(group_at(i, 1));
    if (group_size(i, 0) > 1)
        i->run = unpack;
    else if (group_size(i, 1) > 1)
        i->run = pack;
    else if (special == SPECIAL_CLOCK || special == SPECIAL_CLOCK64 || special == SPECIAL_GLOBALTIMER)
        i->run = read_clock;
    return i->types[0] && (group_size(i, 0) == 1 || group_size(i, 1) == 1);
}

FORMULA(change_space)
{
    uint64_t window = i->space == SPACE_SHARED ? SHARED_WINDOW : i->space == SPACE_LOCAL ? LOCAL_WINDOW : 0;
    return HAS(i, to) ? x[0] - window : x[0] + window;
}

FORMULA(is_in_space)
{
    ptx_space space = is_shared_address(x[0])  ? SPACE_SHARED
                      : is_local_address(x[0]) ? SPACE_LOCAL
                                               : SPACE_GLOBAL;
    return space == i->space;
}

const ptx_opcode gh_ptx_move_opcodes[] = {
    {"mov", "DA", "pred f32 f64" BIT_TYPES INTEGER_TYPES, same, NULL, ROLE_OFFSET, prepare_move},
    {"cvta", "da", "to global local const param param::entry u64" SHARED_SPACES, change_space, NULL,
     ROLE_OFFSET},
    {"isspacep", "qU", "global local" SHARED_SPACES, is_in_space},
    {0},
};
