#include "base/status.h"
#include "bindings/token_file.h"
#include "data/llmc_header.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct gh_token_file {
    int descriptor;
    void *map;
    int64_t size_bytes, count;
    bool is_wide;
    char path[];
};

bool gh_token_file_has_magic(const char *start, int64_t size_bytes)
{
    int32_t magic = 0;
    if (size_bytes >= (int64_t)sizeof magic)
        memcpy(&magic, start, sizeof magic);
    return magic == GH_LLMC_TOKENS_16 || magic == GH_LLMC_TOKENS_32;
}

static gh_status wrong_magic(const gh_llmc_header *header)
{
    const char *hint = header->magic == GH_TOKENIZER_MAGIC   ? "; it is a tokenizer's file"
                       : header->magic == GH_LLMC_CHECKPOINT ? "; it is a checkpoint"
                       : memcmp(header, "version ", 8) == 0  ? "; it looks like a Git LFS pointer"
                                                             : "";
    return gh_fail(GH_ERR_FORMAT, "its magic number is %d, where a token file has %d or %d%s", header->magic,
                   GH_LLMC_TOKENS_16, GH_LLMC_TOKENS_32, hint);
}

static gh_status read_header(gh_token_file *file)
{
    gh_llmc_header header = {0};
    ssize_t got = pread(file->descriptor, &header, sizeof header, 0);
    if (got < 0)
        return gh_fail(GH_ERR_IO, "%s", strerror(errno));
    if (got >= (ssize_t)sizeof header.magic && !gh_token_file_has_magic((const char *)&header, got))
        return wrong_magic(&header);
    if (got < (ssize_t)sizeof header)
        return gh_fail(GH_ERR_FORMAT, "its length is %zd bytes, less than the header's %zu", got,
                       sizeof header);
    file->is_wide = header.magic == GH_LLMC_TOKENS_32;
    int32_t version = file->is_wide ? GH_LLMC_TOKENS_32_VERSION : GH_LLMC_TOKENS_16_VERSION;
    if (header.version != version)
        return gh_fail(GH_ERR_FORMAT, "its version is %d, where the magic number %d goes with %d",
                       header.version, header.magic, version);
    if (header.count < 0)
        return gh_fail(GH_ERR_FORMAT, "its header counts %d tokens", header.count);
    file->count = header.count;
    int64_t expected_bytes = (int64_t)sizeof header + file->count * (file->is_wide ? 4 : 2);
    if (file->size_bytes != expected_bytes)
        return gh_fail(GH_ERR_FORMAT,
                       "its length is %" PRId64
                       " bytes, but a header and the %d tokens that it counts take %" PRId64 "%s",
                       file->size_bytes, header.count, expected_bytes,
                       file->size_bytes < expected_bytes ? "; it is cut off" : "");
    return GH_OK;
}

static gh_status map_file(gh_token_file *file)
{
    struct stat about;
    file->descriptor = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* A FIFO must not block. */
    if (file->descriptor < 0 || fstat(file->descriptor, &about) != 0)
        return gh_fail(GH_ERR_IO, "%s", strerror(errno));
    if (!S_ISREG(about.st_mode))
        return gh_fail(GH_ERR_IO, "it is not a file");
    file->size_bytes = about.st_size;
    GH_TRY(read_header(file));
    void *map = mmap(NULL, (size_t)file->size_bytes, PROT_READ, MAP_SHARED, file->descriptor, 0);
    if (map == MAP_FAILED)
        return gh_fail(GH_ERR_IO, "it cannot be mapped: %s", strerror(errno));
    file->map = map;
    return GH_OK;
}

gh_status gh_token_file_open(const char *path, gh_token_file **out)
{
    *out = NULL;
    gh_token_file *file = calloc(1, sizeof *file + strlen(path) + 1);
    if (!file)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory to open '%s'", path);
    memcpy(file->path, path, strlen(path) + 1);
    gh_status status = map_file(file);
    if (status != GH_OK) {
        gh_token_file_close(file);
        return gh_fail(status, "cannot read tokens from '%s': %s", path, gh_last_error());
    }
    *out = file;
    return GH_OK;
}

void gh_token_file_close(gh_token_file *file)
{
    if (!file)
        return;
    if (file->map)
        munmap(file->map, (size_t)file->size_bytes);
    if (file->descriptor >= 0)
        close(file->descriptor);
    free(file);
}

int64_t gh_token_file_count(const gh_token_file *file)
{
    return file->count;
}

static uint32_t token_at(const gh_token_file *file, int64_t position)
{
    const void *body = (const gh_llmc_header *)file->map + 1;
    return file->is_wide ? ((const uint32_t *)body)[position] : ((const uint16_t *)body)[position];
}

/* Without an early exit, so that it is vectorised. */
static uint32_t largest_token(const gh_token_file *file, int64_t first, int64_t count)
{
    uint32_t largest = 0;
    for (int64_t i = first; i < first + count; i++)
        largest = token_at(file, i) > largest ? token_at(file, i) : largest;
    return largest;
}

gh_status gh_token_file_read(const gh_token_file *file, int64_t first, int64_t count, int64_t vocab_size,
                             int32_t *ids)
{
    if (first < 0 || count < 0 || count > file->count - first)
        return gh_fail(GH_ERR_ARGUMENT, "'%s' has no %" PRId64 " tokens at position %" PRId64, file->path,
                       count, first);
    /* Touching a page past a truncated file's end would be SIGBUS. */
    struct stat about;
    if (fstat(file->descriptor, &about) != 0)
        return gh_fail(GH_ERR_IO, "cannot read tokens from '%s': %s", file->path, strerror(errno));
    if (about.st_size != file->size_bytes)
        return gh_fail(GH_ERR_IO, "'%s' has changed its length since it was opened", file->path);

    if (count > 0 && largest_token(file, first, count) >= vocab_size) {
        int64_t position = first;
        while (position < first + count - 1 && token_at(file, position) < vocab_size)
            position++;
        return gh_fail(GH_ERR_FORMAT,
                       "'%s': token %" PRIu32 " at position %" PRId64 " is beyond the vocabulary of %" PRId64,
                       file->path, token_at(file, position), position, vocab_size);
    }
    for (int64_t i = 0; ids && i < count; i++)
        ids[i] = (int32_t)token_at(file, first + i);
    return GH_OK;
}
