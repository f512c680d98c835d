#include "device/ptx/races.h"

#include "device/ptx/doubts.h"

static bool is_ordered(const ptx_check *c, ptx_stamp earlier, uint32_t thread)
{
    const ptx_warp *warp = c->warp;
    if (is_plainly_ordered(warp, warp->known.times, earlier, thread, c->region->space == SPACE_SHARED))
        return true;
    if (warp->knows_lanes && warp_in(earlier) == warp->number && is_own_block(warp, time_in(earlier)) &&
        time_in(earlier) < warp->lane_times[thread % LANES][thread_in(earlier) % LANES])
        return true;
    /* As when the last block to count itself resets the counter. */
    if (kind_in(earlier) == STAMP_STRONG && warp->known.fences > 0)
        return true;
    return gh_ptx_is_fenced(warp, time_in(earlier), thread_in(earlier));
}

static _Noreturn void fail_race(const ptx_check *c, unsigned lane, ptx_stamp earlier, const char *verb)
{
    const ptx_warp *warp = c->warp;
    const ptx_grid *grid = grid_of(warp);
    uint64_t ordinal = gh_ptx_block_at(grid, time_in(earlier));
    const char *missing = ordinal != warp->block->ordinal ? "nothing orders the two blocks"
                          : warp_in(earlier) != warp->number
                              ? "no __syncthreads() stands between them"
                              : "no __syncwarp() or __syncthreads() stands between them";
    warp->block->suspicion[0] = '\0';
    gh_ptx_fail(warp, c->access->instruction, GH_PTX_OTHER_FAULT,
                "a race on %s memory: %s %s %s, which %s %s at %s, and %s",
                c->region->space == SPACE_SHARED ? "shared" : "global", gh_ptx_lane_text(warp, lane).text,
                gh_ptx_verb(c->access), gh_ptx_place_text(c->region, c->access->addresses[lane]).text,
                gh_ptx_thread_text(grid, ordinal, thread_in(earlier)).text, verb,
                gh_ptx_line_text(warp->kernel, warp->kernel->code.items + instruction_in(earlier)).text,
                missing);
}

static _Noreturn void fail_pending(const ptx_check *c, unsigned lane, ptx_stamp copy)
{
    const ptx_warp *warp = c->warp;
    gh_ptx_fail(warp, c->access->instruction, GH_PTX_OTHER_FAULT,
                "%s %s %s before the asynchronous copy that %s started at %s has been waited for",
                gh_ptx_lane_text(warp, lane).text, gh_ptx_verb(c->access),
                gh_ptx_place_text(c->region, c->access->addresses[lane]).text,
                gh_ptx_thread_text(grid_of(warp), warp->block->ordinal, thread_in(copy)).text,
                gh_ptx_line_text(warp->kernel, warp->kernel->code.items + instruction_in(copy)).text);
}

static bool is_pending(const ptx_check *c, ptx_stamp write)
{
    return kind_in(write) == STAMP_PENDING && time_in(write) >= c->warp->block->start_time;
}

/* Of several threads that store one value, each may read it back. */
static bool has_stored_it_too(const ptx_check *c, unsigned lane)
{
    const ptx_warp *warp = c->warp;
    for (uint32_t at = 0; at < RECENT_STORES && at < warp->store_count; at++)
        EACH_LANE(storer, warp->recent_stores[at].lanes) {
            ptx_stamp store = stamp_of(warp->recent_stores[at].time, 0, STAMP_PLAIN, thread_of(warp, storer));
            if (warp->recent_stores[at].addresses[storer] == c->access->addresses[lane] &&
                is_ordered(c, store, thread_of(warp, lane)))
                return true;
        }
    return false;
}

static void check_atomic_stamp(const ptx_check *c, unsigned lane, const ptx_page *page, uint32_t cell)
{
    if (page->atomics && !is_ordered(c, page->atomics[cell], thread_of(c->warp, lane)))
        fail_race(c, lane, page->atomics[cell], "changed");
}

/* Padding is no fault, so a value counts as unwritten only if all its bytes are. */
static void check_written(const ptx_check *c, unsigned lane, const ptx_page *page)
{
    const ptx_access *access = c->access;
    uint32_t start_time = c->warp->block->start_time, offset = access->addresses[lane] % PAGE_BYTES;
    if (c->region->start == RESERVED_SHARED_START)
        return;
    for (uint32_t first = 0; first < access->size_bytes; first += access->element_bytes) {
        bool is_written = false;
        for (uint32_t byte = first; byte < first + access->element_bytes && !is_written; byte++) {
            uint32_t cell = (offset + byte) >> page->shift;
            is_written = (page->writes && time_in(page->writes[cell]) >= start_time) ||
                         (page->atomics && time_in(page->atomics[cell]) >= start_time);
        }
        if (is_written)
            continue;
        c->warp->unwritten_bytes[lane] |= 1U << first;
        c->warp->unwritten_cause = gh_ptx_known_cause(c->warp->block, access->instruction);
        if (!c->warp->unwritten_cause)
            c->warp->unwritten_cause =
                gh_ptx_cause(c->warp, access->instruction, "%s %s %s, which was never written",
                             gh_ptx_lane_text(c->warp, lane).text, gh_ptx_verb(access),
                             gh_ptx_place_text(c->region, access->addresses[lane] + first).text);
    }
}

void gh_ptx_check_read(const ptx_check *c, unsigned lane, const ptx_page *page, uint32_t cell, bool is_strong)
{
    ptx_stamp write = page->writes ? page->writes[cell] : 0;
    if (is_pending(c, write))
        fail_pending(c, lane, write);
    if (!is_ordered(c, write, thread_of(c->warp, lane)) &&
        !(kind_in(write) == STAMP_SEVERAL && has_stored_it_too(c, lane)))
        fail_race(c, lane, write, "wrote");
    if (!is_strong)
        check_atomic_stamp(c, lane, page, cell);
    if (c->region->space == SPACE_SHARED && time_in(write) < c->warp->block->start_time)
        check_written(c, lane, page);
}

bool gh_ptx_check_write(const ptx_check *c, unsigned lane, const ptx_page *page, uint32_t cell,
                        bool changes_nothing)
{
    const ptx_access *access = c->access;
    uint32_t thread = thread_of(c->warp, lane);
    ptx_stamp write = page->writes ? page->writes[cell] : 0;
    bool is_unordered = !is_ordered(c, write, thread);
    if (is_pending(c, write) && (access->action != ACTION_COPY || !changes_nothing))
        fail_pending(c, lane, write);
    if (is_unordered && !changes_nothing)
        fail_race(c, lane, write, access->action == ACTION_ATOMIC ? "wrote" : "gave another value");
    if (!access->is_strong && !changes_nothing)
        check_atomic_stamp(c, lane, page, cell);
    for (int at = 0; at < 2 && page->reads && !is_unordered; at++) {
        ptx_stamp read = page->reads[2 * cell + at];
        if (!(access->is_strong && kind_in(read) == STAMP_STRONG) && !is_ordered(c, read, thread))
            fail_race(c, lane, read, "read");
    }
    if (access->action == ACTION_ATOMIC && c->region->space == SPACE_SHARED &&
        time_in(write) < c->warp->block->start_time && !HAS(access->instruction, exch))
        check_written(c, lane, page);
    return is_unordered;
}
