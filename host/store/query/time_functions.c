/* The SQL functions of bindings/export.h. A gh_reader is an SQLite connection. */
#include "base/status.h"
#include "bindings/export.h"

#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LANES = 256 };

typedef struct windows {
    size_t count;
    struct {
        int64_t start_ns, end_ns;
    } items[];
} windows;

typedef struct lanes {
    int count, latest;
    int64_t busy_until_ns[MAX_LANES];
} lanes;

static gh_status status_of(int result)
{
    return result == SQLITE_OK
               ? GH_OK
               : gh_fail(GH_ERR_STATE, "cannot add an SQL function: %s", sqlite3_errstr(result));
}

/* The first window that ends after a time; all->count if there is none, or no time. */
static size_t find_window(const windows *all, sqlite3_value *time)
{
    int64_t time_ns = sqlite3_value_int64(time);
    size_t low = 0, high = all->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (all->items[middle].end_ns > time_ns)
            high = middle;
        else
            low = middle + 1;
    }
    return sqlite3_value_type(time) == SQLITE_NULL ? all->count : low;
}

static void next_window(sqlite3_context *context, int count, sqlite3_value **values)
{
    const windows *all = sqlite3_user_data(context);
    size_t found = find_window(all, values[0]);
    if (found < all->count)
        sqlite3_result_int64(context, all->items[found].start_ns);
}

static void window_end(sqlite3_context *context, int count, sqlite3_value **values)
{
    const windows *all = sqlite3_user_data(context);
    size_t found = find_window(all, values[0]);
    if (found < all->count)
        sqlite3_result_int64(context, all->items[found].end_ns);
}

gh_status gh_reader_set_windows(gh_reader *reader, const int64_t *bounds_ns, int32_t window_count)
{
    size_t size_bytes = (size_t)window_count * 2 * sizeof *bounds_ns;
    windows *all = malloc(sizeof *all + size_bytes);
    if (!all)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for %d spans of time", window_count);
    all->count = (size_t)window_count;
    memcpy(all->items, bounds_ns, size_bytes);
    /* SQLite frees it, on failure too. */
    sqlite3 *db = (sqlite3 *)reader;
    int result =
        sqlite3_create_function_v2(db, "next_window", 1, SQLITE_UTF8, all, next_window, NULL, NULL, free);
    if (result == SQLITE_OK)
        result = sqlite3_create_function(db, "window_end", 1, SQLITE_UTF8, all, window_end, NULL, NULL);
    return status_of(result);
}

/* Beyond the limit, spans share the last lane. */
static void take_lane(sqlite3_context *context, int count, sqlite3_value **values)
{
    lanes *all = sqlite3_aggregate_context(context, sizeof *all);
    if (!all) {
        sqlite3_result_error_nomem(context);
        return;
    }
    int64_t start_ns = sqlite3_value_int64(values[0]);
    int lane = 0;
    while (lane < all->count && lane < MAX_LANES - 1 && all->busy_until_ns[lane] > start_ns)
        lane++;
    all->latest = 2 * lane + (lane == all->count);
    all->count += lane == all->count;
    all->busy_until_ns[lane] = sqlite3_value_int64(values[1]);
}

static void latest_lane(sqlite3_context *context)
{
    const lanes *all = sqlite3_aggregate_context(context, 0);
    sqlite3_result_int(context, all ? all->latest : 0);
}

static void refuse_inverse(sqlite3_context *context, int count, sqlite3_value **values)
{
    sqlite3_result_error(context, "lane() needs ROWS UNBOUNDED PRECEDING", -1);
}

gh_status gh_reader_add_lanes(gh_reader *reader)
{
    return status_of(sqlite3_create_window_function((sqlite3 *)reader, "lane", 2, SQLITE_UTF8, NULL,
                                                    take_lane, latest_lane, latest_lane, refuse_inverse,
                                                    NULL));
}
