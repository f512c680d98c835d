/* The table of interned names (bindings/base.h): its filter, and forks. */
#pragma once
#include "bindings/base.h"

/* The filter sees each text once. It sets *shown to what is to be interned in its place, for free(), or to
 * NULL, and gives false when host memory runs out. Set it before there is any name. */
void gh_names_set_filter(bool (*filter)(const char *text, char **shown));
/* Lock before a fork, and unlock after it in both processes, so that the child gets a whole table. */
void gh_names_lock(void);
void gh_names_unlock(void);
