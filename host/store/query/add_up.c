#include "store/query/add_up.h"

#include "base/intern.h"

enum { MAX_COLUMNS = 16 };

static const int64_t null_key = INT64_MIN;

typedef struct tally {
    int64_t count, sum, least, greatest;
    double excess; /* what would have overflowed the sum */
} tally;

typedef struct groups {
    int key_count, value_count;
    gh_intern_table keys;
    GH_LIST(tally) tallies; /* for each group, one that counts its rows and one for each value */
} groups;

static void add_value(tally *to, int64_t value)
{
    int64_t sum;
    if (__builtin_add_overflow(to->sum, value, &sum))
        to->excess += (double)value;
    else
        to->sum = sum;
    to->least = to->count && to->least < value ? to->least : value;
    to->greatest = to->count && to->greatest > value ? to->greatest : value;
    to->count++;
}

/* NULL when host memory runs out. */
static tally *find_group(groups *all, sqlite3_value **keys)
{
    int64_t key[MAX_COLUMNS];
    for (int i = 0; i < all->key_count; i++)
        key[i] = sqlite3_value_type(keys[i]) == SQLITE_NULL ? null_key : sqlite3_value_int64(keys[i]);
    size_t id = gh_intern(&all->keys, key, (size_t)all->key_count * sizeof *key);
    size_t width = (size_t)all->value_count + 1;
    while (all->tallies.count < id * width)
        if (!GH_LIST_APPEND(all->tallies, (tally){0}))
            return NULL;
    return id ? &all->tallies.items[(id - 1) * width] : NULL;
}

static void add_row(sqlite3_context *context, int count, sqlite3_value **values)
{
    groups *all = sqlite3_aggregate_context(context, sizeof *all);
    if (all && !all->key_count) {
        int key_count = count > 0 ? sqlite3_value_int(values[0]) : 0;
        if (key_count < 1 || key_count >= count || key_count > MAX_COLUMNS) {
            sqlite3_result_error(context, "add_up() takes a count of keys, the keys and the values", -1);
            return;
        }
        all->key_count = key_count;
        all->value_count = count - 1 - key_count;
    }
    tally *group = all ? find_group(all, values + 1) : NULL;
    if (!group) {
        sqlite3_result_error_nomem(context);
        return;
    }
    group->count++;
    for (int i = 1; i <= all->value_count; i++)
        if (sqlite3_value_type(values[all->key_count + i]) != SQLITE_NULL)
            add_value(&group[i], sqlite3_value_int64(values[all->key_count + i]));
}

static void print_group(sqlite3_str *json, const groups *all, uint32_t id, const tally *group)
{
    for (int i = 0; i < all->key_count; i++) {
        int64_t key;
        memcpy(&key, gh_intern_key(&all->keys, id) + (size_t)i * sizeof key, sizeof key);
        sqlite3_str_appendf(json, key == null_key ? "null," : "%lld,", (long long)key);
    }
    sqlite3_str_appendf(json, "%lld", (long long)group->count);
    for (const tally *value = group + 1; value <= group + all->value_count; value++) {
        if (!value->count) {
            sqlite3_str_appendall(json, ",0,null,null,null");
            continue;
        }
        sqlite3_str_appendf(json, ",%lld,", (long long)value->count);
        if (value->excess != 0)
            sqlite3_str_appendf(json, "%!.17e", value->excess + (double)value->sum);
        else
            sqlite3_str_appendf(json, "%lld", (long long)value->sum);
        sqlite3_str_appendf(json, ",%lld,%lld", (long long)value->least, (long long)value->greatest);
    }
}

static void finish(sqlite3_context *context)
{
    groups none = {0}, *all = sqlite3_aggregate_context(context, 0);
    all = all ? all : &none;
    sqlite3_str *json = sqlite3_str_new(sqlite3_context_db_handle(context));
    sqlite3_str_appendall(json, "[");
    size_t width = (size_t)all->value_count + 1;
    for (uint32_t i = 0; i < all->tallies.count / width; i++) {
        sqlite3_str_appendall(json, i ? ",[" : "[");
        print_group(json, all, i + 1, &all->tallies.items[i * width]);
        sqlite3_str_appendall(json, "]");
    }
    sqlite3_str_appendall(json, "]");
    int result = sqlite3_str_errcode(json);
    sqlite3_result_text(context, sqlite3_str_finish(json), -1, sqlite3_free);
    if (result != SQLITE_OK)
        sqlite3_result_error_code(context, result);
    gh_intern_clear(&all->keys);
    free(all->tallies.items);
}

int gh_register_add_up(sqlite3 *db)
{
    return sqlite3_create_function(db, "add_up", -1, SQLITE_UTF8, NULL, NULL, add_row, finish);
}
