#include "store/query/aggregates.h"

#include "base/list.h"

#include <stdint.h>

typedef struct interval {
    int64_t start, end;
} interval;

typedef GH_LIST(interval) interval_list;

static void add_interval(sqlite3_context *context, int count, sqlite3_value **values)
{
    (void)count;
    if (sqlite3_value_type(values[0]) == SQLITE_NULL || sqlite3_value_type(values[1]) == SQLITE_NULL)
        return;
    interval added = {sqlite3_value_int64(values[0]), sqlite3_value_int64(values[1])};
    interval_list *list = sqlite3_aggregate_context(context, sizeof *list);
    if (!list || !GH_LIST_APPEND(*list, added))
        sqlite3_result_error_nomem(context);
}

static int compare_starts(const void *left, const void *right)
{
    const interval *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

static void finish(sqlite3_context *context)
{
    interval_list *list = sqlite3_aggregate_context(context, 0);
    uint64_t length = 0;
    if (list && list->items) {
        qsort(list->items, list->count, sizeof *list->items, compare_starts);
        int64_t covered_to = INT64_MIN;
        for (const interval *at = list->items; at < list->items + list->count; at++) {
            int64_t start = at->start > covered_to ? at->start : covered_to;
            if (at->end > start) {
                length += (uint64_t)at->end - (uint64_t)start;
                covered_to = at->end;
            }
        }
        free(list->items);
    }
    sqlite3_result_int64(context, (int64_t)length);
}

int gh_register_union_length(sqlite3 *db)
{
    return sqlite3_create_function(db, "union_length", 2, SQLITE_UTF8 | SQLITE_DETERMINISTIC, NULL, NULL,
                                   add_interval, finish);
}
