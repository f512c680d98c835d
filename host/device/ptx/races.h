/* Finds races, and reads of shared memory that holds nothing yet.
 *
 * Two accesses race if neither is ordered before the other, at least one writes, and at least one is plain. A
 * cell keeps its last plain write, its last strong write, and two reads that are as far apart as it has seen.
 */
#pragma once
#include "device/ptx/memory.h"
#include "device/ptx/ordering.h"
#include "device/ptx/shadow.h"

/* The access being checked. */
typedef struct ptx_check {
    ptx_warp *warp;
    const ptx_access *access;
    const ptx_region *region;
} ptx_check;

static inline bool is_own_block(const ptx_warp *warp, uint32_t time)
{
    const ptx_block *block = warp->block;
    return time >> SPAN_BITS == block->now >> SPAN_BITS ||
           (time >= block->start_time && gh_ptx_block_at(grid_of(warp), time) == block->ordinal);
}

/* The usual reasons why an earlier access is no concern of this thread's. `known` is its warp's. */
static inline bool is_plainly_ordered(const ptx_warp *warp, const uint32_t *known, ptx_stamp earlier,
                                      uint32_t thread, bool is_shared)
{
    if (!is_shared && earlier == 0)
        return true;
    bool is_known = time_in(earlier) < known[warp_in(earlier)] || thread_in(earlier) == thread;
    return is_known && (is_shared || is_own_block(warp, time_in(earlier)));
}

/* These two hold one lane's access against a cell's earlier ones, by all the rules, and record nothing. */
void gh_ptx_check_read(const ptx_check *c, unsigned lane, const ptx_page *page, uint32_t cell,
                       bool is_strong);
/* Returns whether it is one of several unordered writes of the same value. */
bool gh_ptx_check_write(const ptx_check *c, unsigned lane, const ptx_page *page, uint32_t cell,
                        bool changes_nothing);
