/* A run file's place in its folder, and the logs that SQLite keeps beside it. */
#pragma once
#include "bindings/base.h"

#include <sqlite3.h>
#include <stddef.h>

/* Makes the file appear whole or not at all, with no log of an earlier file beside it. Fails with
 * GH_ERR_STATE if it exists, unless `replace`. */
gh_status gh_place_file(const char *path, bool replace, const void *bytes, size_t size_bytes);
/* With its logs. */
void gh_place_remove(const char *path);

bool gh_place_has_log(const char *path);
/* Moves the write-ahead log into the file, which then needs no writable folder to be read. It fails while
 * the file has a reader or cannot grow, and the two are then whole together. Gives SQLite's result. */
int gh_place_leave_log(sqlite3 *db);
/* Tries that again on a closed file, and gives its readers two seconds to finish. */
gh_status gh_place_gather(const char *path);
