/* The pairs wait in a heap, so a piece of n bytes takes O(n log n). */
#include "data/merges.h"

enum { NONE = -1 };

typedef struct gh_pair_merge {
    int32_t left, right, result;
    int32_t rank; /* 0 marks a free slot */
} pair_merge;

/* A token of the piece, at the position of its first byte. */
typedef struct gh_symbol {
    int32_t id; /* NONE once joined to the one before */
    int32_t previous, next;
} symbol;

/* The pair's slot, or the free one where it belongs. */
static inline pair_merge *merge_slot(const gh_merges *merges, int32_t left, int32_t right)
{
    uint64_t hash = ((uint64_t)left << 24 | (uint64_t)right) * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    for (;; hash++) {
        pair_merge *slot = &merges->slots[hash & (merges->slot_count - 1)];
        if (slot->rank == 0 || (slot->left == left && slot->right == right))
            return slot;
    }
}

gh_status gh_merges_init(gh_merges *merges, const gh_tokenizer_options *options)
{
    *merges = (gh_merges){.options = *options, .slot_count = 2};
    for (int byte = 0; byte < 256; byte++)
        merges->byte_ids[byte] = NONE;
    while (merges->slot_count < 2 * (size_t)options->most_merges)
        merges->slot_count *= 2;
    merges->slots = calloc(merges->slot_count, sizeof(pair_merge));
    return merges->slots ? GH_OK : gh_tokenizer_out_of_memory();
}

void gh_merges_clear(gh_merges *merges)
{
    free(merges->slots);
    gh_intern_clear(&merges->pieces);
    free(merges->piece_ids.items);
    *merges = (gh_merges){0};
}

gh_status gh_merges_add_token(gh_merges *merges, gh_slice bytes, int32_t id)
{
    if (bytes.size_bytes == 1)
        merges->byte_ids[(uint8_t)bytes.text[0]] = id;
    if (!merges->options.prefers_whole_piece)
        return GH_OK;
    uint32_t number =
        GH_LIST_GROW(merges->piece_ids) ? gh_intern(&merges->pieces, bytes.text, bytes.size_bytes) : 0;
    if (number == 0)
        return gh_tokenizer_out_of_memory();
    merges->piece_ids.items[number - 1] = id;
    merges->piece_ids.count = merges->pieces.entries.count;
    return GH_OK;
}

void gh_merges_add(gh_merges *merges, int32_t left, int32_t right, int32_t result, int32_t rank)
{
    *merge_slot(merges, left, right) = (pair_merge){left, right, result, rank};
}

static bool push_pair(gh_merging *m, uint64_t pair)
{
    if (!GH_LIST_GROW(m->pairs))
        return false;
    uint64_t *heap = m->pairs.items;
    size_t at = m->pairs.count++;
    for (; at > 0 && heap[(at - 1) / 2] > pair; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = pair;
    return true;
}

static uint64_t pop_pair(gh_merging *m)
{
    uint64_t *heap = m->pairs.items, least = heap[0], moved = heap[--m->pairs.count];
    size_t at = 0;
    for (size_t child = 1; child < m->pairs.count; at = child, child = 2 * child + 1) {
        child += child + 1 < m->pairs.count && heap[child + 1] < heap[child];
        if (heap[child] >= moved)
            break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
    return least;
}

/* The merge of a symbol with the next, or NULL. */
static const pair_merge *merge_at(const gh_merging *m, int32_t position)
{
    const symbol *left = &m->symbols.items[position];
    if (left->id == NONE || left->next == NONE)
        return NULL;
    const pair_merge *merge = merge_slot(m->merges, left->id, m->symbols.items[left->next].id);
    return merge->rank ? merge : NULL;
}

static gh_status queue_changed(gh_merging *m)
{
    for (size_t i = 0; i < m->changed.count; i++) {
        const pair_merge *merge = merge_at(m, m->changed.items[i]);
        if (merge && !push_pair(m, (uint64_t)merge->rank << 32 | (uint64_t)m->changed.items[i]))
            return gh_tokenizer_out_of_memory();
    }
    m->changed.count = 0;
    return GH_OK;
}

/* Joins the first occurrence of the pair with the lowest rank; or in a round, all from left to right. */
static gh_status join_lowest(gh_merging *m)
{
    symbol *symbols = m->symbols.items;
    uint64_t rank = m->pairs.items[0] >> 32;
    while (m->pairs.count > 0 && m->pairs.items[0] >> 32 == rank) {
        GH_TRY(gh_count_work(&m->work));
        int32_t position = (int32_t)(pop_pair(m) & INT32_MAX);
        const pair_merge *merge = merge_at(m, position);
        if (!merge || (uint64_t)merge->rank != rank)
            continue;
        symbol *left = &symbols[position], *right = &symbols[left->next];
        left->id = merge->result;
        right->id = NONE;
        left->next = right->next;
        if (left->next != NONE)
            symbols[left->next].previous = position;
        if ((left->previous != NONE && !GH_LIST_APPEND(m->changed, left->previous)) ||
            !GH_LIST_APPEND(m->changed, position))
            return gh_tokenizer_out_of_memory();
        if (!m->merges->options.merges_in_rounds)
            break;
    }
    return GH_OK;
}

/* Makes a symbol of each byte that has a token, and notes every pair as changed. */
static gh_status list_symbols(gh_merging *m, gh_slice piece)
{
    const gh_tokenizer_options *options = &m->merges->options;
    bool was_unknown = false;
    m->symbols.count = 0;
    for (size_t i = 0; i < piece.size_bytes; i++) {
        uint8_t byte = (uint8_t)piece.text[i];
        int32_t id = m->merges->byte_ids[byte], position = (int32_t)m->symbols.count;
        bool is_fused = id == NONE && was_unknown && options->fuses_unknown;
        was_unknown = id == NONE;
        if (id == NONE)
            id = options->unknown_id;
        if (id == NONE && !options->drops_unknown)
            return gh_fail(GH_ERR_ARGUMENT, "the vocabulary has no token for the byte 0x%02x", byte);
        if (id == NONE && m->dropped_byte == NONE)
            m->dropped_byte = byte;
        if (id == NONE || is_fused)
            continue;
        symbol added = {id, position - 1, NONE};
        if (!GH_LIST_APPEND(m->symbols, added) || (position > 0 && !GH_LIST_APPEND(m->changed, position - 1)))
            return gh_tokenizer_out_of_memory();
        if (position > 0)
            m->symbols.items[position - 1].next = position;
    }
    return GH_OK;
}

gh_status gh_merge_piece(void *merging, gh_slice piece)
{
    gh_merging *m = merging;
    GH_TRY(gh_count_work(&m->work));
    if (piece.size_bytes > INT32_MAX)
        return gh_fail(GH_ERR_ARGUMENT, "the text has a run of %zu bytes of one kind", piece.size_bytes);
    uint32_t whole = gh_intern_find(&m->merges->pieces, piece.text, piece.size_bytes);
    if (whole)
        return GH_LIST_APPEND(m->ids, m->merges->piece_ids.items[whole - 1]) ? GH_OK
                                                                             : gh_tokenizer_out_of_memory();
    GH_TRY(list_symbols(m, piece));
    GH_TRY(queue_changed(m));
    while (m->pairs.count > 0) {
        GH_TRY(join_lowest(m));
        GH_TRY(queue_changed(m));
    }
    for (size_t i = 0; i < m->symbols.count; i++)
        if (m->symbols.items[i].id != NONE && !GH_LIST_APPEND(m->ids, m->symbols.items[i].id))
            return gh_tokenizer_out_of_memory();
    return GH_OK;
}

void gh_merging_end(gh_merging *merging)
{
    free(merging->symbols.items);
    free(merging->pairs.items);
    free(merging->changed.items);
}
