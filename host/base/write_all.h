#pragma once
#include <stdbool.h>
#include <unistd.h>

/* False, with errno set, unless all the bytes were written at that offset. */
static inline bool gh_write_all(int descriptor, off_t offset, const void *bytes, size_t size_bytes)
{
    ssize_t written = 0;
    for (size_t done = 0; done < size_bytes && written >= 0; done += (size_t)written)
        written = pwrite(descriptor, (const char *)bytes + done, size_bytes - done, offset + (off_t)done);
    return written >= 0;
}
