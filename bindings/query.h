/* Read-only SQL on a run file. Nothing here can change a file or run code that it stores. */
#pragma once
#include "bindings/base.h"

typedef struct gh_reader gh_reader;
typedef struct gh_query gh_query;

enum { GH_CELL_NULL, GH_CELL_INTEGER, GH_CELL_REAL, GH_CELL_TEXT };

typedef struct gh_cell {
    int32_t type;
    int32_t text_bytes;
    int64_t integer;
    double real;
    const char *text; /* valid until the query's next step */
} gh_cell;

/* Refuses anything but a run file of a known format. All queries see the file as it was when opened. */
gh_status gh_reader_open(const char *path, gh_reader **out);
/* Accepts NULL. Queries may be closed before or after their reader. */
void gh_reader_close(gh_reader *reader);

/* Prepares exactly one statement. */
gh_status gh_query_open(gh_reader *reader, const char *sql, gh_query **out);
void gh_query_close(gh_query *query);

/* Parameters and columns count from 0. The value is copied. */
gh_status gh_query_bind(gh_query *query, int32_t parameter, const gh_cell *value);
/* With its colon. NULL for a bare question mark, and after the last parameter. */
const char *gh_query_parameter_name(gh_query *query, int32_t parameter);
gh_status gh_query_step(gh_query *query, bool *has_row);
int32_t gh_query_column_count(gh_query *query);
const char *gh_query_column_name(gh_query *query, int32_t column);
void gh_query_cell(gh_query *query, int32_t column, gh_cell *out);
