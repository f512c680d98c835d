/* A JSON file, plain or gzipped, seen through a window that moves along it. */
#pragma once
#include "bindings/base.h"

#include <stddef.h>

/* No value that has to be seen whole, such as an event, may be longer than this. */
enum { GH_JSON_MAX_VALUE_BYTES = 64 << 20 };

/* The window is from `at`, which the reader advances, to `end`, where there is a NUL. */
typedef struct gh_json_stream {
    const char *at, *end;
    bool is_at_end;  /* the window reaches the end of what can be read */
    bool is_cut;     /* the gzip stream ends early */
    bool is_corrupt; /* or fails its checks */
    bool is_compressed;
    struct gzFile_s *file;
    char *buffer;
    size_t capacity;
    int64_t read_bytes;
} gh_json_stream;

/* It must be closed whatever the result. */
gh_status gh_json_stream_open(gh_json_stream *stream, const char *path);
void gh_json_stream_close(gh_json_stream *stream);

/* Makes the window reach further, or sets is_at_end. Pointers into the old window are void. */
gh_status gh_json_stream_extend(gh_json_stream *stream);

/* Advances past white space, and gives the byte after it, or -1 at the end. */
gh_status gh_json_stream_peek(gh_json_stream *stream, int *byte);
