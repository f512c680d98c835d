/* What the writer and the reader of run files share. */
#pragma once
#include <sqlite3.h>
#include <stddef.h>

enum {
    GH_RUN_APPLICATION_ID = 0x47505548, /* "GPUH" */
    GH_RUN_FORMAT = 7,                  /* user_version */
    GH_BUSY_MS = 10000, /* the longest wait for a lock; closing holds one while the disk catches up */
};

/* The URI of a file, whatever its name, for sqlite3_free; NULL when host memory runs out. */
static inline char *gh_sqlite_uri(const char *path, const char *parameters)
{
    sqlite3_str *uri = sqlite3_str_new(NULL);
    sqlite3_str_appendall(uri, path[0] == '/' ? "file://" : "file:./");
    for (const char *at = path; *at; at++)
        if (*at == '%' || *at == '?' || *at == '#')
            sqlite3_str_appendf(uri, "%%%02x", *at);
        else
            sqlite3_str_append(uri, at, 1);
    sqlite3_str_appendall(uri, parameters);
    return sqlite3_str_finish(uri);
}

/* sqlite3_open_v2, except that the path is always a file's name, never a URI or ":memory:". */
int gh_sqlite_open(const char *path, int flags, sqlite3 **db);
