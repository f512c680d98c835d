/* One child process that stands in for this one: it gets the streams, the signal mask and the ignored signals
 * that this process was started with, and once each the signals that are sent to this process or to its
 * group. It dies if this process is killed. */
#pragma once
#include "bindings/base.h"

/* The words end with NULL. With `pipes_output`, its standard output and error go to gh_child_read. On
 * failure, *exit_code is a shell's. */
gh_status gh_child_start(const char *const *words, bool pipes_output, int32_t *exit_code);

/* Takes what it has printed, without waiting; returns the number of bytes. */
int32_t gh_child_read(char *buffer, int32_t capacity);

typedef struct gh_child_end {
    int32_t exit_code, signal; /* 128 + N, and N, after signal N */
    int32_t stop_signal;       /* the first SIGINT, SIGTERM or SIGHUP that this process got meanwhile, or 0 */
    int64_t time_ns;
} gh_child_end;

/* Whether the child has ended, now or within the time. Signals are then this process's own again. */
bool gh_child_wait(int64_t patience_ns, gh_child_end *out);
