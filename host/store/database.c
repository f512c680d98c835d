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
