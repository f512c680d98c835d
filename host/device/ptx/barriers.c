/* A block's barriers: __syncthreads and its kin, and the named ones that only some warps take part in. */
#include "device/ptx/ordering.h"

#include <stdio.h>

/* The operands are any result, the barrier, any number of threads, and a reduction's predicate. */
static unsigned id_group(const ptx_instruction *i)
{
    return HAS(i, red);
}

static bool has_count(const ptx_instruction *i)
{
    return i->group_count == (HAS(i, red) ? 4 : 2);
}

static void complete(ptx_block *block, uint32_t id)
{
    ptx_barrier *barrier = &block->barriers[id];
    gh_ptx_confirm_suspicion(block);
    if (barrier->expected == 0) /* All took part, so nothing that any did before is in doubt. */
        for (uint32_t now = gh_ptx_tick(block), other = 0; other < MAX_WARPS; other++)
            barrier->known.times[other] = now;
    for (ptx_warp *warp = block->warps; warp < block->warps + block->warp_count; warp++) {
        char *own_registers = warp->banks[BANK_REGISTERS];
        for (ptx_path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
            if (path->waiting != WAITS_FOR_BARRIER || path->barrier != id ||
                !(barrier->counted_warps >> warp->number & 1))
                continue;
            const ptx_instruction *i = path->at;
            uint32_t ayes = barrier->true_count;
            warp->banks[BANK_REGISTERS] = path->frame->registers;
            if (HAS(i, red))
                gh_ptx_broadcast(warp, i->operands, path->lanes,
                                 HAS(i, popc)  ? ayes
                                 : HAS(i, and) ? ayes == barrier->voters
                                               : ayes > 0);
            gh_ptx_learn(&warp->known, &barrier->known);
            gh_ptx_release(warp, path, path->lanes);
        }
        warp->banks[BANK_REGISTERS] = own_registers;
    }
    /* A warp of which only some lanes have come belongs to the barrier's next use. */
    ptx_barrier next = {0};
    for (uint32_t number = 0; number < block->warp_count; number++)
        if ((next.arrived_lanes[number] = barrier->arrived_lanes[number])) {
            next.first = barrier->first;
            next.expected = barrier->expected;
        }
    *barrier = next;
}

/* A barrier counts whole warps. Without a number of threads, it also waits for those that have returned,
 * since CUDA C asks that all threads of a block reach it. */
static void count_warp(ptx_warp *warp, uint32_t id)
{
    ptx_block *block = warp->block;
    ptx_barrier *barrier = &block->barriers[id];
    if (barrier->arrived_lanes[warp->number] != (barrier->expected ? warp->live : warp->present))
        return;
    barrier->arrived_lanes[warp->number] = 0;
    barrier->counted_warps |= 1U << warp->number;
    barrier->arrived += LANES;
    gh_ptx_tell(warp, &barrier->known);
    if (barrier->arrived >= (barrier->expected ? barrier->expected : block->warp_count * LANES))
        complete(block, id);
}

void gh_ptx_recount_barriers(ptx_warp *warp)
{
    for (uint32_t id = 0; id < BARRIERS; id++)
        if (warp->block->barriers[id].arrived_lanes[warp->number])
            count_warp(warp, id);
}

static void check_same_barrier(const ptx_warp *warp, const ptx_instruction *i, unsigned lane,
                               const ptx_barrier *barrier)
{
    if (barrier->first != i && HAS(i, aligned) && !has_count(i))
        gh_ptx_fail(warp, i, GH_PTX_OTHER_FAULT,
                    "a barrier that some threads miss: %s waits here, and %s at %s",
                    gh_ptx_lane_text(warp, lane).text,
                    gh_ptx_thread_text(grid_of(warp), warp->block->ordinal, barrier->first_thread).text,
                    gh_ptx_line_text(warp->kernel, barrier->first).text);
}

static void arrive(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    unsigned lane = __builtin_ctz(mask);
    uint64_t id = get_lane(warp, group_at(i, id_group(i)), lane);
    uint64_t expected = has_count(i) ? get_lane(warp, group_at(i, id_group(i) + 1), lane) : 0;
    if (id >= BARRIERS || expected % LANES || expected > GH_PTX_MAX_BLOCK_THREADS)
        gh_ptx_fail(warp, i, GH_PTX_OTHER_FAULT,
                    "%s asks for barrier %u with %u threads, but there are %d, and each counts whole warps",
                    gh_ptx_lane_text(warp, lane).text, (unsigned)id, (unsigned)expected, BARRIERS);
    ptx_barrier *barrier = &warp->block->barriers[id];
    if (!barrier->first) {
        barrier->first = i;
        barrier->first_thread = thread_of(warp, lane);
        barrier->expected = (uint32_t)expected;
    }
    check_same_barrier(warp, i, lane, barrier);
    if (HAS(i, red)) {
        barrier->true_count += __builtin_popcount(predicate_of(warp, group_at(i, i->group_count - 1)) & mask);
        barrier->voters += __builtin_popcount(mask);
    }
    if (!HAS(i, arrive))
        gh_ptx_set_aside(warp, mask, i, WAITS_FOR_BARRIER)->barrier = (uint32_t)id;
    barrier->arrived_lanes[warp->number] |= mask;
    count_warp(warp, (uint32_t)id);
}

void gh_ptx_fail_barrier(const ptx_warp *warp, const ptx_path *path)
{
    const ptx_block *block = warp->block;
    const ptx_grid *grid = grid_of(warp);
    uint32_t waiting = 0;
    char absent[sizeof(ptx_text) * 2 + 16] = "the block has no more";
    for (const ptx_warp *other = block->warps + block->warp_count; other-- > block->warps;) {
        if (other->present & ~other->live)
            snprintf(absent, sizeof absent, "%s has returned",
                     gh_ptx_lane_text(other, __builtin_ctz(other->present & ~other->live)).text);
        for (const ptx_path *own = other->paths; own < other->paths + other->path_count; own++) {
            if (own->barrier == path->barrier)
                waiting += __builtin_popcount(own->lanes);
            else
                snprintf(absent, sizeof absent, "%s waits at %s",
                         gh_ptx_lane_text(other, __builtin_ctz(own->lanes)).text,
                         gh_ptx_line_text(warp->kernel, own->at).text);
        }
    }
    uint32_t expected = block->barriers[path->barrier].expected;
    gh_ptx_fail(warp, path->at, GH_PTX_OTHER_FAULT,
                "a barrier that some threads miss: %u of %u threads wait here, such as %s, and %s", waiting,
                expected ? expected : grid->thread_count,
                gh_ptx_lane_text(warp, __builtin_ctz(path->lanes)).text, absent);
}

static bool prepare(ptx_instruction *i, const gh_ptx_kernel *kernel)
{
    return !HAS(i, red) || (i->operands->is_written && group_at(i, i->group_count - 1)->width == 0);
}

/* `bar` is `barrier.aligned`: all threads must reach the same instruction. */
static bool prepare_aligned(ptx_instruction *i, const gh_ptx_kernel *kernel)
{
    i->modifiers[MODIFIER_aligned / 64] |= UINT64_C(1) << MODIFIER_aligned % 64;
    return prepare(i, kernel);
}

const ptx_opcode gh_ptx_barrier_opcodes[] = {
    {"bar", "u?u", "cta sync arrive", .run = arrive, .prepare = prepare_aligned},
    {"bar", "dux?p", "cta red popc and or u32 pred", .run = arrive, .prepare = prepare_aligned},
    {"barrier", "u?u", "cta sync arrive aligned", .run = arrive, .prepare = prepare},
    {"barrier", "dux?p", "cta red popc and or aligned u32 pred", .run = arrive, .prepare = prepare},
    {0},
};
