/* A tokenizer's tables, for the readers that fill them and the encoder that uses them. */
#pragma once
#include "base/status.h"
#include "bindings/tokenizer.h"
#include "data/text_pieces.h"

enum { GH_MAX_VOCAB_SIZE = 1 << 24 };

typedef struct gh_token_text {
    const char *bytes; /* NULL: no token has this id */
    int32_t size_bytes;
} gh_token_text;

typedef struct gh_merge {
    int32_t left, right, result;
    int32_t rank; /* from 1; 0 marks a free slot */
} gh_merge;

struct gh_tokenizer {
    int32_t vocab_size, end_of_text;
    gh_token_text *tokens; /* by id */
    char *text;            /* what they point into */

    bool can_encode;
    int32_t byte_ids[256]; /* -1: the vocabulary lacks that byte */
    gh_merge *merges;      /* a hash table, at most half full; NULL if bytes are never joined */
    size_t merge_slots;    /* a power of two */
    gh_splitter *splitter; /* with merges */
};

#define gh_tokenizer_out_of_memory() gh_fail(GH_ERR_HOST_MEMORY, "no host memory for the tokenizer")

/* One with no tokens yet, and room for text_bytes of them. */
gh_status gh_tokenizer_create(int32_t vocab_size, size_t text_bytes, gh_tokenizer **out);

/* The pair's slot, or the free one where it belongs. */
static inline gh_merge *gh_merge_slot(const gh_tokenizer *tokenizer, int32_t left, int32_t right)
{
    uint64_t hash = ((uint64_t)left << 24 | (uint64_t)right) * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    for (;; hash++) {
        gh_merge *slot = &tokenizer->merges[hash & (tokenizer->merge_slots - 1)];
        if (slot->rank == 0 || (slot->left == left && slot->right == right))
            return slot;
    }
}
