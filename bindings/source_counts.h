/* What a kernel did on each of its source lines. */
#pragma once
#include "bindings/base.h"

/* `file` is the path as the run's sources have it, if they do. File 0 and line 0 stand for code without line
 * information. `instructions` counts warp instructions; sectors are of global memory, and wavefronts of
 * shared memory. */
typedef struct gh_line_counts {
    gh_name file;
    int32_t line;
    int64_t instructions, sectors, ideal_sectors, wavefronts, ideal_wavefronts, divergent_branches;
} gh_line_counts;

/* Gives the counts to the kernel that this thread recorded last. Does nothing outside a capture. */
void gh_record_line_counts(const gh_line_counts *lines, int32_t count);
