#include "store/import/json_stream.h"

#include "base/interrupt.h"
#include "base/status.h"
#include "bindings/import.h"
#include "store/import/json_scan.h"

#include <errno.h>
#include <stdlib.h>
#include <zlib.h>

/* Traces shrink 10 to 40 times, and deflate can reach 1,032. */
enum { FIRST_CAPACITY = 256 << 10, MAX_RATIO = 250, ANY_RATIO_BYTES = 64 << 20 };

int32_t gh_unpacked_head(const char *path, char *head, int32_t capacity)
{
    gzFile file = gzopen(path, "rbe");
    int32_t count = 0;
    /* Byte by byte, since a read that meets damage gives nothing. */
    for (int byte; file && count < capacity && (byte = gzgetc(file)) >= 0;)
        head[count++] = (char)byte;
    gzclose(file);
    return count;
}

gh_status gh_json_stream_open(gh_json_stream *stream, const char *path)
{
    *stream = (gh_json_stream){.capacity = FIRST_CAPACITY, .buffer = malloc(FIRST_CAPACITY + 1)};
    stream->at = stream->end = stream->buffer;
    stream->file = stream->buffer ? gzopen(path, "rbe") : NULL;
    if (!stream->file)
        return gh_fail(GH_ERR_IO, "%s", strerror(errno));
    gzbuffer(stream->file, 64 << 10);
    GH_TRY(gh_json_stream_extend(stream));
    stream->is_compressed = !gzdirect(stream->file);
    if (!strncmp(stream->at, "\xEF\xBB\xBF", 3))
        stream->at += 3;
    return GH_OK;
}

void gh_json_stream_close(gh_json_stream *stream)
{
    gzclose(stream->file);
    free(stream->buffer);
}

static gh_status make_room(gh_json_stream *stream)
{
    size_t kept = (size_t)(stream->end - stream->at);
    if (kept >= GH_JSON_MAX_VALUE_BYTES)
        return gh_fail(GH_ERR_FORMAT, "it has an event or other value of more than %d MiB",
                       GH_JSON_MAX_VALUE_BYTES >> 20);
    memmove(stream->buffer, stream->at, kept);
    if (kept == stream->capacity) {
        char *grown = realloc(stream->buffer, 2 * stream->capacity + 1);
        if (!grown)
            return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a value of over %zu bytes", kept);
        stream->buffer = grown;
        stream->capacity *= 2;
    }
    stream->at = stream->buffer;
    stream->end = stream->buffer + kept;
    return GH_OK;
}

gh_status gh_json_stream_extend(gh_json_stream *stream)
{
    GH_TRY(gh_interrupt_check());
    GH_TRY(make_room(stream));
    size_t kept = (size_t)(stream->end - stream->at), wanted = stream->capacity - kept;
    int count = gzread(stream->file, stream->buffer + kept, (unsigned)wanted), error;
    gzerror(stream->file, &error);
    if (error == Z_ERRNO || error == Z_MEM_ERROR)
        return gh_fail(GH_ERR_IO, "%s", strerror(error == Z_ERRNO ? errno : ENOMEM));
    count = count < 0 ? 0 : count;
    stream->is_cut = error == Z_BUF_ERROR;
    stream->is_corrupt = error == Z_DATA_ERROR;
    stream->is_at_end = (size_t)count < wanted;
    stream->read_bytes += count;
    stream->end += count;
    stream->buffer[kept + (size_t)count] = '\0';
    if (stream->read_bytes > ANY_RATIO_BYTES && stream->read_bytes / MAX_RATIO > gzoffset(stream->file))
        return gh_fail(
            GH_ERR_FORMAT,
            "it unpacks to more than %d times its size, as a gzip bomb does; if it is a trace, unpack it "
            "with gunzip first",
            MAX_RATIO);
    return GH_OK;
}

gh_status gh_json_stream_peek(gh_json_stream *stream, int *byte)
{
    while ((stream->at = gh_json_skip_space(stream->at)) == stream->end && !stream->is_at_end)
        GH_TRY(gh_json_stream_extend(stream));
    *byte = stream->at == stream->end ? -1 : (unsigned char)*stream->at;
    return GH_OK;
}
