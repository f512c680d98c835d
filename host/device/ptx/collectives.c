/* What the lanes of a warp do together: shuffles, votes, matches, reductions and __syncwarp.
 *
 * Each lane offers its value when it arrives, so the members of one exchange may come by different branches.
 */
#include "device/ptx/doubts.h"
#include "device/ptx/ordering.h"

#include <stdio.h>

/* The lanes that exchange with this one. */
static uint32_t partners(const ptx_warp *warp, unsigned lane)
{
    return warp->members[lane] & warp->live;
}

static ptx_text where_is(const ptx_warp *warp, unsigned lane)
{
    ptx_text made = {"does not exist"};
    if (warp->present >> lane & 1)
        strcpy(made.text, "has returned"); // NOLINT(clang-analyzer-security.insecureAPI.strcpy)
    for (const ptx_path *path = warp->paths; path < warp->paths + warp->path_count; path++)
        if (path->lanes >> lane & 1)
            snprintf(made.text, sizeof made.text, "waits at %.280s",
                     gh_ptx_line_text(warp->kernel, path->at).text);
    return made;
}

static uint32_t cause_of_absence(ptx_warp *warp, const ptx_instruction *i, unsigned lane, int source)
{
    uint32_t cause = gh_ptx_known_cause(warp->block, i);
    return cause
               ? cause
               : gh_ptx_cause(
                     warp, i, "%s shuffles from lane %d, which %s", gh_ptx_lane_text(warp, lane).text, source,
                     warp->live >> source & 1 ? "is not in the shuffle's mask" : where_is(warp, source).text);
}

static void shuffle(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    uint32_t values[LANES], in_range = 0;
    ptx_doubt doubt = {0};
    const uint32_t *distances = (const uint32_t *)lanes_of(warp, group_at(i, 2)),
                   *limits = (const uint32_t *)lanes_of(warp, group_at(i, 3));
    bool is_up = HAS(i, up), is_down = HAS(i, down), is_butterfly = HAS(i, bfly);
    EACH_LANE(lane, mask) {
        int own = (int)lane, given = (int)(distances[lane] & 31), segment = (int)(limits[lane] >> 8 & 31);
        int first = own & segment, bound = first | ((int)limits[lane] & 31 & ~segment);
        int source = is_up          ? own - given
                     : is_down      ? own + given
                     : is_butterfly ? own ^ given
                                    : first | (given & ~segment);
        bool is_valid = is_up ? source >= bound : source <= bound;
        source = is_valid ? source : own;
        if (!(partners(warp, lane) >> source & 1))
            doubt = (ptx_doubt){doubt.lanes | 1U << lane, cause_of_absence(warp, i, lane, source)};
        else if (warp->offered_doubt.lanes >> source & 1)
            doubt = (ptx_doubt){doubt.lanes | 1U << lane, warp->offered_doubt.cause};
        values[lane] = (uint32_t)warp->offered[source];
        in_range |= (uint32_t)is_valid << lane;
    }
    EACH_LANE(lane, mask)
        put_lane(warp, i->operands, lane, values[lane]);
    if (doubt.lanes)
        gh_ptx_doubt(warp, i->operands, doubt);
    if (group_size(i, 0) == 2)
        set_predicate(warp, i->operands + 1, mask, in_range);
}

static uint32_t lanes_offering(const ptx_warp *warp, uint64_t value)
{
    uint32_t lanes = 0;
    for (unsigned lane = 0; lane < LANES; lane++)
        lanes |= (uint32_t)(warp->offered[lane] == value) << lane;
    return lanes;
}

static void vote(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    uint32_t ayes = lanes_offering(warp, 1);
    EACH_LANE(lane, mask) {
        uint32_t voters = partners(warp, lane), own_ayes = ayes & voters;
        bool is_all = own_ayes == voters;
        put_lane(warp, i->operands, lane,
                 HAS(i, ballot) ? own_ayes
                 : HAS(i, all)  ? is_all
                 : HAS(i, any)  ? own_ayes != 0
                                : is_all || !own_ayes);
    }
}

static void match(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    EACH_LANE(lane, mask) {
        uint32_t equal = lanes_offering(warp, warp->offered[lane]) & partners(warp, lane);
        bool is_all = equal == partners(warp, lane);
        put_lane(warp, i->operands, lane, HAS(i, any) || is_all ? equal : 0);
        if (group_size(i, 0) == 2)
            put_lane(warp, i->operands + 1, lane, is_all);
    }
}

static int64_t reduced(const ptx_instruction *i, int64_t a, int64_t b)
{
    return HAS(i, add)   ? a + b
           : HAS(i, min) ? (a < b ? a : b)
           : HAS(i, max) ? (a > b ? a : b)
           : HAS(i, and) ? a & b
           : HAS(i, or)  ? a | b
                         : a ^ b;
}

static void reduce(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    uint32_t group = 0;
    int64_t result = 0;
    EACH_LANE(lane, mask) {
        if (partners(warp, lane) != group) {
            group = partners(warp, lane);
            result = (int64_t)extended(warp->offered[lane], i->types[0]);
            EACH_LANE(other, group & ~(1U << lane))
                result = reduced(i, result, (int64_t)extended(warp->offered[other], i->types[0]));
        }
        put_lane(warp, i->operands, lane, (uint64_t)result);
    }
}

static void elect(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    EACH_LANE(lane, mask) {
        unsigned leader = __builtin_ctz(partners(warp, lane));
        put_lane(warp, i->operands, lane, leader);
        if (group_size(i, 0) == 2)
            put_lane(warp, i->operands + 1, lane, lane == leader);
    }
}

static void only_meet(ptx_warp *warp, const ptx_instruction *i, uint32_t mask) {}

static const char *name_of(const ptx_instruction *i)
{
    return i->finish == shuffle     ? "shuffle"
           : i->finish == only_meet ? "__syncwarp()"
           : i->finish == vote      ? "vote"
                                    : "warp-wide operation";
}

static _Noreturn void fail_missed(const ptx_warp *warp, const ptx_instruction *i, unsigned lane,
                                  uint32_t missing)
{
    gh_ptx_fail(
        warp, i, GH_PTX_OTHER_FAULT,
        "a %s that some threads miss: %s waits for the lanes 0x%08x of its mask 0x%08x, and lane %d %s",
        name_of(i), gh_ptx_lane_text(warp, lane).text, missing, warp->members[lane], __builtin_ctz(missing),
        where_is(warp, __builtin_ctz(missing)).text);
}

void gh_ptx_fail_collective(const ptx_warp *warp, const ptx_path *path)
{
    unsigned lane = __builtin_ctz(path->lanes);
    if (path->waiting == WAITS_FOR_WARP)
        gh_ptx_fail(
            warp, path->at, GH_PTX_OTHER_FAULT,
            "a matrix instruction that some threads miss: %s needs all 32 lanes of its warp, and lane %d %s",
            gh_ptx_lane_text(warp, lane).text, __builtin_ctz(~path->lanes),
            where_is(warp, __builtin_ctz(~path->lanes)).text);
    EACH_LANE(waiter, path->lanes)
        if (partners(warp, waiter) & ~path->lanes)
            fail_missed(warp, path->at, waiter, partners(warp, waiter) & ~path->lanes);
    gh_ptx_fail(warp, path->at, GH_PTX_OTHER_FAULT,
                "%s and the others in its mask 0x%08x give this %s different masks",
                gh_ptx_lane_text(warp, lane).text, warp->members[lane], name_of(path->at));
}

/* Lanes that returned before it are no members, as on a GPU. A shuffle must not name them, and nothing may
 * name lanes that went past it and did more. */
static void check_returned(const ptx_warp *warp, const ptx_instruction *i, unsigned lane, uint32_t suspects)
{
    uint32_t missing =
        warp->members[lane] & warp->present & ~warp->live & (i->finish == shuffle ? ALL_LANES : suspects);
    if (missing)
        fail_missed(warp, i, lane, missing);
}

static void arrive(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    const ptx_operand *members = group_at(i, i->group_count - 1);
    uint32_t named = 0, own_lanes = 0, differences = 0,
             first = (uint32_t)raw_lane(warp, members, __builtin_ctz(mask));
    EACH_LANE(lane, mask) {
        uint32_t own = warp->members[lane] = (uint32_t)raw_lane(warp, members, lane);
        named |= own;
        own_lanes |= own & 1U << lane;
        differences |= own ^ first;
    }
    if (i->group_count > 2) {
        const ptx_operand *value = group_at(i, 1);
        uint64_t kept = UINT64_MAX >> (64 - bits_of(value->type));
        EACH_LANE(lane, mask)
            warp->offered[lane] = raw_lane(warp, value, lane) & kept;
    }
    if (own_lanes != mask) {
        unsigned lane = __builtin_ctz(mask & ~own_lanes);
        gh_ptx_fail(warp, i, GH_PTX_OTHER_FAULT, "%s is not in the mask 0x%08x of its own %s",
                    gh_ptx_lane_text(warp, lane).text, warp->members[lane], name_of(i));
    }
    if (named & warp->live & ~mask) {
        if (!warp->has_collectives)
            warp->stored_meanwhile = 0;
        warp->has_collectives = true;
        gh_ptx_set_aside(warp, mask, i, WAITS_FOR_MEMBERS);
        return;
    }
    if (named & warp->present & ~warp->live)
        EACH_LANE(lane, mask)
            check_returned(warp, i, lane, 0);
    i->finish(warp, i, mask);
    for (uint32_t rest = mask; rest; rest &= differences ? ~warp->members[__builtin_ctz(rest)] : 0)
        gh_ptx_sync_lanes(warp, partners(warp, __builtin_ctz(rest)));
}

static bool is_alike(const ptx_path *path, const ptx_instruction *i)
{
    return path->waiting == WAITS_FOR_MEMBERS && path->at->finish == i->finish &&
           memcmp(path->at->modifiers, i->modifiers, sizeof i->modifiers) == 0;
}

/* Does nothing unless all the members that a lane waits for are there. */
static void complete(ptx_warp *warp, const ptx_instruction *i, unsigned lane)
{
    uint32_t group = partners(warp, lane), arrived = 0;
    for (const ptx_path *path = warp->paths; path < warp->paths + warp->path_count; path++)
        EACH_LANE(other, is_alike(path, i) ? path->lanes & group : 0)
            arrived |= (uint32_t)(warp->members[other] == warp->members[lane]) << other;
    if (arrived != group)
        return;
    check_returned(warp, i, lane, warp->stored_meanwhile);
    for (uint32_t at = 0, count = warp->path_count; at < count; at++) {
        ptx_path *path = &warp->paths[at];
        if (!(path->lanes & group))
            continue;
        warp->frame = path->frame;
        warp->banks[BANK_REGISTERS] = path->frame->registers;
        i->finish(warp, path->at, path->lanes & group);
        gh_ptx_release(warp, path, path->lanes & group);
    }
    gh_ptx_sync_lanes(warp, group);
}

void gh_ptx_complete_collectives(ptx_warp *warp)
{
    if (!warp->has_collectives)
        return;
    warp->has_collectives = false;
    for (ptx_path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
        for (uint32_t rest = path->lanes; rest && path->waiting == WAITS_FOR_MEMBERS;
             rest &= ~warp->members[__builtin_ctz(rest)])
            if (path->lanes >> __builtin_ctz(rest) & 1)
                complete(warp, path->at, __builtin_ctz(rest));
        warp->has_collectives |= path->waiting == WAITS_FOR_MEMBERS;
    }
}

static void active_mask(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    gh_ptx_broadcast(warp, i->operands, mask, mask);
}

/* The row names what happens once all have arrived. */
static bool gather_first(ptx_instruction *i, const gh_ptx_kernel *kernel)
{
    i->finish = i->run;
    i->run = arrive;
    return true;
}

const ptx_opcode gh_ptx_warp_opcodes[] = {
    {"shfl", "d|auuu", "sync up down bfly idx b32", .run = shuffle, ROLE_OFFSET, gather_first},
    {"vote", "qpu", "sync all any uni pred", .run = vote, .prepare = gather_first},
    {"vote", "npu", "sync ballot b32", .run = vote, .prepare = gather_first},
    {"match", "n|au", "sync any all b32 b64", .run = match, .prepare = gather_first},
    {"redux", "dau", "sync add min max and or xor u32 s32 b32", .run = reduce, .prepare = gather_first},
    {"elect.sync", "n|u", "", .run = elect, .prepare = gather_first},
    {"bar.warp.sync", "u", "", .run = only_meet, .prepare = gather_first},
    {"activemask", "d", "b32", .run = active_mask},
    {0},
};
