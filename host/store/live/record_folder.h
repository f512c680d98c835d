/* The folder that a recording shares with its processes: the library, the hook, the settings and the spools.
 */
#pragma once
#include "base/spool.h"

#include <limits.h>

#define GH_RECORD_LIBRARY "libgpuhost-inject.so"
#define GH_RECORD_PYTHON "python"

typedef struct gh_path {
    char text[PATH_MAX];
} gh_path;

/* Empty if it would be too long. */
gh_path gh_path_in(const char *folder, const char *name);

/* Maps the folder's settings. With `locks`, others see the caller as the owner until it unmaps them. */
gh_status gh_record_settings_map(const char *folder, bool locks, gh_spool_settings **out);
void gh_record_settings_unmap(gh_spool_settings *settings);

/* Asks for a switched window to be so, and gives the count of switches. Safe in a signal handler. */
unsigned gh_record_settings_switch(gh_spool_settings *settings, bool opens);
