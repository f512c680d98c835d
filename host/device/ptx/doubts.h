/* Follows undefined values: those read from shared memory that was never written, or shuffled from a lane
 * that takes no part. Tuned kernels load such values on purpose and drop them, so one is a bug only once it
 * is used: once it reaches global memory, an address, or anything that is not followed here.
 *
 * A block pays for this only from its first such value on. */
#pragma once
#include "device/ptx/memory.h"

/* The number of the message that says why an instruction gives undefined values, or 0 if it has none yet. */
uint32_t gh_ptx_known_cause(const ptx_block *block, const ptx_instruction *i);
/* Gives it one. */
uint32_t gh_ptx_cause(ptx_warp *warp, const ptx_instruction *i, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Adds lanes to those in which a register is undefined. */
void gh_ptx_doubt(ptx_warp *warp, const ptx_operand *result, ptx_doubt doubt);

/* Before each instruction, whose lanes are `mask`: passes doubts on from its sources to its results. */
void gh_ptx_follow_doubts(ptx_warp *warp, const ptx_instruction *i, uint32_t mask);
/* After each access to shared memory: passes them between that and the registers. */
void gh_ptx_follow_shared_doubts(ptx_warp *warp, const ptx_access *access, uint32_t mask);
void gh_ptx_forget_doubts(ptx_block *block);
