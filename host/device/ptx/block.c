/* Runs one block: its warps take turns, each going as far as it can. */
#include "device/ptx/doubts.h"
#include "device/ptx/ordering.h"

enum {
    PARK_IDLE_POLLS = 64, /* then it lets the other blocks run */
    PARK_POLLS = 1 << 20, /* the same, even if each poll found something new */
};

static size_t own_bytes(const ptx_grid *grid)
{
    return sizeof(ptx_block) + RESERVED_SHARED_BYTES + grid->warp_count * sizeof(ptx_warp) +
           grid->kernel->static_shared_bytes + grid->launch->shared_bytes;
}

/* Roughly, with its registers and the shadow of its shared memory. */
size_t gh_ptx_block_bytes(const ptx_grid *grid)
{
    const ptx_function *kernel = grid->kernel->functions.items;
    return own_bytes(grid) +
           grid->warp_count * ((size_t)kernel->register_bytes + LANES * kernel->local_bytes) +
           6 * (size_t)(grid->kernel->static_shared_bytes + grid->launch->shared_bytes);
}

ptx_block *gh_ptx_block_create(ptx_worker *worker)
{
    ptx_block *block = gh_ptx_require_memory(worker, calloc(1, own_bytes(worker->grid)));
    block->worker = worker;
    block->shared = (char *)(block->warps + worker->grid->warp_count) + RESERVED_SHARED_BYTES;
    block->warp_count = worker->grid->warp_count;
    return block;
}

void gh_ptx_block_destroy(ptx_block *block)
{
    if (!block)
        return;
    for (uint32_t number = 0; number < block->warp_count; number++)
        free(block->warps[number].copies.items);
    gh_ptx_forget_doubts(block);
    free(block->causes.items);
    free(block->mbarriers.items);
    free(block);
}

static void start_warp(ptx_block *block, uint32_t number)
{
    const ptx_grid *grid = block->worker->grid;
    ptx_warp *warp = &block->warps[number];
    uint32_t threads = grid->thread_count - number * LANES;
    warp->block = block;
    warp->kernel = grid->kernel;
    warp->number = number;
    warp->present = warp->live = threads >= LANES ? ALL_LANES : (1U << threads) - 1;
    warp->has_started = warp->has_collectives = warp->knows_lanes = false;
    warp->active = warp->path_count = warp->store_count = warp->carry = 0;
    warp->clock_ns = warp->poll = warp->known.fences = warp->copies.count = 0;
    warp->last_poll = NULL;
    warp->offered_doubt = warp->choice = (ptx_doubt){0};
    memset(warp->recent_polls, 0, sizeof warp->recent_polls);
    memset(warp->commits, 0, sizeof warp->commits);
    for (int other = 0; other < MAX_WARPS; other++)
        warp->known.times[other] = block->start_time;
}

void gh_ptx_block_start(ptx_block *block, uint64_t ordinal)
{
    block->ordinal = ordinal;
    gh_ptx_block_index(block->worker->grid, ordinal, block->index);
    gh_ptx_start_time(block);
    block->start_time = block->now;
    block->live_warps = block->warp_count;
    block->has_turn = block->has_polled_global = false;
    block->polls = block->idle_polls = block->mbarriers.count = 0;
    memset(block->shared - RESERVED_SHARED_BYTES, 0, RESERVED_SHARED_BYTES);
    gh_ptx_forget_doubts(block);
    for (int id = 0; id < BARRIERS; id++)
        if (block->barriers[id].first)
            block->barriers[id] = (ptx_barrier){0};
    for (uint32_t number = 0; number < block->warp_count; number++)
        start_warp(block, number);
}

/* A warp's own wait comes first, since it may be what keeps the warp from a barrier. */
static _Noreturn void fail_stuck(const ptx_block *block)
{
    const ptx_warp *at_barrier = NULL;
    for (const ptx_warp *warp = block->warps; warp < block->warps + block->warp_count; warp++)
        for (const ptx_path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
            if (path->waiting != WAITS_FOR_BARRIER)
                gh_ptx_fail_collective(warp, path);
            at_barrier = at_barrier ? at_barrier : warp;
        }
    if (!at_barrier)
        gh_ptx_stop(block->worker, GH_ERR_STATE, GH_PTX_OTHER_FAULT,
                    "a block has threads that neither run nor wait");
    gh_ptx_fail_barrier(at_barrier, at_barrier->paths);
}

void gh_ptx_fail_endless(const ptx_block *block)
{
    const ptx_grid *grid = block->worker->grid;
    const ptx_warp *warp = block->warps + block->poller;
    const char *cause = !block->has_polled_global             ? ""
                        : grid->run_count < grid->block_count ? "; only a sample of the blocks runs"
                        : grid->next_block < grid->run_count
                            ? "; the grid has more blocks than a GPU can hold at once"
                            : "";
    gh_ptx_fail(warp, warp->last_poll, GH_PTX_OTHER_FAULT,
                "the kernel never ends: %s waits here for something that no running thread changes%s",
                gh_ptx_lane_text(warp, block->polling_lane).text, cause);
}

bool gh_ptx_block_run(ptx_block *block)
{
    while (block->live_warps > 0) {
        gh_ptx_check_stop(block->worker);
        bool has_run = false, was_suspected = block->suspicion[0];
        for (ptx_warp *warp = block->warps; warp < block->warps + block->warp_count; warp++)
            has_run |= warp->live && gh_ptx_warp_run(warp);
        if (was_suspected || block->live_warps == 0) /* Every warp has had its chance to explain it. */
            gh_ptx_confirm_suspicion(block);
        if (!has_run)
            fail_stuck(block);
        if (block->live_warps > 0 && block->has_polled_global &&
            (block->idle_polls > PARK_IDLE_POLLS || block->polls > PARK_POLLS))
            return false;
        if (block->idle_polls > ENDLESS_POLLS)
            gh_ptx_fail_endless(block);
    }
    return true;
}
