/* gh_reader is a sqlite3 connection and gh_query a statement, under names that the FFI can keep apart. */
#include "bindings/query.h"

#include "base/status.h"
#include "store/format.h"
#include "store/query/aggregates.h"
#include "store/time_functions.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static sqlite3 *connection(gh_reader *reader)
{
    return (sqlite3 *)reader;
}

static sqlite3_stmt *statement(gh_query *query)
{
    return (sqlite3_stmt *)query;
}

static int read_integer(sqlite3 *db, const char *sql, int *value)
{
    sqlite3_stmt *query;
    int result = sqlite3_prepare_v2(db, sql, -1, &query, NULL);
    if (result == SQLITE_OK && sqlite3_step(query) == SQLITE_ROW)
        *value = sqlite3_column_int(query, 0);
    return result == SQLITE_OK ? sqlite3_finalize(query) : result;
}

/* Reading may not end the snapshot or reach another file. */
static int authorize(void *unused, int action, const char *a, const char *b, const char *c, const char *d)
{
    (void)unused, (void)a, (void)b, (void)c, (void)d;
    return action == SQLITE_ATTACH || action == SQLITE_TRANSACTION || action == SQLITE_SAVEPOINT ? SQLITE_DENY
                                                                                                 : SQLITE_OK;
}

static gh_status begin_reading(sqlite3 *db, const char *path)
{
    sqlite3_busy_timeout(db, GH_BUSY_MS);
    sqlite3_db_config(db, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    sqlite3_db_config(db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    int application = 0, format = 0, tables = 0;
    int result = gh_register_union_length(db);
    if (result == SQLITE_OK)
        result = gh_register_add_up(db);
    if (result == SQLITE_OK)
        result = gh_register_time_functions(db);
    if (result == SQLITE_OK)
        result = sqlite3_exec(db, "BEGIN", NULL, NULL, NULL);
    if (result == SQLITE_OK)
        result = read_integer(db, "SELECT count(*) FROM sqlite_master", &tables);
    if (result == SQLITE_OK)
        result = read_integer(db, "PRAGMA application_id", &application);
    if (result == SQLITE_OK)
        result = read_integer(db, "PRAGMA user_version", &format);
    for (int from = format; application == GH_RUN_APPLICATION_ID && from > 0 && from < GH_RUN_FORMAT;
         from++) {
        char name[64];
        snprintf(name, sizeof name, "sql/from_format_%d.sql", from);
        result =
            result == SQLITE_OK ? sqlite3_exec(db, gh_embedded_find(name)->text, NULL, NULL, NULL) : result;
    }
    if (result == SQLITE_OK)
        result = sqlite3_exec(db, "PRAGMA query_only = ON", NULL, NULL, NULL);

    if (result != SQLITE_OK && result != SQLITE_NOTADB)
        return gh_fail(GH_ERR_IO, "cannot read '%s': %s", path, sqlite3_errstr(result));
    if (application != GH_RUN_APPLICATION_ID)
        return gh_fail(GH_ERR_FORMAT, "'%s' is not a gpuhost run file", path);
    if (format > GH_RUN_FORMAT)
        return gh_fail(GH_ERR_FORMAT,
                       "'%s' has run file format %d, and this gpuhost reads up to %d: upgrade it", path,
                       format, GH_RUN_FORMAT);
    sqlite3_set_authorizer(db, authorize, NULL);
    return GH_OK;
}

gh_status gh_reader_open(const char *path, gh_reader **out)
{
    *out = NULL;
    struct stat about;
    if (stat(path, &about) != 0)
        return gh_fail(GH_ERR_IO, "cannot open '%s': %s", path, strerror(errno));
    if (!S_ISREG(about.st_mode))
        return gh_fail(GH_ERR_FORMAT, "'%s' is not a file", path);

    sqlite3 *db;
    int result = gh_sqlite_open(path, SQLITE_OPEN_READONLY | SQLITE_OPEN_NOMUTEX, &db);
    gh_status status = result == SQLITE_OK
                           ? begin_reading(db, path)
                           : gh_fail(GH_ERR_IO, "cannot open '%s': %s", path, sqlite3_errstr(result));
    if (status == GH_OK)
        *out = (gh_reader *)db;
    else
        sqlite3_close(db);
    return status;
}

void gh_reader_close(gh_reader *reader)
{
    sqlite3_close_v2(connection(reader));
}

gh_status gh_query_open(gh_reader *reader, const char *sql, gh_query **out)
{
    *out = NULL;
    sqlite3 *db = connection(reader);
    sqlite3_stmt *first, *second = NULL;
    const char *rest;
    int result = sqlite3_prepare_v2(db, sql, -1, &first, &rest);
    gh_status status = GH_OK;
    if (result == SQLITE_AUTH || (first && !sqlite3_stmt_readonly(first)))
        status = gh_fail(GH_ERR_ARGUMENT, "run files are read-only, and this statement does more than read");
    else if (result != SQLITE_OK)
        status = gh_fail(result == SQLITE_ERROR ? GH_ERR_ARGUMENT : GH_ERR_IO, "%s", sqlite3_errmsg(db));
    else if (!first)
        status = gh_fail(GH_ERR_ARGUMENT, "the query is empty");
    else if ((result = sqlite3_prepare_v2(db, rest, -1, &second, NULL)) == SQLITE_NOMEM)
        status = gh_fail(GH_ERR_HOST_MEMORY, "%s", sqlite3_errstr(result));
    else if (result != SQLITE_OK || second)
        status =
            gh_fail(GH_ERR_ARGUMENT, "give one statement at a time; after the first comes '%.80s'", rest);

    sqlite3_finalize(second);
    if (status == GH_OK)
        *out = (gh_query *)first;
    else
        sqlite3_finalize(first);
    return status;
}

void gh_query_close(gh_query *query)
{
    sqlite3_finalize(statement(query));
}

gh_status gh_query_bind(gh_query *query, int32_t parameter, const gh_cell *value)
{
    sqlite3_stmt *target = statement(query);
    int result;
    if (value->type == GH_CELL_INTEGER)
        result = sqlite3_bind_int64(target, parameter + 1, value->integer);
    else if (value->type == GH_CELL_REAL)
        result = sqlite3_bind_double(target, parameter + 1, value->real);
    else if (value->type == GH_CELL_TEXT)
        result = sqlite3_bind_text(target, parameter + 1, value->text, value->text_bytes, SQLITE_TRANSIENT);
    else
        result = sqlite3_bind_null(target, parameter + 1);
    if (result != SQLITE_OK)
        return gh_fail(GH_ERR_ARGUMENT, "cannot bind parameter ?%d: %s", parameter + 1,
                       sqlite3_errstr(result));
    return GH_OK;
}

const char *gh_query_parameter_name(gh_query *query, int32_t parameter)
{
    return sqlite3_bind_parameter_name(statement(query), parameter + 1);
}

gh_status gh_query_step(gh_query *query, bool *has_row)
{
    int result = sqlite3_step(statement(query));
    *has_row = result == SQLITE_ROW;
    if (result != SQLITE_ROW && result != SQLITE_DONE)
        return gh_fail(GH_ERR_IO, "%s", sqlite3_errmsg(sqlite3_db_handle(statement(query))));
    return GH_OK;
}

int32_t gh_query_column_count(gh_query *query)
{
    return sqlite3_column_count(statement(query));
}

const char *gh_query_column_name(gh_query *query, int32_t column)
{
    const char *name = sqlite3_column_name(statement(query), column);
    return name ? name : "";
}

void gh_query_cell(gh_query *query, int32_t column, gh_cell *out)
{
    sqlite3_stmt *row = statement(query);
    switch (sqlite3_column_type(row, column)) {
    case SQLITE_NULL:
        *out = (gh_cell){.type = GH_CELL_NULL};
        break;
    case SQLITE_INTEGER:
        *out = (gh_cell){.type = GH_CELL_INTEGER, .integer = sqlite3_column_int64(row, column)};
        break;
    case SQLITE_FLOAT:
        *out = (gh_cell){.type = GH_CELL_REAL, .real = sqlite3_column_double(row, column)};
        break;
    default: {
        const char *text = (const char *)sqlite3_column_text(row, column);
        int32_t text_bytes = text ? sqlite3_column_bytes(row, column) : 0;
        *out = (gh_cell){.type = GH_CELL_TEXT, .text = text ? text : "", .text_bytes = text_bytes};
    }
    }
}
