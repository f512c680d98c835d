/* What a driver that runs kernels on the host offers beyond NVIDIA's interface, so that it can check them as
 * the cpu device does. The fake driver exports one as `fake_checker`; a real driver has none. */
#pragma once
#include "device/ptx/ptx.h"

#include <cuda.h>

typedef struct gh_counted_line {
    gh_ptx_line line;
    gh_ptx_counts counts;
} gh_counted_line;

typedef struct gh_checker {
    /* Gives a cubin the PTX that it was made from, which is copied unless it lasts as long as the process. */
    void (*attach_ptx)(CUmodule module, const char *ptx, const char *path, bool is_lasting);
    /* Says which tensors this thread's launches use, until a call with a count of -1. Without
     * `reaches_further`, they may use nothing else. */
    void (*describe)(const gh_ptx_memory *tensors, int32_t count, bool reaches_further,
                     int32_t (*interrupt_signal)(void));
    /* The first bug found in such a launch since the last call, or NULL. The context lives on. */
    const char *(*take_finding)(void);
    /* Whether it runs only some blocks of each kernel, to count them. Results then mean nothing. */
    bool (*samples_blocks)(void);
    /* While it keeps lines, each kernel's counts wait to be taken, by the ids of its CUPTI record. What is
     * taken lasts until the thread's next call. */
    void (*keep_lines)(bool keeps);
    const gh_counted_line *(*take_lines)(uint32_t correlation, uint64_t graph_node, int32_t *count);
} gh_checker;
