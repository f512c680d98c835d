/* A buffered file, plain or gzip. A failure sticks, so that writers need to check only now and then. */
#pragma once
#include "bindings/export.h"

#include <string.h>
#include <zlib.h>

enum { GH_OUTPUT_BUFFER_BYTES = 1 << 18 };

struct gh_output {
    int descriptor;
    gzFile stream;
    int error; /* an errno */
    bool has_objects;
    size_t used_bytes;
    char buffer[GH_OUTPUT_BUFFER_BYTES];
};

void gh_output_spill(gh_output *output, const char *bytes, size_t size_bytes);
gh_status gh_output_status(const gh_output *output);

static inline void gh_output_put(gh_output *output, const char *bytes, size_t size_bytes)
{
    if (size_bytes > sizeof output->buffer - output->used_bytes) {
        gh_output_spill(output, bytes, size_bytes);
        return;
    }
    memcpy(output->buffer + output->used_bytes, bytes, size_bytes);
    output->used_bytes += size_bytes;
}
