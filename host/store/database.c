#include "bindings/database.h"

#include "base/status.h"
#include "store/format.h"

static int run_statement(sqlite3 *db, const char **sql, const char *argument)
{
    sqlite3_stmt *statement;
    int result = sqlite3_prepare_v2(db, *sql, -1, &statement, sql);
    if (result != SQLITE_OK || !statement)
        return result;
    if (sqlite3_bind_parameter_count(statement) > 0)
        sqlite3_bind_text(statement, 1, argument, -1, SQLITE_STATIC);
    while (sqlite3_step(statement) == SQLITE_ROW)
        continue;
    return sqlite3_finalize(statement);
}

gh_status gh_database_edit(const char *path, const char *sql, const char *argument)
{
    sqlite3 *db;
    int result = gh_sqlite_open(path, SQLITE_OPEN_READWRITE, &db);
    while (result == SQLITE_OK && *sql)
        result = run_statement(db, &sql, argument);
    gh_status status =
        result == SQLITE_OK ? GH_OK : gh_fail(GH_ERR_IO, "cannot change '%s': %s", path, sqlite3_errmsg(db));
    sqlite3_close(db);
    return status;
}

typedef struct verification {
    sqlite3 *db;
    const char *path;
    gh_status status;
} verification;

/* Takes a row of verify_copies.sql. Other failures, such as a full disk, say nothing about the file. */
static int copy_table(void *context, int count, char **values, char **names)
{
    verification *v = context;
    int result = sqlite3_exec(v->db, values[1], NULL, NULL, NULL);
    if (result == SQLITE_CONSTRAINT || result == SQLITE_MISMATCH || result == SQLITE_CORRUPT)
        v->status = gh_fail(GH_ERR_FORMAT, "'%s' is damaged in its table %s: %s", v->path, values[0],
                            sqlite3_errmsg(v->db));
    return result;
}

/* Takes a row of PRAGMA foreign_key_check: a table, a rowid and the table that the row refers to. */
static int note_broken_reference(void *context, int count, char **values, char **names)
{
    verification *v = context;
    v->status = gh_fail(GH_ERR_FORMAT, "'%s' is damaged in its table %s: a row refers to no row of %s",
                        v->path, values[0], values[2]);
    return SQLITE_CONSTRAINT;
}

/* The file's own definitions may be older, or damaged too, so its rows are copied into today's schema. */
gh_status gh_run_file_verify(const char *path)
{
    verification v = {.path = path};
    char *uri = gh_sqlite_uri(path, "?mode=ro");
    char *setup =
        sqlite3_mprintf("PRAGMA trusted_schema = OFF; PRAGMA foreign_keys = OFF; ATTACH %Q AS checked;"
                        "BEGIN; %s",
                        uri, gh_embedded_find("sql/schema.sql")->text);
    int result = uri && setup ? sqlite3_open_v2("", &v.db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_URI, NULL)
                              : SQLITE_NOMEM;
    if (result == SQLITE_OK)
        result = sqlite3_exec(v.db, setup, NULL, NULL, NULL);
    if (result == SQLITE_OK)
        result = sqlite3_exec(v.db, gh_embedded_find("sql/verify_copies.sql")->text, copy_table, &v, NULL);
    if (result == SQLITE_OK)
        sqlite3_exec(v.db, "PRAGMA main.foreign_key_check", note_broken_reference, &v, NULL);
    sqlite3_close(v.db);
    sqlite3_free(setup);
    sqlite3_free(uri);
    return v.status;
}
