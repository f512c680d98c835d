#pragma once
#include <sqlite3.h>

/* Adds the aggregate add_up(N, KEY..., VALUE...), which groups rows by N integer keys in a hash table, where
 * GROUP BY would sort every row. It returns a blob of doubles, which gpuhost.runfile.sums reads. The groups
 * are in order of their keys. Each has its count of rows, its keys (-infinity for NULL), and for each value
 * the count of those that are not NULL, their sum and the greatest. Returns an SQLite result code. */
int gh_register_add_up(sqlite3 *db);
