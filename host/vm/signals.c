#include "vm/signals.h"

#include "base/interrupt.h"
#include "base/names.h"
#include "bindings/system.h"
#include "os/scratch.h"
#include "store/live/run.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TICK_NS = 25000000, GRACE_TICKS = 40, PATIENCE_TICKS = 80 };
/* Launchers and timeout deliver one signal twice, so a SIGINT this soon after one is no second Ctrl-C. */
enum { ECHO_TICKS = 8 };

static sem_t signalled;
static void (*_Atomic nudge_lua)(void);
static atomic_bool awaits_saving, is_insistent;
static atomic_int_least64_t first_signal_ns;
static _Atomic(gh_name) draft;

static void on_signal(int number)
{
    int saved_errno = errno;
    if (!gh_interrupt_pending()) {
        first_signal_ns = gh_clock_ns();
        is_insistent = false;
    } else if (number == SIGINT && gh_clock_ns() - first_signal_ns > (int64_t)ECHO_TICKS * TICK_NS) {
        is_insistent = true;
    }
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
    for (int64_t ticks = 1; nudge_lua && gh_interrupt_pending() == SIGINT; ticks++) {
        tick();
        bool is_repeated = sem_trywait(&signalled) == 0;
        if (ticks == PATIENCE_TICKS)
            dprintf(STDERR_FILENO, "\ngpuhost: waiting for a call to return; Ctrl-C again ends gpuhost\n");
        else if (ticks > PATIENCE_TICKS && is_repeated)
            break;
    }
    return gh_interrupt_pending() == 0;
}

/* Gives the script a second to end in, from when it has saved its work or the user has given up on that. */
static void wait_for_script(void)
{
    for (int64_t ticks = 1, deadline = GRACE_TICKS; ticks <= deadline; ticks++) {
        tick();
        if (!awaits_saving || is_insistent)
            continue;
        deadline = ticks + GRACE_TICKS;
        if (ticks == ECHO_TICKS + 1)
            dprintf(STDERR_FILENO, "gpuhost: saving the last whole step; Ctrl-C now quits without that\n");
    }
}

static void remove_draft(void)
{
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s.%d.partial", gh_name_text(draft), (int)getpid());
    if (draft)
        unlink(path);
}

static void *watch(void *unused)
{
    while (sem_wait(&signalled) != 0 || is_answered())
        continue;
    int number = gh_interrupt_pending();
    wait_for_script();
    if (awaits_saving)
        dprintf(STDERR_FILENO, "gpuhost: the last whole step was not saved\n");
    gh_status status = gh_run_abandon("interrupted", 128 + number, "interrupted");
    if (number != SIGPIPE && status == GH_OK && gh_run_path())
        dprintf(STDERR_FILENO, "gpuhost: interrupted (the run is in '%s')\n", gh_run_path());
    else if (number != SIGPIPE)
        dprintf(STDERR_FILENO, "gpuhost: %s\n", status == GH_OK ? "interrupted" : gh_last_error());
    gh_scratch_abandon();
    remove_draft();
    _exit(128 + number);
}

void gh_signals_survive(void (*nudge)(void))
{
    nudge_lua = nudge;
}

void gh_signals_await_saving(bool awaits)
{
    awaits_saving = awaits;
}

void gh_signals_note_draft(gh_name path)
{
    draft = gh_name_unfiltered(path);
}

void gh_signals_follow_child(int32_t wait_status)
{
    if (wait_status != -1 && WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGINT) {
        gh_signals_block(false);
        raise(SIGINT);
        gh_signals_block(true);
    }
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

    /* All later threads inherit this mask. That leaves the watchdog to take the signals, which so disturb no
     * call of a library or of the script. */
    gh_signals_block(true);
    return true;
}
