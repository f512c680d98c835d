/* Pushed ranges as NVTX has them: each domain nests on its own, so the ranges of two may cross. A process
 * uses either these or gh_range_push and gh_range_pop. */
#pragma once
#include "bindings/base.h"

/* Both give the range's level in its domain, from 0, or -1 if it cannot be pushed or none is open. */
int32_t gh_domain_push(gh_name domain, gh_name name);
int32_t gh_domain_pop(gh_name domain);

/* A push by PyTorch's profiler, in the default domain. `sequence` is as in base/torch_names.h. */
int32_t gh_domain_push_torch(gh_name name, int64_t sequence);
/* Whether one of those is open on this thread. */
bool gh_domain_is_in_torch(void);
