/* Waiting for a word to change. It may lie in a file that several processes map. */
#pragma once
#include <limits.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Sleeps while the word is `seen`, but may return early. A negative patience has no end. */
static inline void gh_futex_wait(const atomic_uint *word, unsigned seen, int64_t patience_ns)
{
    struct timespec patience = {patience_ns / 1000000000, patience_ns % 1000000000};
    syscall(SYS_futex, word, FUTEX_WAIT, seen, patience_ns < 0 ? NULL : &patience, NULL, 0);
}

/* Safe in a signal handler. */
static inline void gh_futex_wake(atomic_uint *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}
