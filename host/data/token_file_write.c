#include "base/status.h"
#include "bindings/token_file.h"
#include "data/llmc_header.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NARROW_BLOCK = 4096 };

struct gh_token_writer {
    FILE *stream;  /* NULL once sealed */
    char *partial; /* NULL once published */
    gh_llmc_header header;
    char path[];
};

static gh_status io_failure(const gh_token_writer *writer)
{
    return gh_fail(GH_ERR_IO, "cannot write '%s': %s", writer->path, strerror(errno));
}

static gh_status create_partial(gh_token_writer *writer)
{
    char *partial;
    if (asprintf(&partial, "%s.%d.partial", writer->path, (int)getpid()) < 0)
        return io_failure(writer);
    writer->stream = fopen(partial, "wbxe");
    if (!writer->stream) {
        gh_status status = errno == EEXIST ? gh_fail(GH_ERR_IO, "'%s' is already being written, as '%s'",
                                                     writer->path, partial)
                                           : io_failure(writer);
        free(partial);
        return status;
    }
    writer->partial = partial;
    return fseek(writer->stream, sizeof writer->header, SEEK_SET) == 0 ? GH_OK : io_failure(writer);
}

gh_status gh_token_writer_open(const char *path, int64_t vocab_size, gh_token_writer **out)
{
    *out = NULL;
    gh_token_writer *writer = calloc(1, sizeof *writer + strlen(path) + 1);
    if (!writer)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory to write '%s'", path);
    memcpy(writer->path, path, strlen(path) + 1);
    bool is_wide = vocab_size > UINT16_MAX + 1;
    writer->header.magic = is_wide ? GH_LLMC_TOKENS_32 : GH_LLMC_TOKENS_16;
    writer->header.version = is_wide ? GH_LLMC_TOKENS_32_VERSION : GH_LLMC_TOKENS_16_VERSION;
    gh_status status = create_partial(writer);
    if (status != GH_OK) {
        gh_token_writer_close(writer);
        return status;
    }
    *out = writer;
    return GH_OK;
}

static bool put_narrow(FILE *stream, const int32_t *ids, size_t count)
{
    uint16_t block[NARROW_BLOCK];
    for (size_t done = 0; done < count; done += NARROW_BLOCK) {
        size_t part = count - done < NARROW_BLOCK ? count - done : NARROW_BLOCK;
        for (size_t i = 0; i < part; i++)
            block[i] = (uint16_t)ids[done + i];
        if (fwrite(block, sizeof *block, part, stream) != part)
            return false;
    }
    return true;
}

gh_status gh_token_writer_append(gh_token_writer *writer, const int32_t *ids, int64_t count)
{
    if (count > INT32_MAX - writer->header.count)
        return gh_fail(GH_ERR_ARGUMENT, "cannot write '%s': a file holds at most %d tokens; use shards",
                       writer->path, INT32_MAX);
    bool is_written = writer->header.magic == GH_LLMC_TOKENS_32
                          ? fwrite(ids, sizeof *ids, (size_t)count, writer->stream) == (size_t)count
                          : put_narrow(writer->stream, ids, (size_t)count);
    writer->header.count += (int32_t)count;
    return is_written ? GH_OK : io_failure(writer);
}

gh_status gh_token_writer_seal(gh_token_writer *writer)
{
    FILE *stream = writer->stream;
    if (fseek(stream, 0, SEEK_SET) != 0 || fwrite(&writer->header, sizeof writer->header, 1, stream) != 1 ||
        fflush(stream) != 0 || fsync(fileno(stream)) != 0)
        return io_failure(writer);
    writer->stream = NULL;
    return fclose(stream) == 0 ? GH_OK : io_failure(writer);
}

gh_status gh_token_writer_publish(gh_token_writer *writer, bool may_replace)
{
    /* Unlike a rename, a link cannot replace a file. Not every file system has links. */
    if (!may_replace && link(writer->partial, writer->path) == 0)
        unlink(writer->partial);
    else if (!may_replace && (errno == EEXIST || access(writer->path, F_OK) == 0))
        return gh_fail(GH_ERR_IO, "cannot write '%s': it exists", writer->path);
    else if (rename(writer->partial, writer->path) != 0)
        return io_failure(writer);
    free(writer->partial);
    writer->partial = NULL;
    return GH_OK;
}

void gh_token_writer_close(gh_token_writer *writer)
{
    if (!writer)
        return;
    if (writer->stream)
        fclose(writer->stream);
    if (writer->partial)
        unlink(writer->partial);
    free(writer->partial);
    free(writer);
}
