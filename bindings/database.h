/* Changes to a SQLite file that this process made and has closed. */
#pragma once
#include "bindings/base.h"

/* Runs the statements in `sql` on an existing file, with `argument` as the text of each one's parameter, if
 * it has one. A transaction that they leave open is rolled back. */
gh_status gh_database_edit(const char *path, const char *sql, const char *argument);
