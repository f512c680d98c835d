/* What a kernel on the CPU may reach besides its tensors: memory whose address the script has handled itself.
 */
#pragma once
#include "device/ptx/ptx.h"

/* A gh_ptx_reach's find_memory, whose context is a gh_bound_call. It gives a tensor whose address was asked
 * for, and if the call has an FFI pointer to other memory, any mapping of the process. */
bool gh_find_lent_memory(const void *call, uint64_t address, gh_ptx_memory *out);
