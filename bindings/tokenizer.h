/* GPT-2's byte-level byte-pair encoding. A tokenizer serves one thread at a time. */
#pragma once
#include "bindings/base.h"

typedef struct gh_tokenizer gh_tokenizer;

/* The first word of llm.c's tokenizer file. */
enum { GH_TOKENIZER_MAGIC = 20240328 };

/* A file's contents, and its path for messages. */
typedef struct gh_file_contents {
    const char *path;
    const char *bytes;
    int64_t size_bytes;
} gh_file_contents;

/* On success the caller owns *out, which keeps nothing of the arguments. */
gh_status gh_tokenizer_from_merges(const gh_file_contents *vocab, const gh_file_contents *merges,
                                   gh_tokenizer **out);
/* llm.c's file has no merges, so this one only decodes. */
gh_status gh_tokenizer_from_llmc(const gh_file_contents *file, gh_tokenizer **out);
/* Each byte is its own id. */
gh_status gh_tokenizer_of_bytes(gh_tokenizer **out);
/* Accepts NULL. */
void gh_tokenizer_destroy(gh_tokenizer *tokenizer);

/* One more than the largest id. */
int32_t gh_tokenizer_vocab_size(const gh_tokenizer *tokenizer);
/* -1 if there is none. */
int32_t gh_tokenizer_end_of_text(const gh_tokenizer *tokenizer);
bool gh_tokenizer_can_encode(const gh_tokenizer *tokenizer);
/* How many merges join ASCII text that GPT-2 would have split, and so can never apply. */
int32_t gh_tokenizer_idle_merges(const gh_tokenizer *tokenizer);

/* A token's bytes; NULL if no token has that id. */
const char *gh_tokenizer_token(const gh_tokenizer *tokenizer, int64_t id, int32_t *size_bytes);

/* Takes any bytes. On success the caller releases *ids, which is NULL for no text, with gh_token_ids_free. */
gh_status gh_tokenizer_encode(gh_tokenizer *tokenizer, const char *text, int64_t size_bytes, int32_t **ids,
                              int64_t *count);
void gh_token_ids_free(int32_t *ids);
