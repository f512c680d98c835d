/* GPT-2's byte-level byte-pair encoding. A tokenizer serves one thread at a time. */
#pragma once
#include "bindings/base.h"

typedef struct gh_tokenizer gh_tokenizer;

/* `byte_ids` has the ids of all 256 bytes, with -1 for a byte that the vocabulary lacks. With room for no
 * merge, text is not split either. The caller destroys *out whatever the result. */
gh_status gh_tokenizer_create(const int32_t *byte_ids, int32_t most_merges, gh_tokenizer **out);
/* Accepts NULL. */
void gh_tokenizer_destroy(gh_tokenizer *tokenizer);

/* Ids are below 2^24. Ranks count from 1, and the lowest applies first. This replaces a merge of the same
 * pair. */
void gh_tokenizer_add_merge(gh_tokenizer *tokenizer, int32_t left, int32_t right, int32_t result,
                            int32_t rank);
/* Whether GPT-2 would cut this text, which is not empty, before it joins any bytes. Needs room for merges. */
bool gh_tokenizer_splits(gh_tokenizer *tokenizer, const char *text, int64_t size_bytes);

/* Takes any bytes. On success the caller releases *ids, which is NULL for no text, with gh_token_ids_free. */
gh_status gh_tokenizer_encode(gh_tokenizer *tokenizer, const char *text, int64_t size_bytes, int32_t **ids,
                              int64_t *count);
void gh_token_ids_free(int32_t *ids);
