/* The SQL aggregate union_length(start, end): the length covered by at least one of the intervals. */
#pragma once
#include <sqlite3.h>

/* Returns a SQLite result code. */
int gh_register_union_length(sqlite3 *db);
