/* A query's rows as JSON objects. Whatever a cell holds, the result is valid JSON in UTF-8. */
#include "base/status.h"
#include "base/utf8.h"
#include "store/query/output.h"

#include <math.h>
#include <sqlite3.h>
#include <stdio.h>

enum { MAX_COLUMNS = 64, MAX_KEY_BYTES = 64, MAX_LIST_DIGITS = 19, STEPS_BETWEEN_SIGNAL_CHECKS = 100000 };

typedef enum notation { AS_IS, AS_MICROSECONDS, AS_LIST } notation;

typedef struct member {
    char key[MAX_KEY_BYTES]; /* quoted, with its colon */
    size_t key_bytes;
    notation notation;
    bool begins_object, is_in_args;
} member;

#define PUT(output, literal) gh_output_put(output, literal, sizeof(literal) - 1)

static void put_string(gh_output *output, const char *text, size_t size_bytes)
{
    size_t written = 0;
    PUT(output, "\"");
    for (size_t at = 0; at < size_bytes;) {
        size_t start = at;
        int32_t code = gh_utf8_next(text, size_bytes, &at);
        bool is_sign = code == '"' || code == '\\';
        if (code >= ' ' && !is_sign)
            continue;
        char escape[8];
        int escape_bytes = is_sign ? snprintf(escape, sizeof escape, "\\%c", code)
                                   : snprintf(escape, sizeof escape, "\\u%04x", code < 0 ? 0xFFFD : code);
        gh_output_put(output, text + written, start - written);
        gh_output_put(output, escape, (size_t)escape_bytes);
        written = at;
    }
    gh_output_put(output, text + written, size_bytes - written);
    PUT(output, "\"");
}

static void put_fixed_point(gh_output *output, int64_t value, int decimals)
{
    char digits[24], *end = digits + sizeof digits, *start = end;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    for (int index = 0; rest || index <= decimals; index++, rest /= 10) {
        if (index && index == decimals)
            *--start = '.';
        *--start = (char)('0' + rest % 10);
    }
    if (value < 0)
        *--start = '-';
    gh_output_put(output, start, (size_t)(end - start));
}

static bool is_list_of_numbers(const char *text, size_t size_bytes)
{
    int depth = 0, digits = 0;
    char last = ',';
    for (size_t at = 0; at < size_bytes; last = text[at++]) {
        char next = text[at];
        bool wants_item = last == ',' || last == '[', is_digit = next >= '0' && next <= '9';
        bool continues_number = digits > 0 && digits < MAX_LIST_DIGITS && !(digits == 1 && last == '0');
        bool fits = is_digit      ? wants_item || continues_number
                    : next == '[' ? wants_item
                    : next == ']' ? last != ','
                                  : next == ',' && !wants_item;
        if (!fits || (depth == 0 && (at > 0 || next != '[')))
            return false;
        depth += (next == '[') - (next == ']');
        digits = is_digit ? digits + 1 : 0;
    }
    return size_bytes > 0 && depth == 0;
}

static void put_value(gh_output *output, sqlite3_value *value, int type, notation notation)
{
    if (type == SQLITE_INTEGER) {
        put_fixed_point(output, sqlite3_value_int64(value), notation == AS_MICROSECONDS ? 3 : 0);
    } else if (type == SQLITE_FLOAT) {
        double real = sqlite3_value_double(value) / (notation == AS_MICROSECONDS ? 1000 : 1);
        char number[32] = "null";
        if (isfinite(real))
            snprintf(number, sizeof number, "%.17g", real);
        gh_output_put(output, number, strlen(number));
    } else {
        const char *text = (const char *)sqlite3_value_text(value);
        size_t text_bytes = text ? (size_t)sqlite3_value_bytes(value) : 0;
        text = text ? text : "";
        if (notation == AS_LIST && is_list_of_numbers(text, text_bytes))
            gh_output_put(output, text, text_bytes);
        else
            put_string(output, text, text_bytes);
    }
}

static member describe(gh_query *query, int32_t column)
{
    const char *name = gh_query_column_name(query, column);
    member made = {.is_in_args = strncmp(name, "args.", strlen("args.")) == 0};
    name += made.is_in_args ? strlen("args.") : 0;
    size_t length = strcspn(name, ":");
    made.notation = strstr(name, ":us") ? AS_MICROSECONDS : strstr(name, ":list") ? AS_LIST : AS_IS;
    snprintf(made.key, sizeof made.key, "\"%.*s\": ", (int)(length < 56 ? length : 56), name);
    made.key_bytes = strlen(made.key);
    return made;
}

static void put_row(gh_output *output, gh_query *query, const member *members, int32_t count)
{
    size_t depth = 0;
    for (int32_t column = 0; column < count; column++) {
        const member *next = &members[column];
        if (next->begins_object) {
            gh_output_put(output, "}}", depth);
            depth = 0;
        } else if (depth == 0) {
            continue;
        }
        /* SQLite is asked directly, in one call, because gh_query_cell makes two or three. */
        sqlite3_value *value = sqlite3_column_value((sqlite3_stmt *)query, column);
        int type = sqlite3_value_type(value);
        if (type == SQLITE_NULL)
            continue;
        if (depth == 0) {
            gh_output_put(output, ",", output->has_objects);
            PUT(output, "\n{");
            output->has_objects = true;
            depth = 1;
        } else if (next->is_in_args && depth == 1) {
            PUT(output, ", \"args\": {");
            depth = 2;
        } else {
            PUT(output, ", ");
        }
        gh_output_put(output, next->key, next->key_bytes);
        put_value(output, value, type, next->notation);
    }
    gh_output_put(output, "}}", depth);
}

static int is_interrupted(void *unused)
{
    return gh_interrupt_signal() != 0;
}

gh_status gh_output_json_rows(gh_output *output, gh_query *query)
{
    member members[MAX_COLUMNS];
    int32_t count = gh_query_column_count(query);
    if (count > MAX_COLUMNS)
        return gh_fail(GH_ERR_ARGUMENT, "a query has %d columns, and %d is the limit", count, MAX_COLUMNS);
    for (int32_t column = 0; column < count; column++) {
        members[column] = describe(query, column);
        members[column].begins_object = strcmp(members[column].key, members[0].key) == 0;
    }

    sqlite3 *db = sqlite3_db_handle((sqlite3_stmt *)query);
    sqlite3_progress_handler(db, STEPS_BETWEEN_SIGNAL_CHECKS, is_interrupted, NULL);
    gh_status status = GH_OK;
    for (bool has_row = true; has_row && status == GH_OK && !output->error;) {
        status = gh_query_step(query, &has_row);
        if (has_row)
            put_row(output, query, members, count);
    }
    sqlite3_progress_handler(db, 0, NULL, NULL);
    return status == GH_OK ? gh_output_status(output) : status;
}
