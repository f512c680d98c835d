/* Each of these adds an SQL aggregate, and returns an SQLite result code. */
#pragma once
#include <sqlite3.h>

/* add_up(N, KEY..., VALUE...) groups rows by N integer keys in a hash table, where GROUP BY would sort every
 * row. It returns a blob of doubles, which gpuhost.runfile.sums reads. The groups are in order of their keys.
 * Each has its count of rows, its keys (-infinity for NULL), and for each value the count of those that are
 * not NULL, their sum and the greatest. */
int gh_register_add_up(sqlite3 *db);

/* union_length(start, end) is the time that at least one of the rows covers. */
int gh_register_union_length(sqlite3 *db);
