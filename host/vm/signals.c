#include "vm/signals.h"

#include "base/interrupt.h"
#include "bindings/system.h"
#include "store/scratch.h"
#include "vm/run.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum { TICK_NS = 25000000, GRACE_TICKS = 40, PATIENCE_TICKS = 80 };

static sem_t signalled;
static void (*_Atomic nudge_lua)(void);

static void on_signal(int number)
{
    int saved_errno = errno;
    if (nudge_lua && number != SIGINT)
        gh_interrupt_withdraw(SIGINT);
    gh_interrupt_request(number);
    sem_post(&signalled);
    errno = saved_errno;
}

static void tick(void)
{
    for (struct timespec left = {0, TICK_NS}; nanosleep(&left, &left) != 0;)
        continue;
    if (nudge_lua && gh_interrupt_signal())
        nudge_lua();
}

/* Whether the REPL takes the flag down before its user gives up. */
static bool is_answered(void)
{
    for (int64_t ticks = 1; nudge_lua && gh_interrupt_signal() == SIGINT; ticks++) {
        tick();
        bool is_repeated = sem_trywait(&signalled) == 0;
        if (ticks == PATIENCE_TICKS)
            dprintf(STDERR_FILENO, "\ngpuhost: waiting for a call to return; Ctrl-C again ends gpuhost\n");
        else if (ticks > PATIENCE_TICKS && is_repeated)
            break;
    }
    return gh_interrupt_signal() == 0;
}

static void *watch(void *unused)
{
    while (sem_wait(&signalled) != 0 || is_answered())
        continue;
    int number = gh_interrupt_signal();
    for (int ticks = 0; ticks < GRACE_TICKS; ticks++)
        tick();
    gh_status status = gh_run_abandon("interrupted", 128 + number, "interrupted");
    if (number != SIGPIPE && status == GH_OK && gh_run_path())
        dprintf(STDERR_FILENO, "gpuhost: interrupted (the run is in '%s')\n", gh_run_path());
    else if (number != SIGPIPE)
        dprintf(STDERR_FILENO, "gpuhost: %s\n", status == GH_OK ? "interrupted" : gh_last_error());
    gh_scratch_abandon();
    _exit(128 + number);
}

void gh_signals_survive(void (*nudge)(void))
{
    nudge_lua = nudge;
}

void gh_signals_block(bool blocked)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGHUP);
    pthread_sigmask(blocked ? SIG_BLOCK : SIG_UNBLOCK, &signals, NULL);
}

bool gh_signals_install(void)
{
    pthread_t watchdog;
    if (sem_init(&signalled, 0, 0) != 0 || pthread_create(&watchdog, NULL, watch, NULL) != 0)
        return false;
    pthread_detach(watchdog);

    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART}, hangup;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGPIPE, &action, NULL);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* nohup stays in force. */
        sigaction(SIGHUP, &action, NULL);
    signal(SIGXFSZ, SIG_IGN); /* A write past the file size limit then fails like any other. */

    /* Any handler, even an empty one, can corrupt the heap if it interrupts a matrix product (oneDNN 2.6).
     * All later threads inherit this mask, which leaves the watchdog to take the signals. */
    gh_signals_block(true);
    return true;
}
