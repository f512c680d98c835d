#include "device/ptx/ordering.h"

enum { SPANS = 1 << (32 - SPAN_BITS), SPANS_IN_TABLE = SPANS / OWNER_TABLES };
enum { MOST_FENCES = 1 << 26 }; /* Each is kept until the launch ends. */

void gh_ptx_start_time(ptx_block *block)
{
    ptx_worker *worker = block->worker;
    ptx_grid *grid = worker->grid;
    uint64_t span = atomic_fetch_add(&grid->next_span, 1) + 1;
    if (span >= SPANS)
        gh_ptx_stop(
            worker, GH_ERR_ARGUMENT, GH_PTX_OTHER_FAULT,
            "the launch has more blocks and barriers than can be checked on the CPU, or it never ends");
    _Atomic(void *) *slot = &grid->owners[span / SPANS_IN_TABLE];
    void *table = *slot;
    if (!table) {
        void *made = gh_ptx_require_memory(worker, malloc(SPANS_IN_TABLE * sizeof(uint32_t)));
        if (atomic_compare_exchange_strong(slot, &table, made))
            table = made;
        else
            free(made);
    }
    ((uint32_t *)table)[span % SPANS_IN_TABLE] = (uint32_t)block->ordinal;
    block->now = (uint32_t)span << SPAN_BITS;
    block->is_stamped = false;
}

uint64_t gh_ptx_block_at(const ptx_grid *grid, uint32_t time)
{
    uint32_t span = time >> SPAN_BITS;
    return ((const uint32_t *)grid->owners[span / SPANS_IN_TABLE])[span % SPANS_IN_TABLE];
}

uint32_t gh_ptx_tick(ptx_block *block)
{
    if (block->is_stamped && ++block->now % (1 << SPAN_BITS) == 0)
        gh_ptx_start_time(block);
    block->is_stamped = false;
    return block->now;
}

static void raise_times(uint32_t *times, const uint32_t *others)
{
    for (int at = 0; at < LANES; at++)
        times[at] = times[at] > others[at] ? times[at] : others[at];
}

void gh_ptx_sync_lanes(ptx_warp *warp, uint32_t lanes)
{
    uint32_t now = gh_ptx_tick(warp->block), joined[LANES] = {0};
    if ((warp->live & ~lanes) == 0)
        warp->known.times[warp->number] = now;
    if (warp->known.times[warp->number] == now) {
        warp->knows_lanes = false;
        return;
    }
    if (!warp->knows_lanes)
        memset(warp->lane_times, 0, sizeof warp->lane_times);
    warp->knows_lanes = true;
    EACH_LANE(lane, lanes) {
        raise_times(joined, warp->lane_times[lane]);
        joined[lane] = now;
    }
    EACH_LANE(lane, lanes)
        memcpy(warp->lane_times[lane], joined, sizeof joined);
}

void gh_ptx_learn(ptx_knowledge *learner, const ptx_knowledge *knowledge)
{
    raise_times(learner->times, knowledge->times);
    learner->fences = learner->fences > knowledge->fences ? learner->fences : knowledge->fences;
}

void gh_ptx_tell(ptx_warp *warp, ptx_knowledge *knowledge)
{
    gh_ptx_learn(knowledge, &warp->known);
    knowledge->times[warp->number] = gh_ptx_tick(warp->block);
}

/* A loop that polls may fence on every turn, with nothing new to order. */
static bool is_covered(const ptx_fences *fences, const ptx_fence *fence)
{
    if (fences->count == 0)
        return false;
    ptx_fence last = fences->items[fences->count - 1];
    return last.warp == fence->warp && last.time == fence->time && last.others_time == fence->others_time &&
           last.is_for_block <= fence->is_for_block;
}

void gh_ptx_fence(ptx_warp *warp, bool is_for_block)
{
    ptx_grid *grid = grid_of(warp);
    if (grid->fence_count >= MOST_FENCES)
        gh_ptx_stop(warp->block->worker, GH_ERR_ARGUMENT, GH_PTX_OTHER_FAULT,
                    "the launch has more fences than can be checked on the CPU, or it never ends");
    ptx_fence fence = {.time = gh_ptx_tick(warp->block), .warp = warp->number, .is_for_block = is_for_block};
    for (uint32_t other = 0; other < grid->warp_count; other++)
        if (other != warp->number && warp->known.times[other] > fence.others_time)
            fence.others_time = warp->known.times[other];
    pthread_mutex_lock(&grid->lock);
    if (!grid->fences)
        grid->fences = calloc(grid->run_count, sizeof *grid->fences);
    ptx_fences *fences = grid->fences ? &grid->fences[warp->block->ordinal] : NULL;
    bool has_room = fences && GH_LIST_GROW(*fences);
    if (has_room && !is_covered(fences, &fence)) {
        fence.number = ++grid->fence_count;
        fences->items[fences->count++] = fence;
    }
    pthread_mutex_unlock(&grid->lock);
    gh_ptx_require_memory(warp->block->worker, has_room ? fences : NULL);
}

void gh_ptx_acquire(ptx_warp *warp)
{
    warp->known.fences = grid_of(warp)->fence_count + 1;
}

/* A block's fences are in order of time. */
static size_t first_fence_after(const ptx_fences *fences, uint32_t time)
{
    size_t low = 0;
    for (size_t high = fences->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (fences->items[middle].time > time)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

bool gh_ptx_is_fenced(const ptx_warp *warp, uint32_t time, uint32_t thread)
{
    ptx_grid *grid = grid_of(warp);
    if (warp->known.fences <= 1)
        return false;
    uint64_t ordinal = gh_ptx_block_at(grid, time);
    bool is_fenced = false;
    pthread_mutex_lock(&grid->lock);
    const ptx_fences *fences = &grid->fences[ordinal];
    for (size_t at = first_fence_after(fences, time); at < fences->count && !is_fenced; at++) {
        const ptx_fence *fence = &fences->items[at];
        if (fence->number >= warp->known.fences)
            break;
        is_fenced = (fence->warp == thread / LANES || time < fence->others_time) &&
                    (!fence->is_for_block || ordinal == warp->block->ordinal);
    }
    pthread_mutex_unlock(&grid->lock);
    return is_fenced;
}
