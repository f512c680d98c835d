#include "store/time_functions.h"

#include "base/list.h"
#include "base/status.h"
#include "bindings/export.h"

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

typedef struct change {
    int64_t time_ns;
    uint64_t bytes; /* unsigned, so that the sums of a damaged file may wrap */
} change;

typedef GH_LIST(change) change_list;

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

static void in_window(sqlite3_context *context, int count, sqlite3_value **values)
{
    const windows *all = sqlite3_user_data(context);
    size_t found = find_window(all, values[0]);
    sqlite3_result_int(context,
                       found < all->count && all->items[found].start_ns <= sqlite3_value_int64(values[0]));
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
    if (result == SQLITE_OK)
        result = sqlite3_create_function(db, "in_window", 1, SQLITE_UTF8, all, in_window, NULL, NULL);
    return result == SQLITE_OK
               ? GH_OK
               : gh_fail(GH_ERR_STATE, "cannot add an SQL function: %s", sqlite3_errstr(result));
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

static void add_change(sqlite3_context *context, int count, sqlite3_value **values)
{
    change_list *changes = sqlite3_aggregate_context(context, sizeof *changes);
    int64_t bytes = sqlite3_value_int64(values[2]);
    bool has_room = changes != NULL;
    for (int i = 0; i < 2 && has_room; i++)
        if (sqlite3_value_type(values[i]) != SQLITE_NULL)
            has_room = GH_LIST_APPEND(
                *changes, ((change){sqlite3_value_int64(values[i]), i ? -(uint64_t)bytes : (uint64_t)bytes}));
    if (!has_room)
        sqlite3_result_error_nomem(context);
}

static int compare_times(const void *left, const void *right)
{
    const change *a = left, *b = right;
    return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

/* Prints the change that leads from the total `*shown` to `total`. */
static void print_change(sqlite3_str *json, change total, uint64_t *shown)
{
    sqlite3_str_appendf(json, "%s{\"time_ns\":%lld,\"bytes\":%lld}", sqlite3_str_length(json) > 1 ? "," : "",
                        (long long)total.time_ns, (long long)(total.bytes - *shown));
    *shown = total.bytes;
}

static void keep_peaks(sqlite3_context *context)
{
    change_list none = {0}, *changes = sqlite3_aggregate_context(context, 0);
    changes = changes ? changes : &none;
    if (changes->count)
        qsort(changes->items, changes->count, sizeof *changes->items, compare_times);
    sqlite3_str *json = sqlite3_str_new(sqlite3_context_db_handle(context));
    sqlite3_str_appendall(json, "[");
    change total = {0}, peak = {0};
    uint64_t shown = 0;
    for (size_t i = 0; i < changes->count;) {
        bool is_boundary = false;
        for (total.time_ns = changes->items[i].time_ns;
             i < changes->count && changes->items[i].time_ns == total.time_ns; i++) {
            total.bytes += changes->items[i].bytes;
            is_boundary |= changes->items[i].bytes == 0;
        }
        if (is_boundary && peak.bytes != shown)
            print_change(json, peak, &shown);
        if (is_boundary)
            print_change(json, total, &shown);
        if (is_boundary || (int64_t)total.bytes > (int64_t)peak.bytes)
            peak = total;
    }
    if (peak.bytes != shown)
        print_change(json, peak, &shown);
    sqlite3_str_appendall(json, "]");
    int result = sqlite3_str_errcode(json);
    sqlite3_result_text(context, sqlite3_str_finish(json), -1, sqlite3_free);
    if (result != SQLITE_OK)
        sqlite3_result_error_code(context, result);
    free(changes->items);
}

int gh_register_time_functions(sqlite3 *db)
{
    int result =
        sqlite3_create_function(db, "peak_changes", 3, SQLITE_UTF8, NULL, NULL, add_change, keep_peaks);
    return result != SQLITE_OK
               ? result
               : sqlite3_create_window_function(db, "lane", 2, SQLITE_UTF8, NULL, take_lane, latest_lane,
                                                latest_lane, refuse_inverse, NULL);
}
