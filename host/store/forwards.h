/* Finds the forward operator behind one of PyTorch's backward operators. Both have the autograd node's
 * sequence number. Operators that make no node show the number of the next, so of those that have a number
 * the latest made the node. */
#pragma once
#include "bindings/base.h"

#include <stddef.h>

typedef struct gh_forward {
    int64_t sequence, op_id;
    uint32_t thread; /* not 0, and that of no thread in another process */
    gh_name source;
    bool is_in_backward; /* as when a checkpoint is run again */
    gh_name module;
} gh_forward;

enum { GH_FORWARD_THREADS = 64 };

/* The latest forward operators, by thread and sequence number. All zero is none; free `slots` to clear it. */
typedef struct gh_forwards {
    gh_forward *slots;
    struct gh_forward_thread {
        int64_t process;
        uint32_t thread;
        uint16_t own_number; /* 0 until a backward operator has shown it */
    } threads[GH_FORWARD_THREADS];
    size_t thread_count;
} gh_forwards;

/* False when host memory runs out. */
bool gh_forwards_add(gh_forwards *forwards, int64_t process, gh_forward forward);

/* The forward of a backward operator that gives PyTorch's own number of the forward's thread; or NULL. */
const gh_forward *gh_forwards_find(gh_forwards *forwards, int64_t process, int64_t sequence,
                                   uint16_t forward_thread);

/* emit_nvtx names no such thread, and numbers both kinds of operator alike. This tells a backward one by its
 * name and that of the operator around it, which may be 0. */
bool gh_forwards_is_backward(gh_name name, gh_name outer_name);
/* Its forward, or NULL. `is_nested`: the backward pass was begun by another's node. */
const gh_forward *gh_forwards_guess(const gh_forwards *forwards, int64_t process, int64_t sequence,
                                    uint32_t thread, bool is_nested);
