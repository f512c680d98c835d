#include "store/query/aggregates.h"

#include <math.h>

#include "base/intern.h"

enum { MAX_KEYS = 16 };

typedef struct tally {
    double count, sum, greatest;
} tally;

typedef struct groups {
    size_t key_count, width; /* the width is a group's count of doubles */
    gh_intern_table keys;
    GH_LIST(double) cells;
} groups;

/* NULL when host memory runs out. */
static double *find_group(groups *all, sqlite3_value **keys)
{
    double key[MAX_KEYS] = {0};
    for (size_t i = 0; i < all->key_count; i++)
        key[i] =
            sqlite3_value_type(keys[i]) == SQLITE_NULL ? -INFINITY : (double)sqlite3_value_int64(keys[i]);
    size_t id = gh_intern(&all->keys, key, all->key_count * sizeof *key);
    for (size_t i = 0; all->cells.count < id * all->width; i++)
        if (!GH_LIST_APPEND(all->cells, i >= 1 && i <= all->key_count ? key[i - 1] : 0))
            return NULL;
    return id ? &all->cells.items[(id - 1) * all->width] : NULL;
}

static void add_row(sqlite3_context *context, int count, sqlite3_value **values)
{
    groups *all = sqlite3_aggregate_context(context, sizeof *all);
    if (all && !all->key_count) {
        int key_count = count > 0 ? sqlite3_value_int(values[0]) : 0;
        if (key_count < 1 || key_count >= count || key_count > MAX_KEYS) {
            sqlite3_result_error(context, "add_up() takes a count of keys, the keys and the values", -1);
            return;
        }
        all->key_count = (size_t)key_count;
        all->width = 1 + all->key_count + 3 * ((size_t)count - 1 - all->key_count);
    }
    double *group = all ? find_group(all, values + 1) : NULL;
    if (!group) {
        sqlite3_result_error_nomem(context);
        return;
    }
    group[0]++;
    tally *to = (tally *)(group + 1 + all->key_count);
    for (size_t i = 1 + all->key_count; i < (size_t)count; i++, to++) {
        if (sqlite3_value_type(values[i]) != SQLITE_NULL) {
            double value = (double)sqlite3_value_int64(values[i]);
            *to = (tally){to->count + 1, to->sum + value,
                          to->count && to->greatest > value ? to->greatest : value};
        }
    }
}

static int compare_keys(const void *left, const void *right, void *all)
{
    const double *a = left, *b = right;
    size_t i = 1;
    while (i < ((groups *)all)->key_count && a[i] == b[i])
        i++;
    return (a[i] > b[i]) - (a[i] < b[i]);
}

static void finish(sqlite3_context *context)
{
    groups *all = sqlite3_aggregate_context(context, 0);
    if (all)
        gh_intern_clear(&all->keys);
    if (all && all->cells.items) {
        qsort_r(all->cells.items, all->cells.count / all->width, all->width * sizeof(double), compare_keys,
                all);
        sqlite3_result_blob64(context, all->cells.items, all->cells.count * sizeof(double), free);
    }
}

int gh_register_add_up(sqlite3 *db)
{
    return sqlite3_create_function(db, "add_up", -1, SQLITE_UTF8, NULL, NULL, add_row, finish);
}
