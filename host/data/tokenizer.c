/* Joins the bytes of each piece. The pairs wait in a heap, so a piece of n bytes takes O(n log n). */
#include "bindings/tokenizer.h"

#include "base/interrupt.h"
#include "base/list.h"
#include "base/status.h"
#include "data/text_pieces.h"

enum { NONE = -1, STEPS_PER_INTERRUPT_CHECK = 1 << 16 };

#define out_of_memory() gh_fail(GH_ERR_HOST_MEMORY, "no host memory for the tokenizer")

typedef struct pair_merge {
    int32_t left, right, result;
    int32_t rank; /* 0 marks a free slot */
} pair_merge;

struct gh_tokenizer {
    int32_t byte_ids[256];
    pair_merge *merges; /* a hash table, at most half full */
    size_t merge_slots; /* a power of two */
    gh_splitter *splitter;
};

/* The pair's slot, or the free one where it belongs. */
static inline pair_merge *merge_slot(const gh_tokenizer *tokenizer, int32_t left, int32_t right)
{
    uint64_t hash = ((uint64_t)left << 24 | (uint64_t)right) * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    for (;; hash++) {
        pair_merge *slot = &tokenizer->merges[hash & (tokenizer->merge_slots - 1)];
        if (slot->rank == 0 || (slot->left == left && slot->right == right))
            return slot;
    }
}

gh_status gh_tokenizer_create(const int32_t *byte_ids, int32_t most_merges, gh_tokenizer **out)
{
    gh_tokenizer *tokenizer = *out = calloc(1, sizeof *tokenizer);
    if (!tokenizer)
        return out_of_memory();
    memcpy(tokenizer->byte_ids, byte_ids, sizeof tokenizer->byte_ids);
    for (tokenizer->merge_slots = 2; tokenizer->merge_slots < 2 * (size_t)most_merges;)
        tokenizer->merge_slots *= 2;
    if (!(tokenizer->merges = calloc(tokenizer->merge_slots, sizeof(pair_merge))))
        return out_of_memory();
    return most_merges > 0 ? gh_splitter_create(&tokenizer->splitter) : GH_OK;
}

void gh_tokenizer_destroy(gh_tokenizer *tokenizer)
{
    if (!tokenizer)
        return;
    gh_splitter_destroy(tokenizer->splitter);
    free(tokenizer->merges);
    free(tokenizer);
}

void gh_tokenizer_add_merge(gh_tokenizer *tokenizer, int32_t left, int32_t right, int32_t result,
                            int32_t rank)
{
    *merge_slot(tokenizer, left, right) = (pair_merge){left, right, result, rank};
}

bool gh_tokenizer_splits(gh_tokenizer *tokenizer, const char *text, int64_t size_bytes)
{
    return gh_splitter_first(tokenizer->splitter, text, (size_t)size_bytes) < (size_t)size_bytes;
}

/* A token of the piece, at the position of its first byte. */
typedef struct symbol {
    int32_t id; /* NONE once joined to the one before */
    int32_t previous, next;
} symbol;

typedef struct encoder {
    const gh_tokenizer *tokenizer;
    GH_LIST(int32_t) ids;
    GH_LIST(symbol) symbols;
    GH_LIST(uint64_t)
    pairs; /* a min-heap of rank << 32 | position; some may have been undone by other joins */
    GH_LIST(int32_t) changed; /* the positions whose pairs have yet to enter the heap */
    uint64_t steps;
} encoder;

static gh_status count_step(encoder *e)
{
    return e->steps++ % STEPS_PER_INTERRUPT_CHECK == 0 ? gh_interrupt_check() : GH_OK;
}

static bool push_pair(encoder *e, uint64_t pair)
{
    if (!GH_LIST_GROW(e->pairs))
        return false;
    uint64_t *heap = e->pairs.items;
    size_t at = e->pairs.count++;
    for (; at > 0 && heap[(at - 1) / 2] > pair; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = pair;
    return true;
}

static uint64_t pop_pair(encoder *e)
{
    uint64_t *heap = e->pairs.items, least = heap[0], moved = heap[--e->pairs.count];
    size_t at = 0;
    for (size_t child = 1; child < e->pairs.count; at = child, child = 2 * child + 1) {
        child += child + 1 < e->pairs.count && heap[child + 1] < heap[child];
        if (heap[child] >= moved)
            break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
    return least;
}

/* The merge of a symbol with the next, or NULL. */
static const pair_merge *merge_at(const encoder *e, int32_t position)
{
    const symbol *left = &e->symbols.items[position];
    if (left->id == NONE || left->next == NONE)
        return NULL;
    const pair_merge *merge = merge_slot(e->tokenizer, left->id, e->symbols.items[left->next].id);
    return merge->rank ? merge : NULL;
}

static gh_status queue_changed(encoder *e)
{
    for (size_t i = 0; i < e->changed.count; i++) {
        const pair_merge *merge = merge_at(e, e->changed.items[i]);
        if (merge && !push_pair(e, (uint64_t)merge->rank << 32 | (uint64_t)e->changed.items[i]))
            return out_of_memory();
    }
    e->changed.count = 0;
    return GH_OK;
}

/* Joins every occurrence of the pair with the lowest rank, from left to right. */
static gh_status join_lowest(encoder *e)
{
    symbol *symbols = e->symbols.items;
    uint64_t rank = e->pairs.items[0] >> 32;
    while (e->pairs.count > 0 && e->pairs.items[0] >> 32 == rank) {
        GH_TRY(count_step(e));
        int32_t position = (int32_t)(pop_pair(e) & INT32_MAX);
        const pair_merge *merge = merge_at(e, position);
        if (!merge || (uint64_t)merge->rank != rank)
            continue;
        symbol *left = &symbols[position], *right = &symbols[left->next];
        left->id = merge->result;
        right->id = NONE;
        left->next = right->next;
        if (left->next != NONE)
            symbols[left->next].previous = position;
        if ((left->previous != NONE && !GH_LIST_APPEND(e->changed, left->previous)) ||
            !GH_LIST_APPEND(e->changed, position))
            return out_of_memory();
    }
    return GH_OK;
}

static gh_status encode_piece(encoder *e, const uint8_t *bytes, size_t size_bytes)
{
    if (size_bytes > INT32_MAX)
        return gh_fail(GH_ERR_ARGUMENT, "the text has a run of %zu bytes of one kind", size_bytes);
    int32_t count = (int32_t)size_bytes;
    e->symbols.count = 0;
    for (int32_t i = 0; i < count; i++) {
        symbol next = {e->tokenizer->byte_ids[bytes[i]], i - 1, i + 1 < count ? i + 1 : NONE};
        if (next.id == NONE)
            return gh_fail(GH_ERR_ARGUMENT, "the vocabulary has no token for the byte 0x%02x", bytes[i]);
        if (!GH_LIST_APPEND(e->symbols, next) || (next.next != NONE && !GH_LIST_APPEND(e->changed, i)))
            return out_of_memory();
    }
    GH_TRY(queue_changed(e));
    while (e->pairs.count > 0) {
        GH_TRY(join_lowest(e));
        GH_TRY(queue_changed(e));
    }
    for (size_t i = 0; i < e->symbols.count; i++)
        if (e->symbols.items[i].id != NONE && !GH_LIST_APPEND(e->ids, e->symbols.items[i].id))
            return out_of_memory();
    return GH_OK;
}

static gh_status encode_pieces(encoder *e, const char *text, size_t size_bytes)
{
    gh_splitter *splitter = e->tokenizer->splitter;
    for (size_t at = 0; at < size_bytes;) {
        size_t piece_bytes = splitter ? gh_splitter_first(splitter, text + at, size_bytes - at) : 1;
        GH_TRY(count_step(e));
        GH_TRY(encode_piece(e, (const uint8_t *)text + at, piece_bytes));
        at += piece_bytes;
    }
    return GH_OK;
}

gh_status gh_tokenizer_encode(gh_tokenizer *tokenizer, const char *text, int64_t size_bytes, int32_t **ids,
                              int64_t *count)
{
    encoder e = {.tokenizer = tokenizer};
    gh_status status = encode_pieces(&e, text, (size_t)size_bytes);
    free(e.symbols.items);
    free(e.pairs.items);
    free(e.changed.items);
    if (status != GH_OK)
        free(e.ids.items);
    *ids = status == GH_OK ? e.ids.items : NULL;
    *count = status == GH_OK ? (int64_t)e.ids.count : 0;
    return status;
}

void gh_token_ids_free(int32_t *ids)
{
    free(ids);
}
