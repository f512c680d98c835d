/* The calling thread's open operators, and the costs that they gather (bindings/dispatch.h). */
#pragma once
#include "base/event.h"

/* The name of the innermost operator being recorded, or 0. */
gh_name gh_op_current(void);

/* Adds a kernel's cost to the innermost operator. An operator with matrix products counts their FLOPs
 * alone, as MFU does; any other counts those of all its kernels. */
void gh_op_charge(gh_cost cost, bool is_product);
