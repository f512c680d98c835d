#pragma once
#include <sqlite3.h>

/* Adds two SQL functions, and returns an SQLite result code.
 *
 * The window function lane(start_ns, end_ns) takes rows in order of their start. It puts each span in the
 * first lane that is free, and returns twice that lane's number, plus 1 if the lane is new.
 *
 * The aggregate peak_changes(start_ns, end_ns, bytes) condenses allocations, given in any order, to a JSON
 * list of {time_ns, bytes}. A row of 0 bytes is a boundary. The list's running sum equals that of the
 * allocations at each boundary, and first reaches the same peak at the same time between boundaries. */
int gh_register_time_functions(sqlite3 *db);
