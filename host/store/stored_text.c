#include "store/stored_text.h"

#include "base/status.h"
#include "secrets/withhold.h"
#include "store/format.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Facts come first: their names give away values that the other tables only repeat. */
static const struct {
    const char *name, *changes, *is_changed;
} tables[] = {
    {"facts", "value = shareable_fact(value, key)", "value IS NOT shareable_fact(value, key)"},
    {"source_files", "path = shareable(path), text = shareable_source(text)",
     "(path, text) IS NOT (shareable(path), shareable_source(text))"},
    {"benchmark_cases",
     "name = shareable(name), variant = shareable(variant), params = shareable_fact(params, ''), "
     "baseline = shareable(baseline), warnings = shareable_fact(warnings, ''), error = shareable(error)",
     "(name, variant, params, baseline, warnings, error) IS NOT (shareable(name), shareable(variant), "
     "shareable_fact(params, ''), shareable(baseline), shareable_fact(warnings, ''), shareable(error))"},
    {"names", "text = shareable(text)", "text IS NOT shareable(text)"},
};
enum { TABLE_COUNT = sizeof tables / sizeof *tables };

static void give_shareable(sqlite3_context *context, sqlite3_value *value, const gh_text_form *form)
{
    int type = sqlite3_value_type(value);
    const char *text = type == SQLITE_TEXT   ? (const char *)sqlite3_value_text(value)
                       : type == SQLITE_BLOB ? sqlite3_value_blob(value)
                                             : NULL;
    gh_shareable shown = {0};
    if (text ? gh_withhold(text, sqlite3_value_bytes(value), form, &shown) != GH_OK : type == SQLITE_TEXT)
        sqlite3_result_error_nomem(context);
    else if (shown.text)
        sqlite3_result_text(context, shown.text, shown.size_bytes, SQLITE_TRANSIENT);
    else
        sqlite3_result_value(context, value);
    gh_shareable_free(&shown);
}

static void shareable(sqlite3_context *context, int count, sqlite3_value **values)
{
    give_shareable(context, values[0], GH_STORED_NAME);
}

static void shareable_source(sqlite3_context *context, int count, sqlite3_value **values)
{
    give_shareable(context, values[0], GH_STORED_SOURCE);
}

static void shareable_fact(sqlite3_context *context, int count, sqlite3_value **values)
{
    gh_text_form form = gh_stored_fact_form((const char *)sqlite3_value_text(values[1]));
    give_shareable(context, values[0], &form);
}

static int add_functions(sqlite3 *db)
{
    enum { FLAGS = SQLITE_UTF8 | SQLITE_DIRECTONLY };
    int result = sqlite3_create_function(db, "shareable", 1, FLAGS, NULL, shareable, NULL, NULL);
    if (result == SQLITE_OK)
        result =
            sqlite3_create_function(db, "shareable_source", 1, FLAGS, NULL, shareable_source, NULL, NULL);
    if (result == SQLITE_OK)
        result = sqlite3_create_function(db, "shareable_fact", 2, FLAGS, NULL, shareable_fact, NULL, NULL);
    return result;
}

static int count_row(void *count, int columns, char **values, char **names)
{
    ++*(int *)count;
    return 0;
}

/* Runs and frees `sql`, and adds the number of its rows to *rows. */
static int execute(sqlite3 *db, char *sql, int *rows)
{
    int result = sql ? sqlite3_exec(db, sql, rows ? count_row : NULL, rows, NULL) : SQLITE_NOMEM;
    sqlite3_free(sql);
    return result;
}

/* The first real query then meets the same fault, and has more to say about it. */
static bool is_files_fault(int result)
{
    return result == SQLITE_ERROR || result == SQLITE_CORRUPT || result == SQLITE_NOTADB;
}

/* Reads on after a table has proved to need changes, so that every secret is known before any is made. */
static int find_changes(sqlite3 *db, bool *has_changes)
{
    int rows = 0;
    for (int i = 0; i < TABLE_COUNT; i++) {
        int result = execute(db,
                             sqlite3_mprintf("SELECT 1 FROM main.%s WHERE %s AND EXISTS (SELECT 1 FROM "
                                             "main.sqlite_master WHERE type = 'table' AND name = %Q)",
                                             tables[i].name, tables[i].is_changed, tables[i].name),
                             &rows);
        if (result != SQLITE_OK && !is_files_fault(result))
            return result;
    }
    *has_changes = rows > 0;
    return SQLITE_OK;
}

static int change_tables(sqlite3 *db, const char *schema)
{
    int result = SQLITE_OK;
    for (int i = 0; i < TABLE_COUNT && result == SQLITE_OK; i++)
        result = execute(db,
                         sqlite3_mprintf("UPDATE OR REPLACE %s.%s SET %s WHERE %s", schema, tables[i].name,
                                         tables[i].changes, tables[i].is_changed),
                         NULL);
    return result;
}

/* Makes a temporary table or view of each definition in today's schema that has this start. The file's own
 * definitions will not do, since a temporary view is trusted. */
static int define_temporary(sqlite3 *db, const char *kind, const char *name)
{
    static const char create[] = "\nCREATE ";
    char start[64];
    snprintf(start, sizeof start, "%s%s %s", create, kind, name);
    int result = SQLITE_OK;
    const char *at = gh_embedded_find("sql/schema.sql")->text;
    while (result == SQLITE_OK && (at = strstr(at, start))) {
        at += strlen(create);
        result = execute(db, sqlite3_mprintf("CREATE TEMP %.*s", (int)strcspn(at, ";"), at), NULL);
    }
    return result;
}

/* A column that an older format lacks stays NULL. */
static int copy_table(sqlite3 *db, const char *name)
{
    sqlite3_stmt *columns = NULL;
    int result = define_temporary(db, "TABLE", name);
    if (result == SQLITE_OK)
        result = sqlite3_prepare_v2(
            db, "SELECT group_concat(printf('\"%w\"', name)) FROM pragma_table_info(?, 'main')", -1, &columns,
            NULL);
    if (result == SQLITE_OK)
        result = sqlite3_bind_text(columns, 1, name, -1, SQLITE_STATIC);
    if (result == SQLITE_OK && (result = sqlite3_step(columns)) == SQLITE_ROW)
        result = execute(db,
                         sqlite3_mprintf("INSERT INTO temp.%s (%s) SELECT * FROM main.%s", name,
                                         sqlite3_column_text(columns, 0), name),
                         NULL);
    sqlite3_finalize(columns);
    return result;
}

static struct {
    char *path;
    size_t clean_generation;
} own;

void gh_stored_text_note_own(const char *path)
{
    own.clean_generation = SIZE_MAX;
    free(own.path);
    own.path = realpath(path, NULL);
}

int gh_stored_text_cover(sqlite3 *db)
{
    sqlite3_busy_timeout(db, GH_BUSY_MS);
    sqlite3_db_config(db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    int known_formats = 0;
    int result = execute(db,
                         sqlite3_mprintf("SELECT 1 FROM pragma_application_id, pragma_user_version "
                                         "WHERE application_id = %d AND user_version <= %d",
                                         GH_RUN_APPLICATION_ID, GH_RUN_FORMAT),
                         &known_formats);
    if (!known_formats)
        return is_files_fault(result) ? SQLITE_OK : result;
    bool has_changes = false;
    bool is_own = own.path && strcmp(own.path, sqlite3_db_filename(db, "main")) == 0;
    result = add_functions(db);
    if (result == SQLITE_OK && !(is_own && own.clean_generation == gh_secrets_generation()))
        result = find_changes(db, &has_changes);
    if (result == SQLITE_OK && is_own && !has_changes)
        own.clean_generation = gh_secrets_generation();
    if (result != SQLITE_OK || !has_changes)
        return result;
    for (int i = 0; i < TABLE_COUNT && result == SQLITE_OK; i++)
        result = copy_table(db, tables[i].name);
    if (result == SQLITE_OK)
        result = change_tables(db, "temp");
    /* A view in the file sees only the file's tables. */
    return result == SQLITE_OK ? define_temporary(db, "VIEW", "") : result;
}

gh_status gh_stored_text_rewrite(const char *path)
{
    sqlite3 *db;
    int result = gh_sqlite_open(path, SQLITE_OPEN_READWRITE, &db);
    if (result == SQLITE_OK) {
        sqlite3_busy_timeout(db, GH_BUSY_MS);
        result = add_functions(db);
    }
    if (result == SQLITE_OK)
        result = sqlite3_exec(db, "BEGIN", NULL, NULL, NULL);
    if (result == SQLITE_OK)
        result = change_tables(db, "main");
    if (result == SQLITE_OK)
        result = sqlite3_exec(db, "COMMIT", NULL, NULL, NULL);
    sqlite3_close(db);
    if (result != SQLITE_OK)
        return gh_fail(GH_ERR_IO, "cannot take a secret out of '%s': %s", path, sqlite3_errstr(result));
    return GH_OK;
}
