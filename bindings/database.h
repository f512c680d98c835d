/* Work on a whole SQLite file, by its path. */
#pragma once
#include "bindings/base.h"

/* Runs the statements in `sql` on a file that this process made and has closed, with `argument` as the text
 * of each statement's parameter, if it has one. A transaction that they leave open is rolled back. */
gh_status gh_database_edit(const char *path, const char *sql, const char *argument);

/* Has SQLite check every row of a run file, of any format, against the rules of schema.sql. Fails only if it
 * finds damage; a file that could not be checked passes. */
gh_status gh_run_file_verify(const char *path);
