/* The library that gpuhost record has NVTX, the CUDA driver and its hook for PyTorch load into a program. Any
 * of them may come first. */
#pragma once
#include "base/spool.h"

#define GH_ENTRY_POINT __attribute__((visibility("default")))

/* Whether this process is being recorded. The first call, and the first after a fork, sets that up. */
bool gh_injection_start(void);

/* Valid once it has started. */
extern const gh_spool_settings *gh_injection_settings;

/* window.c: starts recording now, or sees to it that something will. */
void gh_window_begin(void);
/* Any thread may call it. It does nothing if the window is so already. */
void gh_window_switch(bool opens);
/* When the open window was opened. */
int64_t gh_window_start_ns(void);
/* How often this process's window has opened or closed, so odd while it is open. A futex. */
extern atomic_uint gh_window_switches;

/* cuda_calls.c: says whether a window is open, before it opens and after it has closed. */
void gh_injection_collect(bool is_wanted);
/* The sink's write_activities, which leaves out what was launched outside the windows. */
gh_status gh_injection_write_activities(void *unused, const gh_activity *activities, size_t count);

/* nvtx_calls.c: nvtxRangePushA and nvtxRangePop. */
int gh_injection_push(const char *text);
int gh_injection_pop(void);

/* torch_calls.c: pushes the operator or range if PyTorch's profiler wrote this text, and gives its level. */
bool gh_injection_push_torch(const char *text, int *level);
