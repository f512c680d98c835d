/* How library code fails: a status for the caller and a message for the user. */
#pragma once
#include "bindings/base.h"

enum { GH_MESSAGE_BYTES = 1024 };

/* Sets the calling thread's message. Arguments may include gh_last_error(). */
void gh_set_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Sets the message and yields `status`. A macro, so that static analysis sees the result. */
#define gh_fail(status, ...) (gh_set_error(__VA_ARGS__), (gh_status)(status))

/* Returns from the calling function if `call` fails. Use it only where nothing needs releasing. */
#define GH_TRY(call)                                                                                         \
    do {                                                                                                     \
        gh_status try_status = (call);                                                                       \
        if (try_status != GH_OK)                                                                             \
            return try_status;                                                                               \
    } while (0)

/* Text for use within one expression, as in gh_fail(..., "%s", gh_bytes_text(n).text). */
typedef struct gh_short_text {
    char text[192];
} gh_short_text;

/* Such as "1.50 GiB". */
gh_short_text gh_bytes_text(int64_t size_bytes);
