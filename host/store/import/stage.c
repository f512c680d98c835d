#include "store/import/stage.h"

#include "base/status.h"
#include "store/format.h"

enum { STEPS_BETWEEN_SIGNAL_CHECKS = 10000 };

gh_status gh_stage_check(sqlite3 *db, int result)
{
    if (result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE)
        return GH_OK;
    return gh_fail(result == SQLITE_INTERRUPT ? GH_ERR_INTERRUPTED : GH_ERR_IO, "%s", sqlite3_errmsg(db));
}

static int is_interrupted(void *unused)
{
    return gh_interrupt_signal() != 0;
}

gh_status gh_stage_execute(gh_reader *stage, const char *sql)
{
    sqlite3 *db = (sqlite3 *)stage;
    return gh_stage_check(db, sqlite3_exec(db, sql, NULL, NULL, NULL));
}

gh_status gh_stage_format(sqlite3 *db, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    char *sql = sqlite3_vmprintf(format, values);
    va_end(values);
    gh_status status = sql ? gh_stage_execute((gh_reader *)db, sql)
                           : gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a statement");
    sqlite3_free(sql);
    return status;
}

gh_status gh_stage_open(gh_reader **out)
{
    *out = NULL;
    sqlite3 *db;
    int result =
        sqlite3_open_v2("", &db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, NULL);
    gh_status status = gh_stage_check(db, result);
    if (status == GH_OK) {
        sqlite3_db_config(db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
        sqlite3_db_config(db, SQLITE_DBCONFIG_DQS_DML, 0, NULL);
        sqlite3_progress_handler(db, STEPS_BETWEEN_SIGNAL_CHECKS, is_interrupted, NULL);
        status = gh_stage_execute((gh_reader *)db, gh_embedded_find("sql/stage.sql")->text);
    }
    if (status == GH_OK)
        *out = (gh_reader *)db;
    else
        sqlite3_close(db);
    return status;
}

gh_status gh_stage_prepare(gh_reader *stage, const char *sql, gh_query **out)
{
    sqlite3 *db = (sqlite3 *)stage;
    sqlite3_stmt *statement;
    int result = sqlite3_prepare_v2(db, sql, -1, &statement, NULL);
    *out = (gh_query *)statement;
    return gh_stage_check(db, result);
}

gh_status gh_stage_step(gh_query *statement)
{
    sqlite3_stmt *prepared = (sqlite3_stmt *)statement;
    gh_status status = gh_stage_check(sqlite3_db_handle(prepared), sqlite3_step(prepared));
    sqlite3_reset(prepared);
    return status;
}

gh_status gh_stage_attach(gh_reader *stage, const char *path)
{
    /* Without "immutable", reading a file in WAL mode creates two more beside it. */
    char *uri = gh_sqlite_uri(path, "?mode=ro&immutable=1");
    gh_status status = uri ? gh_stage_format((sqlite3 *)stage, "ATTACH %Q AS source", uri)
                           : gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a path");
    sqlite3_free(uri);
    return status;
}
