/* Runs one warp. Its lanes part at branches, and meet again because the path of the lowest rank always runs.
 */
#include "device/ptx/doubts.h"
#include "device/ptx/ordering.h"

enum { TURNS_IN_SHARE = 4096, STEPS_BETWEEN_CHECKS = 64 };

ptx_path *gh_ptx_set_aside(ptx_warp *warp, uint32_t lanes, const ptx_instruction *at, ptx_waiting waiting)
{
    ptx_path *path = &warp->paths[warp->path_count++];
    *path = (ptx_path){at, warp->frame, lanes, at->rank, waiting, 0};
    warp->active &= ~lanes;
    warp->limit = 0;
    return path;
}

void gh_ptx_release(ptx_warp *warp, ptx_path *path, uint32_t lanes)
{
    ptx_path released = {path->at + 1, path->frame, lanes, path->at[1].rank, WAITS_FOR_NOTHING, 0};
    path->lanes &= ~lanes;
    *(path->lanes ? &warp->paths[warp->path_count++] : path) = released;
    warp->limit = 0;
}

bool gh_ptx_converge(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    if (mask == ALL_LANES) {
        gh_ptx_sync_lanes(warp, mask);
        return true;
    }
    for (ptx_path *path = warp->paths; path < warp->paths + warp->path_count; path++)
        if (path->waiting == WAITS_FOR_WARP && path->at == i && path->frame == warp->frame) {
            path->lanes |= mask;
            path->waiting = path->lanes == ALL_LANES ? WAITS_FOR_NOTHING : WAITS_FOR_WARP;
            warp->active &= ~mask;
            warp->limit = 0;
            return false;
        }
    gh_ptx_set_aside(warp, mask, i, WAITS_FOR_WARP);
    return false;
}

/* A callee runs before its caller, and an inner loop's next turn before an outer one's. */
static bool comes_before(const ptx_path *a, const ptx_path *b)
{
    if (a->frame->depth != b->frame->depth)
        return a->frame->depth > b->frame->depth;
    return a->rank != b->rank ? a->rank < b->rank : a->at->rank > b->at->rank;
}

/* Makes the first path that can run the running one, together with any others at the same place. */
static bool choose_path(ptx_warp *warp)
{
    const ptx_path *best = NULL;
    for (const ptx_path *path = warp->paths; path < warp->paths + warp->path_count; path++)
        if (path->waiting == WAITS_FOR_NOTHING && (!best || comes_before(path, best)))
            best = path;
    if (!best)
        return false;
    ptx_path chosen = *best;
    uint32_t kept = 0;
    warp->limit = UINT32_MAX;
    for (const ptx_path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
        bool is_rival = path->waiting == WAITS_FOR_NOTHING && path->frame == chosen.frame;
        if (is_rival && path->at == chosen.at && path->rank == chosen.rank) {
            warp->active |= path->lanes;
            continue;
        }
        if (is_rival && path->rank < warp->limit)
            warp->limit = path->rank;
        warp->paths[kept++] = *path;
    }
    warp->path_count = kept;
    warp->next = chosen.at;
    warp->limit = warp->limit > chosen.at->rank ? warp->limit : chosen.at->rank + 1;
    warp->frame = chosen.frame;
    warp->banks[BANK_REGISTERS] = chosen.frame->registers;
    return true;
}

static inline __attribute__((always_inline)) void run_path(ptx_warp *warp, gh_ptx_counts *counts,
                                                           bool has_doubts)
{
    const char *registers = warp->banks[BANK_REGISTERS];
    uint32_t steps = 0;
    for (const ptx_instruction *i; (i = warp->next)->rank < warp->limit;) {
        if (steps++ % STEPS_BETWEEN_CHECKS == STEPS_BETWEEN_CHECKS - 1)
            gh_ptx_check_stop(warp->block->worker);
        warp->next = i + 1;
        if (counts)
            counts[i->line].instructions++;
        uint32_t mask = warp->active & (*(const uint32_t *)(registers + i->guard) ^ i->guard_flip);
        if (has_doubts)
            gh_ptx_follow_doubts(warp, i, mask);
        if (mask)
            i->run(warp, i, mask);
    }
}

static void start(ptx_warp *warp)
{
    const gh_ptx_kernel *kernel = warp->kernel;
    warp->has_started = true;
    warp->banks[BANK_CONSTANTS] = kernel->constants;
    warp->banks[BANK_SPECIAL] = (char *)warp->specials;
    gh_ptx_fill_specials(warp);
    warp->frame = NULL;
    warp->frame = gh_ptx_frame_open(warp, kernel->functions.items, NULL, warp->live);
    gh_ptx_set_aside(warp, warp->live, kernel->code.items, WAITS_FOR_NOTHING);
}

bool gh_ptx_warp_run(ptx_warp *warp)
{
    if (!warp->has_started)
        start(warp);
    for (ptx_path *path = warp->paths; path < warp->paths + warp->path_count; path++)
        path->waiting = path->waiting == WAITS_FOR_TURN ? WAITS_FOR_NOTHING : path->waiting;
    warp->counts = warp->block->worker->counts;
    bool has_run = false;
    for (warp->turns_left = TURNS_IN_SHARE; warp->turns_left > 0 && choose_path(warp); has_run = true) {
        if (warp->counts || warp->block->causes.count > 0)
            run_path(warp, warp->counts, warp->block->causes.count > 0);
        else
            run_path(warp, NULL, false);
        if (warp->active)
            gh_ptx_set_aside(warp, warp->active, warp->next, WAITS_FOR_NOTHING);
        gh_ptx_complete_collectives(warp);
    }
    return has_run;
}

void gh_ptx_note_poll(ptx_warp *warp, const ptx_instruction *i, uint64_t what)
{
    warp->poll = (warp->poll ^ what ^ (uintptr_t)i) * UINT64_C(0x9e3779b97f4a7c15) << 1 | 1;
    warp->last_poll = i;
}

/* Whether this turn of a loop polled the same things as a recent one, and found the same. */
static bool has_polled_in_vain(ptx_warp *warp, uint32_t lanes)
{
    ptx_block *block = warp->block;
    uint64_t poll = warp->poll;
    bool is_repeat = false;
    for (int at = 0; at < RECENT_POLLS; at++)
        is_repeat |= warp->recent_polls[at] == poll;
    warp->poll = 0;
    block->polls++;
    block->idle_polls = is_repeat ? block->idle_polls + 1 : 0;
    block->poller = warp->number;
    block->polling_lane = __builtin_ctz(lanes);
    if (!is_repeat) {
        memmove(warp->recent_polls + 1, warp->recent_polls, sizeof warp->recent_polls - sizeof poll);
        warp->recent_polls[0] = poll;
    }
    return is_repeat;
}

static void jump(ptx_warp *warp, const ptx_instruction *i, const ptx_instruction *target, uint32_t lanes)
{
    if (target->rank > i->rank) {
        if (lanes == warp->active)
            warp->next = target;
        else
            gh_ptx_set_aside(warp, lanes, target, WAITS_FOR_NOTHING);
        return;
    }
    if (target == i)
        gh_ptx_fail(warp, i, GH_PTX_OTHER_FAULT, "the kernel never ends: %s is in a loop with no way out",
                    gh_ptx_lane_text(warp, __builtin_ctz(lanes)).text);
    bool is_in_vain = warp->poll && has_polled_in_vain(warp, lanes);
    warp->turns_left -= warp->turns_left > 0;
    if (!is_in_vain && warp->turns_left > 0 && lanes == warp->active && warp->limit > target->loop_end)
        warp->next = target;
    else
        gh_ptx_set_aside(warp, lanes, target,
                         is_in_vain || !warp->turns_left ? WAITS_FOR_TURN : WAITS_FOR_NOTHING)
            ->rank = target->loop_end;
}

static void count_divergence(ptx_warp *warp, const ptx_instruction *i, uint32_t together)
{
    if (warp->counts && together != warp->active)
        warp->counts[i->line].divergent_branches++;
}

static void branch(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    count_divergence(warp, i, mask);
    jump(warp, i, warp->kernel->code.items + i->target, mask);
}

static void branch_by_index(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    for (uint32_t rest = mask, lanes; rest; rest &= ~lanes) {
        uint64_t index = get_lane(warp, i->operands, __builtin_ctz(rest));
        if (index >= group_size(i, 1))
            gh_ptx_fail(warp, i, GH_PTX_OTHER_FAULT, "%s branches to target %u of %u",
                        gh_ptx_lane_text(warp, __builtin_ctz(rest)).text, (unsigned)index, group_size(i, 1));
        lanes = 0;
        EACH_LANE(lane, rest)
            lanes |= (uint32_t)(get_lane(warp, i->operands, lane) == index) << lane;
        if (rest == mask)
            count_divergence(warp, i, lanes);
        jump(warp, i, warp->kernel->code.items + group_at(i, 1)[index].displacement, lanes);
    }
}

static void trap(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    gh_ptx_fail(warp, i, GH_PTX_OTHER_FAULT, "%s ran into a trap",
                gh_ptx_lane_text(warp, __builtin_ctz(mask)).text);
}

static void sleep_a_while(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    warp->clock_ns += get_lane(warp, i->operands, __builtin_ctz(mask));
}

static void do_nothing(ptx_warp *warp, const ptx_instruction *i, uint32_t mask) {}

const ptx_opcode gh_ptx_branch_opcodes[] = {
    {"bra", "l", "uni", .run = branch, ROLE_BRANCH},
    {"brx.idx", "ut", "uni", .run = branch_by_index, ROLE_BRANCH},
    {"trap", "", "", .run = trap, ROLE_END},
    {"brkpt", "", "", .run = trap, ROLE_END},
    {"nanosleep", "u", "u32", .run = sleep_a_while},
    /* These change only how soon something happens on a GPU. */
    {"prefetch", "m", "global local L1 L2 L2::evict_last L2::evict_normal", .run = do_nothing},
    {"applypriority", "mu", "global L2::evict_normal", .run = do_nothing},
    {"discard", "mu", "global L2", .run = do_nothing},
    {"prefetchu", "m", "L1", .run = do_nothing},
    {"cp.async.bulk.prefetch.L2", "mu?U", "global L2::cache_hint", .run = do_nothing},
    {"createpolicy.fractional", "d?x", "b64 L2::evict_unchanged" CACHE_HINTS, .run = do_nothing},
    {"griddepcontrol", "", "launch_dependents wait", .run = do_nothing},
    {"setmaxnreg", "u", "inc dec sync aligned u32", .run = do_nothing},
    {"pmevent", "u", "mask", .run = do_nothing},
    {0},
};
