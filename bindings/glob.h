/* The paths that match a shell's pattern. */
#pragma once
#include "bindings/base.h"

typedef struct gh_glob gh_glob;

/* No match is no failure. */
gh_status gh_glob_open(const char *pattern, gh_glob **out);
/* In no order; NULL past the last. */
const char *gh_glob_path(const gh_glob *matches, int64_t index);
void gh_glob_close(gh_glob *matches);
