/* The calling thread's open operators, and the costs that they gather (bindings/dispatch.h). */
#pragma once
#include "base/event.h"

/* The name of the innermost operator being recorded, or 0. */
gh_name gh_op_current(void);

/* Gives a stack to the next operator that begins, unless one ends first or that one has no source line. */
void gh_op_expect_stack(gh_stack_id stack);

/* Adds a kernel's cost to the innermost operator. An operator with matrix products counts their FLOPs
 * alone, as MFU does; any other counts those of all its kernels. product_type is 0 for any other kernel. */
void gh_op_charge(gh_cost cost, gh_name product_type);

/* The operators of one graph. In its capture they get negative ids, which stand for those of its latest
 * replay. All zero is an empty series. */
typedef struct gh_op_series {
    struct gh_op_series *next;
    int64_t first, count;   /* of the ids' absolute values */
    int64_t replayed_first; /* 0 unless the latest replay was traced */
} gh_op_series;

void gh_op_series_add(gh_op_series *series, int64_t id);
void gh_op_series_remove(gh_op_series *series);
/* Call it before each replay. */
void gh_op_series_renew(gh_op_series *series, bool is_traced);
/* The id under which the trace knows an operator, or 0. */
int64_t gh_op_series_resolve(int64_t id);
