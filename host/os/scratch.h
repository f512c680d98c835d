/* What the rest of the host needs of temporary folders, beyond the bindings. */
#pragma once
#include "bindings/import.h"

/* For a thread that is about to end the process: removes every folder that gh_scratch_create made. From then
 * on, creating or removing one waits for ever. */
void gh_scratch_abandon(void);
