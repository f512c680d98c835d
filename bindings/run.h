/* The run that this process records: the recorder joined to a run file. */
#pragma once
#include "bindings/base.h"

/* Fixes the time from which the run's events count, and returns it as nanoseconds since 1970. */
int64_t gh_run_start_clock(void);

/* Creates the file and starts the writer. Fails with GH_ERR_STATE if the file exists, unless `replace`. */
gh_status gh_run_open(const char *path, bool replace);

/* Store a fact of the `run` view, or a source file, and commit it. */
gh_status gh_run_set(const char *key, const char *value);
gh_status gh_run_add_source(const char *path, const char *role, const char *text, int32_t size_bytes);

/* Writes and commits what has been recorded so far. */
gh_status gh_run_commit(void);

/* Ends any capture, writes everything, stores the status and closes the file; the run is closed even if
 * that fails. Does nothing when no run is open. Any thread may call it. */
gh_status gh_run_finish(const char *status);
