/* One child process that stands in for this one: it gets the streams, the signal mask and the ignored signals
 * that this process was started with, and the signals that are sent to it. It dies if this process is killed.
 */
#pragma once
#include "bindings/base.h"

/* On failure, *exit_code is a shell's. */
gh_status gh_child_start(const char *const *words, int32_t *exit_code);

typedef struct gh_child_end {
    int32_t exit_code, signal; /* 128 + N, and N, after signal N */
    int64_t time_ns;
} gh_child_end;

/* Whether the child has ended, now or within the time. Signals are then this process's own again. */
bool gh_child_wait(int64_t patience_ns, gh_child_end *out);
