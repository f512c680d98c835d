/* A table that numbers distinct byte strings 1, 2, 3, ... in order of first sight. Not thread-safe. */
#pragma once
#include "base/list.h"

#include <stdint.h>

typedef struct gh_intern_entry {
    char *key;
    uint32_t size_bytes;
    uint32_t hash;
} gh_intern_entry;

/* All zero is an empty table. */
typedef struct gh_intern_table {
    GH_LIST(gh_intern_entry) entries;
    uint32_t *slots; /* open addressing; 0 is free */
    uint32_t slot_count;
} gh_intern_table;

/* The key's number, or 0 when host memory runs out. */
uint32_t gh_intern(gh_intern_table *table, const void *key, size_t size_bytes);

/* The key's number, or 0 if the table does not have it. */
uint32_t gh_intern_find(const gh_intern_table *table, const void *key, size_t size_bytes);

/* The table's copy of a key, followed by a NUL, or NULL for an unknown number. It never moves. */
const char *gh_intern_key(const gh_intern_table *table, uint32_t id);

void gh_intern_clear(gh_intern_table *table);
