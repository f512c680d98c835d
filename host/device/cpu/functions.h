/* The cpu device's entries for users' kernels (device/backend.h), whose PTX it runs. */
#pragma once
#include "device/backend.h"

gh_status gh_cpu_function_load(gh_backend_state *state, const gh_function_spec *spec,
                               gh_backend_function **out);
void gh_cpu_function_unload(gh_backend_state *state, gh_backend_function *function);
gh_status gh_cpu_function_launch(gh_backend_state *state, gh_backend_stream *stream,
                                 const gh_function_launch *launch, gh_backend_node **node);
gh_status gh_cpu_function_variable(gh_backend_state *state, gh_backend_function *function, const char *symbol,
                                   void **memory, size_t *size_bytes);
const gh_line_counts *gh_cpu_function_counts(const gh_backend_function *function, int32_t *count);
