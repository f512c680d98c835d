#include "data/tokenizer.h"

#include <stdlib.h>
#include <string.h>

gh_status gh_tokenizer_create(int32_t vocab_size, size_t text_bytes, gh_tokenizer **out)
{
    *out = NULL;
    gh_tokenizer *tokenizer = calloc(1, sizeof *tokenizer);
    if (!tokenizer)
        return gh_tokenizer_out_of_memory();
    tokenizer->vocab_size = vocab_size;
    tokenizer->end_of_text = -1;
    memset(tokenizer->byte_ids, -1, sizeof tokenizer->byte_ids);
    tokenizer->tokens = calloc((size_t)vocab_size, sizeof *tokenizer->tokens);
    tokenizer->text = malloc(text_bytes + 1);
    if (!tokenizer->tokens || !tokenizer->text) {
        gh_tokenizer_destroy(tokenizer);
        return gh_tokenizer_out_of_memory();
    }
    *out = tokenizer;
    return GH_OK;
}

gh_status gh_tokenizer_of_bytes(gh_tokenizer **out)
{
    GH_TRY(gh_tokenizer_create(256, 256, out));
    gh_tokenizer *tokenizer = *out;
    for (int32_t byte = 0; byte < 256; byte++) {
        tokenizer->text[byte] = (char)byte;
        tokenizer->tokens[byte] = (gh_token_text){&tokenizer->text[byte], 1};
        tokenizer->byte_ids[byte] = byte;
    }
    tokenizer->can_encode = true;
    return GH_OK;
}

void gh_tokenizer_destroy(gh_tokenizer *tokenizer)
{
    if (!tokenizer)
        return;
    gh_splitter_destroy(tokenizer->splitter);
    free(tokenizer->merges);
    free(tokenizer->text);
    free(tokenizer->tokens);
    free(tokenizer);
}

int32_t gh_tokenizer_vocab_size(const gh_tokenizer *tokenizer)
{
    return tokenizer->vocab_size;
}

int32_t gh_tokenizer_end_of_text(const gh_tokenizer *tokenizer)
{
    return tokenizer->end_of_text;
}

bool gh_tokenizer_can_encode(const gh_tokenizer *tokenizer)
{
    return tokenizer->can_encode;
}

const char *gh_tokenizer_token(const gh_tokenizer *tokenizer, int64_t id, int32_t *size_bytes)
{
    if (id < 0 || id >= tokenizer->vocab_size)
        return NULL;
    *size_bytes = tokenizer->tokens[id].size_bytes;
    return tokenizer->tokens[id].bytes;
}
