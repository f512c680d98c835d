/* Which accesses happen before which.
 *
 * An access is stamped with its block's time, which moves on at each synchronisation. Blocks draw their times
 * from one supply, a span at a time, so a time also tells the block. Barriers pass on what their warps know.
 * Fences are numbered, and a volatile or atomic read learns of all that came before it, whatever it reads.
 * That never calls a correct program wrong, but misses a race where a thread has waited for the wrong flag.
 */
#pragma once
#include "device/ptx/machine.h"

enum { SPAN_BITS = 6 };

/* The block's time, at which no access has happened yet. */
uint32_t gh_ptx_tick(ptx_block *block);
/* Gives a block that starts a time after that of all that ran before. */
void gh_ptx_start_time(ptx_block *block);
uint64_t gh_ptx_block_at(const ptx_grid *grid, uint32_t time);

void gh_ptx_sync_lanes(ptx_warp *warp, uint32_t lanes);
/* Adds what the warp has done and what it knows. */
void gh_ptx_tell(ptx_warp *warp, ptx_knowledge *knowledge);
void gh_ptx_learn(ptx_knowledge *learner, const ptx_knowledge *knowledge);

void gh_ptx_fence(ptx_warp *warp, bool is_for_block);
void gh_ptx_acquire(ptx_warp *warp);
/* Whether a fence that the warp knows of came after a thread's access. */
bool gh_ptx_is_fenced(const ptx_warp *warp, uint32_t time, uint32_t thread);
