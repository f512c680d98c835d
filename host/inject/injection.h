/* The library that gpuhost record has NVTX and the CUDA driver load into a program. Either may come first. */
#pragma once
#include "base/spool.h"

#define GH_ENTRY_POINT __attribute__((visibility("default")))

/* Whether this process is being recorded. The first call, and the first after a fork, sets that up. */
bool gh_injection_start(void);

/* Valid once it has started. */
extern gh_spool_settings gh_injection_settings;

/* cuda_calls.c: the sink's write_activities, which leaves out what was launched outside the windows. */
gh_status gh_injection_write_activities(void *unused, const gh_activity *activities, size_t count);
