/* Writing a run file: rows in, transactions handled. Not thread-safe.
 *
 * The first failure sticks: later writes do nothing, and every function that returns a status reports it.
 * What was committed before stays in the file. */
#pragma once
#include "bindings/benchmark.h"
#include "store/rows.h"

/* Creates the file, with the status "unfinished". Fails with GH_ERR_STATE if it exists, unless `replace`. */
gh_status gh_run_file_create(const char *path, bool replace, gh_run_file **out);
/* For a file that is thrown away unless it is closed: writes each page once, and never waits for the disk. */
void gh_run_file_skip_journal(gh_run_file *file);
/* Commits, and leaves a single file if it can (store/placing.h). Frees `file` whatever the result. */
gh_status gh_run_file_close(gh_run_file *file);

/* store/rows.h declares the functions for the tables of integers. */
void gh_run_file_end_allocation(gh_run_file *file, int64_t id, int64_t end_ns);
/* Those with this id or a higher one. */
void gh_run_file_drop_captures(gh_run_file *file, int64_t first_id);
void gh_run_file_add_metric(gh_run_file *file, gh_name name, double value, int64_t step, int64_t time_ns);
void gh_run_file_add_counter(gh_run_file *file, int64_t kernel_id, gh_name name, double value, gh_name unit);
void gh_run_file_add_source(gh_run_file *file, const char *path, const char *role, const char *text,
                            int32_t size_bytes);
void gh_run_file_add_benchmark(gh_run_file *file, const gh_benchmark *benchmark);
void gh_run_file_set(gh_run_file *file, const char *key, const char *value);

/* A copy of a stored source file, for free(); NULL if there is none. */
char *gh_run_file_source(gh_run_file *file, const char *path);

gh_status gh_run_file_status(const gh_run_file *file);
gh_status gh_run_file_commit(gh_run_file *file);
