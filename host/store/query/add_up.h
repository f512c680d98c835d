#pragma once
#include <sqlite3.h>

/* Adds the aggregate add_up(N, KEY..., VALUE...), which groups integers by the first N of them in a hash
 * table, where GROUP BY would sort every row. It returns a JSON list with a list for each group: its keys,
 * its count of rows, and then for each value the count of those that are not NULL, their sum, the least and
 * the greatest. Returns an SQLite result code. */
int gh_register_add_up(sqlite3 *db);
