/* Turning another tool's trace into a run file. A reader of one format describes the trace in a stage, whose
 * tables are those of host/store/sql/stage.sql, and gh_stage_write does the rest. */
#pragma once
#include "bindings/query.h"

/* A private database that spills to disk and leaves no file. It is closed and queried like any reader. */
gh_status gh_stage_open(gh_reader **out);
/* Makes an SQLite file visible as the schema "source". Neither it nor its folder is written to. */
gh_status gh_stage_attach(gh_reader *stage, const char *path);
/* Runs statements that have no parameters. */
gh_status gh_stage_execute(gh_reader *stage, const char *sql);

/* Prepares a statement that may write. */
gh_status gh_stage_prepare(gh_reader *stage, const char *sql, gh_query **out);
/* Runs it with the values that are bound, and makes it ready for the next ones. */
gh_status gh_stage_step(gh_query *statement);

/* Creates the run file, which must not exist. A failure may leave part of it. */
gh_status gh_stage_write(gh_reader *stage, const char *run_path);

/* Creates a folder inside `parent` that only this user can enter. The path is valid until the calling
 * thread's next call. */
gh_status gh_scratch_create(const char *parent, const char **path);
/* Removes such a folder with all that is in it, and follows no link. */
void gh_scratch_remove(const char *path);

/* Whether both paths exist and lead to one file. */
bool gh_path_is_same(const char *a, const char *b);
