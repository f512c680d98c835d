/* The table of files that the build embeds (cmake/Embed.cmake). */
#pragma once
#include "bindings/base.h"

extern const gh_embedded_file gh_embedded_files[];
extern const int32_t gh_embedded_file_count;
