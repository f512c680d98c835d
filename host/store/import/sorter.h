/* Sorts any number of records of one size in a few MiB of memory. What does not fit goes to a file that has
 * no name. Records of one key keep their order. */
#pragma once
#include "bindings/base.h"

#include <stddef.h>

typedef struct gh_sorter gh_sorter;

typedef struct gh_sort_key {
    int64_t parts[3];
} gh_sort_key;

/* `folder` must outlive the sorter. record_bytes is a multiple of 8. */
gh_status gh_sorter_create(const char *folder, size_t record_bytes, gh_sorter **out);
void gh_sorter_destroy(gh_sorter *sorter);

gh_status gh_sorter_add(gh_sorter *sorter, gh_sort_key key, const void *record);

/* The next record, valid until the next call, or NULL after the last. No more may be added. */
gh_status gh_sorter_next(gh_sorter *sorter, const void **record);
