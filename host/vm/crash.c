/* The thread that crashed may be in the middle of anything, so it only writes a message and waits. Another
 * thread closes the run. If that one needs a lock that the first holds, the file stays as last committed. */
#include "vm/crash.h"

#include "base/status.h"
#include "store/live/run.h"
#include "trace/writer.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { NAP_NS = 10 * 1000 * 1000, MOST_NAPS = 500, SIGNAL_STACK_BYTES = 256 << 10 };

static const struct {
    int number;
    const char *text;
} faults[] = {{SIGSEGV, "SIGSEGV (invalid memory access)"},
              {SIGBUS, "SIGBUS (invalid memory access)"},
              {SIGFPE, "SIGFPE (integer division by zero or overflow)"},
              {SIGILL, "SIGILL (illegal instruction)"},
              {SIGABRT, "SIGABRT (a library gave up)"}};
enum { FAULT_COUNT = sizeof faults / sizeof *faults };

static struct {
    pid_t process; /* the child of a fork has the handlers, but not the run */
    struct sigaction outer_actions[FAULT_COUNT];
    sem_t wake_rescuer;
    atomic_bool has_begun, is_rescued, is_over;
    int exit_code;
    char message[GH_MESSAGE_BYTES];
} crash;

/* These three are safe in a handler, which printf is not. */

static void append(const char *text)
{
    strncat(crash.message, text, sizeof crash.message - strlen(crash.message) - 1);
}

static void append_address(uintptr_t address)
{
    char digits[2 * sizeof address + 1] = "", *first = digits + sizeof digits - 1;
    do
        *--first = "0123456789abcdef"[address % 16];
    while (address /= 16);
    append("0x");
    append(first);
}

static void say(const char *start, const char *middle, const char *end)
{
    const char *parts[] = {"gpuhost: ", start, middle, end, "\n"};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        if (write(STDERR_FILENO, parts[i], strlen(parts[i])) < 0)
            return;
}

static void describe(const char *fault, const siginfo_t *info, const ucontext_t *context)
{
    append("crashed with ");
    append(fault);
    if (info->si_code <= 0) /* It was sent, so it has no place. */
        return;
    if (info->si_signo == SIGSEGV || info->si_signo == SIGBUS) {
        append(" at ");
        append_address((uintptr_t)info->si_addr);
    }
    struct dl_find_object found;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): registers are integers.
    if (_dl_find_object((void *)context->uc_mcontext.gregs[REG_RIP], &found) == 0) {
        const char *module = basename(found.dlfo_link_map->l_name);
        append(", in ");
        append(module[0] ? module : "gpuhost");
    }
}

static void *rescue(void *unused)
{
    while (sem_wait(&crash.wake_rescuer) != 0)
        continue;
    gh_run_abandon("failed", crash.exit_code, crash.message);
    crash.is_rescued = true;
    return unused;
}

/* Naps count only while the writer stands still, since it may be many seconds behind. */
static void wait_for(const atomic_bool *flag, int most_naps)
{
    for (int naps = 0; !*flag && naps < most_naps;) {
        size_t progress = gh_writer_progress();
        nanosleep(&(struct timespec){0, NAP_NS}, NULL);
        naps += gh_writer_progress() == progress;
    }
}

static void keep_run(int exit_code)
{
    say(crash.message, "", "");
    crash.exit_code = exit_code;
    sem_post(&crash.wake_rescuer);
    wait_for(&crash.is_rescued, MOST_NAPS);
    const char *path = gh_run_path();
    if (path && crash.is_rescued)
        say("the run is in '", path, "'");
    else if (path)
        say("what had been committed is in '", path, "' and its -wal file");
    crash.is_over = true;
}

/* Only the first thread to get here deals with the run. */
static bool is_first(void)
{
    if (getpid() != crash.process)
        return false;
    if (!atomic_exchange(&crash.has_begun, true))
        return true;
    wait_for(&crash.is_over, 2 * MOST_NAPS);
    return false;
}

static void on_fault(int number, siginfo_t *info, void *context)
{
    int fault = 0;
    while (faults[fault].number != number)
        fault++;
    if (is_first()) {
        describe(faults[fault].text, info, context);
        keep_run(128 + number);
    }
    /* A real fault comes again on return, so that a core dump or a sanitizer shows it as it was. */
    sigaction(number, &crash.outer_actions[fault], NULL);
    if (info->si_code <= 0)
        raise(number);
}

static void on_process_exit(int exit_code, void *unused)
{
    if (getpid() != crash.process)
        return;
    if (crash.has_begun) {
        wait_for(&crash.is_over, 2 * MOST_NAPS);
    } else if (gh_run_is_open() && is_first()) {
        snprintf(crash.message, sizeof crash.message, "a library ended the process with exit code %d",
                 exit_code);
        keep_run(exit_code);
    } else if (gh_run_gather() != GH_OK) {
        say("warning: ", gh_last_error(), "");
    }
}

bool gh_crash_install(void)
{
    static _Alignas(16) char signal_stack[SIGNAL_STACK_BYTES]; /* The fault may be the stack's overflow. */
    crash.process = getpid();
    pthread_t rescuer;
    if (sem_init(&crash.wake_rescuer, 0, 0) != 0 || pthread_create(&rescuer, NULL, rescue, NULL) != 0)
        return false;
    pthread_detach(rescuer);

    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    for (int i = 0; i < FAULT_COUNT; i++)
        sigaction(faults[i].number, &action, &crash.outer_actions[i]);
    return on_exit(on_process_exit, NULL) == 0;
}
