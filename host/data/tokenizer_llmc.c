/* Reads llm.c's gpt2_tokenizer.bin: a header, then for each id a length byte and that many bytes. */
#include "data/llmc_header.h"
#include "data/tokenizer.h"

#include <string.h>

enum { VERSION_1_END_OF_TEXT = 50256 };

static gh_status read_header(const gh_file_contents *file, gh_llmc_header *header)
{
    size_t size_bytes = (size_t)file->size_bytes;
    memcpy(header, file->bytes, size_bytes < sizeof *header ? size_bytes : sizeof *header);
    if (header->magic != GH_TOKENIZER_MAGIC)
        return gh_fail(GH_ERR_FORMAT,
                       "its magic number is %d, where llm.c's tokenizer has %d; to use vocab.json and "
                       "merges.txt, name their folder",
                       header->magic, GH_TOKENIZER_MAGIC);
    if (size_bytes < sizeof *header)
        return gh_fail(GH_ERR_FORMAT, "it is cut off in its header");
    if (header->version != 1 && header->version != 2)
        return gh_fail(GH_ERR_FORMAT, "its version is %d, not 1 or 2", header->version);
    if (header->count < 1 || header->count > GH_MAX_VOCAB_SIZE)
        return gh_fail(GH_ERR_FORMAT, "its header counts %d tokens", header->count);
    if (header->version == 1)
        header->end_of_text = VERSION_1_END_OF_TEXT;
    if (header->end_of_text < 0 || header->end_of_text >= header->count)
        return gh_fail(GH_ERR_FORMAT, "its end-of-text id, %d, is not among its %d tokens",
                       header->end_of_text, header->count);
    return GH_OK;
}

static gh_status read_tokens(const gh_file_contents *file, gh_tokenizer **out)
{
    gh_llmc_header header = {0};
    GH_TRY(read_header(file, &header));
    size_t body_bytes = (size_t)file->size_bytes - sizeof header, at = 0;
    GH_TRY(gh_tokenizer_create(header.count, body_bytes, out));
    gh_tokenizer *tokenizer = *out;
    tokenizer->end_of_text = header.end_of_text;
    memcpy(tokenizer->text, file->bytes + sizeof header, body_bytes);
    for (int32_t id = 0; id < header.count; id++) {
        uint8_t length = at < body_bytes ? (uint8_t)tokenizer->text[at] : 0;
        if (at + length >= body_bytes)
            return gh_fail(GH_ERR_FORMAT, "it is cut off in token %d of %d", id, header.count);
        if (length == 0)
            return gh_fail(GH_ERR_FORMAT, "token %d is empty", id);
        tokenizer->tokens[id] = (gh_token_text){tokenizer->text + at + 1, length};
        at += 1 + (size_t)length;
    }
    if (at < body_bytes)
        return gh_fail(GH_ERR_FORMAT, "it has %zu bytes after its last token", body_bytes - at);
    return GH_OK;
}

gh_status gh_tokenizer_from_llmc(const gh_file_contents *file, gh_tokenizer **out)
{
    *out = NULL;
    gh_status status = read_tokens(file, out);
    if (status == GH_OK)
        return GH_OK;
    gh_tokenizer_destroy(*out);
    *out = NULL;
    return gh_fail(status, "cannot read a tokenizer from '%s': %s", file->path, gh_last_error());
}
