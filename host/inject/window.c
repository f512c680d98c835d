/* The windows in which this process records. */
#include "base/futex.h"
#include "bindings/trace.h"
#include "inject/injection.h"
#include "inject/spool_writer.h"

#include <pthread.h>
#include <signal.h>

atomic_uint gh_window_switches;

static pthread_mutex_t switching;
static atomic_int_least64_t opened_ns;

/* The spool's header tells of a failure to capture. */
void gh_window_switch(bool opens)
{
    pthread_mutex_lock(&switching);
    if (opens != (gh_window_switches % 2 == 1)) {
        if (opens) {
            gh_injection_collect(true);
            gh_capture_start();
            opened_ns = gh_clock_ns();
        } else {
            gh_capture_stop();
            gh_injection_collect(false);
        }
        gh_window_switches++;
        gh_futex_wake(&gh_window_switches);
    }
    pthread_mutex_unlock(&switching);
}

int64_t gh_window_start_ns(void)
{
    return opened_ns;
}

static void *follow_switches(void *unused)
{
    for (;;) {
        unsigned switches = gh_injection_settings->switches;
        gh_window_switch(switches % 2 == 1);
        gh_futex_wait(&gh_injection_settings->switches, switches, -1);
    }
    return unused;
}

/* The thread must take none of the program's signals. */
static void start_following(void)
{
    sigset_t all, original;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &original);
    pthread_t thread;
    int error = pthread_create(&thread, NULL, follow_switches, NULL);
    pthread_sigmask(SIG_SETMASK, &original, NULL);
    if (error)
        gh_spool_own_header()->error = error;
    else
        pthread_detach(thread);
}

/* Also runs in the child of a fork, which has the parent's state and none of its threads. */
void gh_window_begin(void)
{
    pthread_mutex_init(&switching, NULL);
    gh_window_switches = 0;
    gh_window_kind kind = gh_injection_settings->options.window;
    if (kind == GH_WINDOW_WHOLE || (kind == GH_WINDOW_SWITCHED && gh_injection_settings->switches % 2 == 1))
        gh_window_switch(true);
    if (kind == GH_WINDOW_SWITCHED)
        start_following();
}
