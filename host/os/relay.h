/* Passes this process's signals on to its child, except those that have reached the child by themselves. */
#pragma once
#include <stdbool.h>
#include <sys/types.h>

/* Takes over SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM and SIGTERM. Call it before the fork, with
 * all signals blocked. On failure errno says why, and there is nothing to stop. */
bool gh_relay_start(void);

/* Has SIGUSR1 and SIGUSR2 go to this signal handler, and not to the child. NULL undoes that. */
void gh_relay_keep_user_signals(void (*handler)(int number));

/* Names the child, which then also gets the signals that came before it. */
void gh_relay_aim(pid_t child);

/* Gives the signals back. Returns the first SIGINT, SIGTERM or SIGHUP that came, or 0. */
int gh_relay_stop(void);
