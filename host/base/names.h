/* The table of interned names (bindings/base.h) across a fork. */
#pragma once
#include "bindings/base.h"

/* Lock before a fork, and unlock after it in both processes, so that the child gets a whole table. */
void gh_names_lock(void);
void gh_names_unlock(void);
