/* Ranges and marks as NVTX calls, for Nsight and other tools. Any thread may call these. They do nothing in
 * a build without the CUDA toolkit. */
#pragma once
#include "bindings/base.h"

void gh_nvtx_push(gh_name name);
void gh_nvtx_pop(void);
void gh_nvtx_mark(gh_name name);

/* `id` is the recorder's. */
void gh_nvtx_start(gh_name name, int64_t id);
void gh_nvtx_end(int64_t id);
