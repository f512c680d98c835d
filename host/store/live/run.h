/* What the rest of the host needs of the run, beyond the bindings. */
#pragma once
#include "bindings/run.h"
#include "store/live/timeline.h"

/* For a thread that is about to end the process: as gh_run_finish, with the facts of the ending. From then on
 * every other function that touches the run waits for ever. */
gh_status gh_run_abandon(const char *status, int exit_code, const char *error);

/* Safe in a signal handler. The path is that of the latest run, open or closed, and NULL before the first. */
bool gh_run_is_open(void);
const char *gh_run_path(void);

/* For the end of the process, when its own readers are closed: gh_place_gather on the latest run. */
gh_status gh_run_gather(void);

typedef gh_status (*gh_run_editor)(void *context, gh_run_file *file, gh_timeline *timeline);

/* For events that are not this process's: calls `edit` while nothing else can touch the run. */
gh_status gh_run_edit(gh_run_editor edit, void *context);
