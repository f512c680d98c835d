/* Captures, ranges, marks and metrics. Any thread may record; one thread starts and stops captures. */
#pragma once
#include "bindings/base.h"

/* Both need a run (bindings/run.h). Stopping ends every open span at that moment. */
gh_status gh_capture_start(void);
gh_status gh_capture_stop(void);

/* Nested ranges. The stack is kept outside captures too, so a capture includes the ranges already open. */
gh_status gh_range_push(gh_name name);
gh_status gh_range_pop(void);

/* Ranges that may overlap others. One that starts outside a capture is not recorded. */
int64_t gh_range_start(gh_name name);
void gh_range_end(int64_t id);

void gh_mark(gh_name name);

/* Recorded inside and outside captures. A negative step means none. */
void gh_metric(gh_name name, double value, int64_t step);

/* A function's symbol, demangled and without a version such as "@@GLIBC_2.34". */
gh_name gh_symbol_name(const char *symbol);
