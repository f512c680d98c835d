/* What the two halves of an import share: stage.c fills a stage, and stage_write.c empties it. */
#pragma once
#include "bindings/import.h"

#include <sqlite3.h>

/* GH_OK if `result`, from a call on `db`, is no error. */
gh_status gh_stage_check(sqlite3 *db, int result);
