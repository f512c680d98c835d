#include "base/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[GH_MESSAGE_BYTES];

const char *gh_last_error(void)
{
    return last_error;
}

void gh_set_error(const char *format, ...)
{
    char message[GH_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    // NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it forgets va_start in a file that is built twice.
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(last_error, message, strlen(message) + 1);
}

gh_short_text gh_bytes_text(int64_t size_bytes)
{
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double size = (double)size_bytes;
    int unit = 0;
    for (; size >= 1024; unit++)
        size /= 1024;
    gh_short_text result;
    snprintf(result.text, sizeof result.text, "%.*f %s", unit ? 2 : 0, size, units[unit]);
    return result;
}
