/* Cutting a run file down in time, and writing what a query returns to a file, in bounded memory. */
#pragma once
#include "bindings/query.h"

/* Gives the reader three SQL functions of a time. in_window() tells whether a window holds the time.
 * next_window() and window_end() are the start and the end of the first window that ends after the time, or
 * NULL. `bounds_ns` is copied; it holds each window's start and end, in order and without overlaps. */
gh_status gh_reader_set_windows(gh_reader *reader, const int64_t *bounds_ns, int32_t window_count);

typedef struct gh_output gh_output;

/* Creates a file, which must not exist. Messages give a failure's cause, and leave it to the caller to name
 * the file. */
gh_status gh_output_open(const char *path, bool is_gzip, gh_output **out);
gh_status gh_output_write(gh_output *output, const char *bytes, int64_t size_bytes);
/* Puts the file on disk, and frees the output even if that fails. */
gh_status gh_output_close(gh_output *output);

/* Writes all rows of a query as JSON objects, a line each, with a comma before each but the output's first.
 *
 * Columns are members, and NULL ones are left out. Each column that is named like the first begins another
 * object, which is left out if that column is NULL. A name may be spelled:
 *   args.NAME  inside the member "args"; such columns come last in their object
 *   NAME:us    nanoseconds, to be written as microseconds with three decimals
 *   NAME:list  text that is written as it is if it holds only nested lists of whole numbers
 * Any other ending after a colon only tells two columns apart. */
gh_status gh_output_json_rows(gh_output *output, gh_query *query);
