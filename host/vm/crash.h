/* Keeping the run when native code ends the process. */
#pragma once
#include <stdbool.h>

/* From now on SIGSEGV, SIGBUS, SIGFPE, SIGILL and SIGABRT, and a library's call of exit(), close the run as
 * failed and tell the user before they take their course. Call it from the main thread, after
 * gh_signals_install. */
bool gh_crash_install(void);
