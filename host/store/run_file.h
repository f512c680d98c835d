/* Writing a run file: rows in, transactions handled. Not thread-safe.
 *
 * The first failure sticks: later writes do nothing, and every function that returns a status reports it.
 * What was committed before stays in the file. */
#pragma once
#include "bindings/benchmark.h"

#include <sqlite3.h>

typedef struct gh_run_file gh_run_file;

/* The statements that take integers only; run_file.c lists their columns. */
typedef enum gh_row_kind {
    GH_ROW_SITE,
    GH_ROW_CAPTURE,
    GH_ROW_RANGE,
    GH_ROW_OP,
    GH_ROW_KERNEL,
    GH_ROW_TRANSFER,
    GH_ROW_API_CALL,
    GH_ROW_OVERHEAD,
    GH_ROW_ALLOCATION,
    GH_ROW_FREE,
    GH_ROW_MARK,
    GH_ROW_THREAD_NAME,
    GH_ROW_FRAME,
    GH_ROW_STACK_FRAME,
    GH_ROW_KIND_COUNT
} gh_row_kind;

/* Stored as NULL. */
#define GH_NULL INT64_MIN

/* For counts, of which a negative one is unknown. */
static inline int64_t gh_known_or_null(int64_t value)
{
    return value < 0 ? GH_NULL : value;
}

/* Binds the first `count` parameters, GH_NULL as NULL. */
void gh_bind_integers(sqlite3_stmt *statement, const int64_t *values, int count);

/* Creates the file, with the status "unfinished". Fails with GH_ERR_STATE if it exists, unless `replace`. */
gh_status gh_run_file_create(const char *path, bool replace, gh_run_file **out);
/* For a file that is thrown away unless it is closed: writes each page once, and never waits for the disk. */
void gh_run_file_skip_journal(gh_run_file *file);
/* Commits, and leaves a single file if it can (store/placing.h). Frees `file` whatever the result. */
gh_status gh_run_file_close(gh_run_file *file);

/* `values` starts with one entry for each of the statement's columns. */
void gh_run_file_add_row(gh_run_file *file, gh_row_kind kind, const int64_t *values);
void gh_run_file_add_metric(gh_run_file *file, gh_name name, double value, int64_t step, int64_t time_ns);
void gh_run_file_add_counter(gh_run_file *file, int64_t kernel_id, gh_name name, double value, gh_name unit);
void gh_run_file_add_source(gh_run_file *file, const char *path, const char *role, const char *text,
                            int32_t size_bytes);
void gh_run_file_add_benchmark(gh_run_file *file, const gh_benchmark *benchmark);
void gh_run_file_set(gh_run_file *file, const char *key, const char *value);

/* A copy of a stored source file, for free(); NULL if there is none. */
char *gh_run_file_source(gh_run_file *file, const char *path);

/* The value to store for a name, whose text the file then holds. */
int64_t gh_run_file_name(gh_run_file *file, gh_name name);

gh_status gh_run_file_status(const gh_run_file *file);
gh_status gh_run_file_commit(gh_run_file *file);
