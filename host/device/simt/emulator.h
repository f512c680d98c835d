/* The cpu device's entries for users' kernels (device/backend.h). An image is a module (module.hpp). */
#pragma once
#include "device/backend.h"

gh_status gh_emulator_load(gh_backend_state *state, const void *image, size_t size_bytes, const char *symbol,
                           gh_backend_function **out);
void gh_emulator_unload(gh_backend_state *state, gh_backend_function *function);
gh_status gh_emulator_launch(gh_backend_state *state, gh_backend_stream *stream,
                             const gh_function_launch *launch, gh_backend_node **node);
