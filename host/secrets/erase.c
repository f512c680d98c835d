/* nsys copies into its report the environment and command line of every process that it may read, the user's
 * shell included, and has no option against that. So the report has its secrets overwritten afterwards.
 *
 * The format is not published, and no byte may move. Most of the file is LZ4 blocks, each after its size and
 * its decoded size. A block decodes to protobuf messages, each after its size. */
#include "base/intern.h"
#include "secrets/lz4_block.h"
#include "secrets/withhold.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LEAST_BLOCK_BYTES = 16, MOST_DECODED_BYTES = 1 << 28, MOST_DEPTH = 32, FILLING = 'x' };
enum { WIRE_VARINT = 0, WIRE_64_BITS = 1, WIRE_SIZED = 2, WIRE_32_BITS = 5 };
enum { COMMAND_WORD_TAG = 9 << 3 | WIRE_SIZED };

typedef struct block {
    gh_region stored;
    size_t decoded_bytes;
} block;

/* What only other processes held is sought in environments and command lines alone. It must not change the
 * names in this run's trace, so it is not among the secrets that this process knows. */
typedef struct erasure {
    gh_intern_table values;
    bool has_words, has_changed; /* the current block */
} erasure;

/* UINT64_MAX if there is none. */
static uint64_t take_varint(gh_region *rest)
{
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && rest->at < rest->end; shift += 7) {
        value |= (uint64_t)(*rest->at & 0x7f) << shift;
        if (*rest->at++ < 0x80)
            return value;
    }
    return UINT64_MAX;
}

static bool take_bytes(gh_region *rest, uint64_t size_bytes, gh_region *taken)
{
    if (size_bytes > gh_region_bytes(*rest))
        return false;
    *taken = (gh_region){rest->at, rest->at + size_bytes};
    rest->at = taken->end;
    return true;
}

/* A protobuf field's tag, or 0 if there is none. */
static uint64_t take_field(gh_region *rest, gh_region *contents)
{
    uint64_t tag = take_varint(rest), wire = tag % 8;
    uint64_t varint = wire == WIRE_VARINT || wire == WIRE_SIZED ? take_varint(rest) : 0;
    uint64_t size_bytes = wire == WIRE_VARINT    ? 0
                          : wire == WIRE_SIZED   ? varint
                          : wire == WIRE_64_BITS ? 8
                          : wire == WIRE_32_BITS ? 4
                                                 : UINT64_MAX;
    return tag >= 8 && take_bytes(rest, size_bytes, contents) ? tag : 0;
}

/* Protobuf does not tell a message from a string. Text may parse by chance, but has no control characters. */
static bool is_message(gh_region bytes)
{
    bool is_binary = false;
    for (const uint8_t *at = bytes.at; at < bytes.end && !is_binary; at++)
        is_binary = *at < ' ' && (at == bytes.at || !strchr("\t\n", *at));
    gh_region contents;
    while (is_binary && bytes.at < bytes.end)
        if (!take_field(&bytes, &contents))
            return false;
    return is_binary;
}

static gh_slice slice_of(gh_region bytes)
{
    return (gh_slice){(const char *)bytes.at, gh_region_bytes(bytes)};
}

static void overwrite(erasure *all, uint8_t *at, size_t size_bytes)
{
    for (size_t i = 0; i < size_bytes; i++) {
        all->has_changed |= at[i] != FILLING;
        at[i] = FILLING;
    }
}

static gh_status erase_in_text(erasure *all, gh_region text, gh_text_kind kind, gh_slice previous)
{
    if (text.at == text.end)
        return GH_OK;
    gh_finding *found;
    size_t count;
    GH_TRY(gh_secrets_find(slice_of(text), kind, previous, &found, &count));
    bool has_memory = true;
    for (size_t i = 0; i < count && has_memory; i++)
        if (found[i].is_distinctive && text.at[found[i].start] != '/')
            has_memory = gh_intern(&all->values, text.at + found[i].start, found[i].end - found[i].start);
    for (size_t i = 0; i < count; i++)
        overwrite(all, text.at + found[i].start, found[i].end - found[i].start);
    free(found);

    all->has_words |= kind == GH_TEXT_WORD;
    for (size_t i = 0; kind == GH_TEXT_WORD && i < all->values.entries.count; i++) {
        gh_intern_entry value = all->values.entries.items[i];
        for (uint8_t *at = text.at; (at = memmem(at, (size_t)(text.end - at), value.key, value.size_bytes));
             at += value.size_bytes)
            overwrite(all, at, value.size_bytes);
    }
    return has_memory ? GH_OK : gh_fail(GH_ERR_HOST_MEMORY, "no host memory to note a secret");
}

/* An environment is one string, with NULs between its variables. */
static gh_status erase_in_string(erasure *all, gh_region rest, bool is_word, gh_slice previous)
{
    uint8_t *end = memchr(rest.at, '\0', gh_region_bytes(rest));
    gh_text_kind kind = is_word || end ? GH_TEXT_WORD : GH_TEXT_PLAIN;
    for (; end; end = memchr(rest.at, '\0', gh_region_bytes(rest))) {
        GH_TRY(erase_in_text(all, (gh_region){rest.at, end}, kind, previous));
        rest.at = end + 1;
    }
    return erase_in_text(all, rest, kind, previous);
}

static gh_status erase_in_message(erasure *all, gh_region rest, int depth)
{
    const gh_slice none = {"", 0};
    gh_slice previous = none;
    gh_region contents;
    for (uint64_t tag; (tag = take_field(&rest, &contents));) {
        bool is_word = tag == COMMAND_WORD_TAG;
        if (tag % 8 == WIRE_SIZED && depth < MOST_DEPTH && is_message(contents))
            GH_TRY(erase_in_message(all, contents, depth + 1));
        else if (tag % 8 == WIRE_SIZED)
            GH_TRY(erase_in_string(all, contents, is_word, is_word ? previous : none));
        previous = is_word && contents.at < contents.end ? slice_of(contents) : none;
    }
    return GH_OK;
}

static gh_status erase_in_block(erasure *all, block in)
{
    uint8_t *text = malloc(in.decoded_bytes);
    if (!text)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory to decode a block");
    gh_lz4_decode(in.stored, text, in.decoded_bytes);
    all->has_words = false;
    all->has_changed = gh_secrets_overwrite((char *)text, in.decoded_bytes, FILLING);
    gh_status status = GH_OK;
    gh_region rest = {text, text + in.decoded_bytes}, message;
    while (status == GH_OK && take_bytes(&rest, take_varint(&rest), &message))
        status = erase_in_message(all, message, 0);
    if (status == GH_OK && all->has_changed)
        status = gh_lz4_refill(in.stored, text, in.decoded_bytes);
    free(text);
    return status;
}

static bool starts_with_block(gh_region rest, block *out)
{
    uint64_t stored_bytes = take_varint(&rest);
    out->decoded_bytes = take_varint(&rest);
    return stored_bytes >= LEAST_BLOCK_BYTES && out->decoded_bytes > 0 &&
           out->decoded_bytes <= MOST_DECODED_BYTES && take_bytes(&rest, stored_bytes, &out->stored) &&
           gh_lz4_decode(out->stored, NULL, out->decoded_bytes);
}

static gh_status erase_in_file(gh_region file)
{
    erasure all = {0};
    GH_LIST(block) with_words = {0};
    gh_status status = GH_OK;
    uint8_t *plain = file.at; /* where the bytes since the last block start */
    for (uint8_t *at = file.at; at < file.end && status == GH_OK; at++) {
        block found;
        if (!starts_with_block((gh_region){at, file.end}, &found))
            continue;
        gh_secrets_overwrite((char *)plain, (size_t)(at - plain), FILLING);
        status = erase_in_block(&all, found);
        if (status == GH_OK && all.has_words && !GH_LIST_APPEND(with_words, found))
            status = gh_fail(GH_ERR_HOST_MEMORY, "no host memory to note a block");
        plain = found.stored.end;
        at = plain - 1;
    }
    if (status == GH_OK)
        gh_secrets_overwrite((char *)plain, (size_t)(file.end - plain), FILLING);
    /* A value may have stood on a command line before a variable gave it away. */
    for (size_t i = 0; status == GH_OK && all.values.entries.count > 0 && i < with_words.count; i++)
        status = erase_in_block(&all, with_words.items[i]);
    free(with_words.items);
    gh_intern_clear(&all.values);
    return status;
}

static gh_status erase_in_open_file(int descriptor)
{
    struct stat about;
    if (descriptor < 0 || fstat(descriptor, &about) != 0)
        return gh_fail(GH_ERR_IO, "%s", strerror(errno));
    size_t size_bytes = (size_t)about.st_size;
    if (size_bytes == 0)
        return GH_OK;
    uint8_t *mapped = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (mapped == MAP_FAILED)
        return gh_fail(GH_ERR_IO, "%s", strerror(errno));
    gh_status status = erase_in_file((gh_region){mapped, mapped + size_bytes});
    munmap(mapped, size_bytes);
    return status;
}

gh_status gh_erase_from_report(const char *path)
{
    int descriptor = open(path, O_RDWR | O_CLOEXEC);
    gh_status status = erase_in_open_file(descriptor);
    if (descriptor >= 0)
        close(descriptor);
    if (status == GH_OK)
        return GH_OK;
    return gh_fail(status, "cannot take the secrets out of '%s', so do not share it: %s", path,
                   gh_last_error());
}
