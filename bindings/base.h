/* Status codes, interned names and the clock.
 *
 * The build feeds every header in this folder to ffi.cdef with its preprocessor lines removed, so they
 * hold plain declarations only. Enumerations travel as int32_t, which LuaJIT does not box. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

typedef int32_t gh_status;
enum {
    GH_OK,
    GH_ERR_ARGUMENT,
    GH_ERR_STATE,
    GH_ERR_HOST_MEMORY,
    GH_ERR_DEVICE_MEMORY,
    GH_ERR_DEVICE,
    GH_ERR_IO,
    GH_ERR_FORMAT,
    GH_ERR_INTERRUPTED
};

/* Explains the calling thread's latest failure, in one line. */
const char *gh_last_error(void);

/* An interned string, valid for the life of the process. 0 means none. */
typedef uint32_t gh_name;

/* Thread-safe. Returns 0 when host memory runs out. */
gh_name gh_name_intern(const char *text);
/* Whether that has ever failed, so that what was recorded may lack a name. */
bool gh_name_was_lost(void);
/* Returns "" for 0 and for unknown names. */
const char *gh_name_text(gh_name name);
/* A name with the text as it was before the filter, for opening a file. It must not be stored. */
gh_name gh_name_unfiltered(gh_name name);

/* Nanoseconds on the monotonic clock that stamps every event. */
int64_t gh_clock_ns(void);

/* The signal that asked the process to stop, or 0. Operators fail once it is set. */
int32_t gh_interrupt_signal(void);
/* While a signal is held, gh_interrupt_signal gives 0, so that work goes on. */
void gh_interrupt_hold(bool holds);

/* A file built into the binary. The text ends with a NUL that size_bytes does not count. */
typedef struct gh_embedded_file {
    const char *path;
    const char *text;
    int32_t size_bytes;
} gh_embedded_file;

/* Both return NULL when there is no such file. */
const gh_embedded_file *gh_embedded_find(const char *path);
const gh_embedded_file *gh_embedded_at(int32_t index);
