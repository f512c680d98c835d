#include "base/intern.h"

static uint32_t hash_bytes(const char *key, size_t size_bytes)
{
    uint64_t hash = size_bytes, word;
    size_t at = 0;
    for (; at + sizeof word <= size_bytes; at += sizeof word) {
        memcpy(&word, key + at, sizeof word);
        hash = (hash ^ word) * 0x9E3779B97F4A7C15u;
        hash ^= hash >> 32;
    }
    for (; at < size_bytes; at++)
        hash = (hash << 8 | hash >> 56) ^ (uint8_t)key[at];
    return (uint32_t)((hash * 0x9E3779B97F4A7C15u) >> 32);
}

/* The slot that holds the key, or the free one where it belongs. */
static uint32_t *find_slot(const gh_intern_table *table, const void *key, size_t size_bytes, uint32_t hash)
{
    for (uint32_t at = hash;; at++) {
        uint32_t *slot = &table->slots[at & (table->slot_count - 1)];
        if (*slot == 0)
            return slot;
        const gh_intern_entry *entry = &table->entries.items[*slot - 1];
        if (entry->hash == hash && entry->size_bytes == size_bytes && !memcmp(entry->key, key, size_bytes))
            return slot;
    }
}

static bool double_slots(gh_intern_table *table)
{
    uint32_t slot_count = table->slot_count ? 2 * table->slot_count : 64;
    uint32_t *slots = slot_count ? calloc(slot_count, sizeof *slots) : NULL;
    if (!slots)
        return false;
    free(table->slots);
    table->slots = slots;
    table->slot_count = slot_count;
    for (uint32_t i = 0; i < table->entries.count; i++) {
        const gh_intern_entry *entry = &table->entries.items[i];
        *find_slot(table, entry->key, entry->size_bytes, entry->hash) = i + 1;
    }
    return true;
}

uint32_t gh_intern(gh_intern_table *table, const void *key, size_t size_bytes)
{
    if (size_bytes >= UINT32_MAX || (2 * table->entries.count >= table->slot_count && !double_slots(table)))
        return 0;
    uint32_t hash = hash_bytes(key, size_bytes);
    uint32_t *slot = find_slot(table, key, size_bytes, hash);
    if (*slot)
        return *slot;

    char *copy = GH_LIST_GROW(table->entries) ? malloc(size_bytes + 1) : NULL;
    if (!copy)
        return 0;
    memcpy(copy, key, size_bytes);
    copy[size_bytes] = '\0';
    table->entries.items[table->entries.count++] = (gh_intern_entry){copy, (uint32_t)size_bytes, hash};
    return *slot = (uint32_t)table->entries.count;
}

uint32_t gh_intern_find(const gh_intern_table *table, const void *key, size_t size_bytes)
{
    return table->slot_count ? *find_slot(table, key, size_bytes, hash_bytes(key, size_bytes)) : 0;
}

const char *gh_intern_key(const gh_intern_table *table, uint32_t id)
{
    return id >= 1 && id <= table->entries.count ? table->entries.items[id - 1].key : NULL;
}

void gh_intern_clear(gh_intern_table *table)
{
    for (size_t i = 0; i < table->entries.count; i++)
        free(table->entries.items[i].key);
    free(table->entries.items);
    free(table->slots);
    *table = (gh_intern_table){0};
}
