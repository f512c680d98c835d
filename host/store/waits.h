/* Which range waits for a thread's work. A helper is a thread with no range of its own, or one that runs
 * PyTorch's backward pass. Its outermost spans and calls go below a GH_SITE_WAIT, under the innermost range
 * of the thread of its process that has the best claim. */
#pragma once
#include "bindings/base.h"

#include <string.h>

/* What a thread has done so far. The ticks count events, from 1. */
typedef struct gh_thread_doings {
    int64_t forward_tick; /* its last operator that a backward pass may follow */
    int64_t work_tick;    /* its last operator or API call */
    bool has_own_range;
} gh_thread_doings;

/* A library pushes its ranges on whichever thread calls it, so they make no thread its own. */
static inline bool gh_wait_is_library_range(gh_name name)
{
    static const char *const prefixes[] = {"NCCL:", "nccl:", "gloo:", "cuBLAS", "cuDNN", "CCCL:", "NVSHMEM:"};
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
        if (strncmp(gh_name_text(name), prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

/* For a thread that is not in the backward pass. A process's first thread works for no other, and nor does
 * one that runs a forward pass. */
static inline bool gh_wait_is_helper(const gh_thread_doings *doings, int64_t process, int64_t thread)
{
    return !doings->has_own_range && !doings->forward_tick && thread != process;
}

/* Higher is better: the thread that ran the forward pass, or else the one that worked last. */
static inline int64_t gh_wait_claim(const gh_thread_doings *doings, bool is_for_backward)
{
    return is_for_backward && doings->forward_tick ? (INT64_C(1) << 62) + doings->forward_tick
                                                   : doings->work_tick;
}
