/* Turns the bytes of a piece into tokens. */
#pragma once
#include "base/intern.h"
#include "bindings/tokenizer.h"
#include "data/encoding.h"

typedef struct gh_merges {
    gh_tokenizer_options options;
    int32_t byte_ids[256];       /* -1 for a byte that has no token */
    struct gh_pair_merge *slots; /* a hash table, at most half full */
    size_t slot_count;           /* a power of two */
    gh_intern_table pieces;      /* every token's bytes, if whole pieces are preferred */
    GH_LIST(int32_t) piece_ids;  /* by the number in `pieces` less 1 */
} gh_merges;

/* The caller clears it whatever the result. */
gh_status gh_merges_init(gh_merges *merges, const gh_tokenizer_options *options);
void gh_merges_clear(gh_merges *merges);
gh_status gh_merges_add_token(gh_merges *merges, gh_slice bytes, int32_t id);
void gh_merges_add(gh_merges *merges, int32_t left, int32_t right, int32_t result, int32_t rank);

/* The ids of a text so far, and room to work. Set `merges` and `dropped_byte`, and leave the rest zero. */
typedef struct gh_merging {
    const gh_merges *merges;
    int32_t dropped_byte; /* if it is -1, gets a byte that is left out */
    GH_LIST(int32_t) ids;
    GH_LIST(struct gh_symbol) symbols;
    /* A min-heap of rank << 32 | position. Some pairs may have been undone by other joins. */
    GH_LIST(uint64_t) pairs;
    GH_LIST(int32_t) changed; /* the positions whose pairs have yet to enter the heap */
    uint64_t work;
} gh_merging;

/* Appends the piece's ids. A gh_slice_sink, whose context is a gh_merging. */
gh_status gh_merge_piece(void *merging, gh_slice piece);
/* Releases all but the ids. */
void gh_merging_end(gh_merging *merging);
