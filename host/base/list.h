/* Growable arrays. */
#pragma once
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* All zero is an empty list; free `items` to release it. */
#define GH_LIST(type)                                                                                        \
    struct {                                                                                                 \
        type *items;                                                                                         \
        size_t count, capacity;                                                                              \
    }

/* Makes room for one more item. False, with the list unchanged, when host memory runs out. */
#define GH_LIST_GROW(list)                                                                                   \
    ((list).count < (list).capacity ||                                                                       \
     gh_list_double(&(list).items, &(list).capacity, sizeof(__typeof__(*(list).items))))

#define GH_LIST_APPEND(list, item) (GH_LIST_GROW(list) && ((list).items[(list).count++] = (item), true))

static inline bool gh_list_double(void *items_address, size_t *capacity, size_t item_bytes)
{
    void *items;
    memcpy(&items, items_address, sizeof items);
    size_t doubled = *capacity ? 2 * *capacity : 16;
    items = reallocarray(items, doubled, item_bytes);
    if (!items)
        return false;
    memcpy(items_address, &items, sizeof items);
    *capacity = doubled;
    return true;
}
