#include "bindings/child.h"

#include "base/status.h"
#include "bindings/record.h"
#include "os/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { CANNOT_EXECUTE = 126, NOT_FOUND = 127 };

static struct {
    sigset_t blocked, ignored;
} inherited;

static struct {
    pid_t process;
    atomic_int_least64_t changed_ns;
    sem_t changed;
    struct sigaction replaced; /* for SIGCHLD */
    int output;                /* the end of its pipe that is read, or -1 */
} child = {.output = -1};

/* Runs before main changes them. */
__attribute__((constructor)) static void note_inherited_signals(void)
{
    sigprocmask(SIG_BLOCK, NULL, &inherited.blocked);
    sigemptyset(&inherited.ignored);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            sigaddset(&inherited.ignored, number);
    }
}

static void on_change(int unused)
{
    int saved_errno = errno;
    child.changed_ns = gh_clock_ns();
    sem_post(&child.changed);
    errno = saved_errno;
}

/* Tells the parent why, if it fails. */
static _Noreturn void execute(const char *const *words, pid_t parent, int channel, int output)
{
    if (output >= 0) {
        dup2(output, STDOUT_FILENO);
        dup2(output, STDERR_FILENO);
    }
    for (int number = 1; number < NSIG; number++)
        signal(number, sigismember(&inherited.ignored, number) ? SIG_IGN : SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigprocmask(SIG_SETMASK, &inherited.blocked, NULL);
    if (getppid() == parent)
        execvp(words[0], (char *const *)words);
    int error = errno;
    _exit(write(channel, &error, sizeof error) < 0);
}

static gh_status refuse(const char *program, int error, int32_t *exit_code)
{
    *exit_code = error == ENOENT ? NOT_FOUND : CANNOT_EXECUTE;
    bool was_searched = error == ENOENT && !strchr(program, '/');
    return gh_fail(GH_ERR_IO, "cannot run '%s': %s", program,
                   was_searched ? "it is not on the PATH" : strerror(error));
}

static int obstacle_to(const char *path)
{
    struct stat about;
    return stat(path, &about) != 0 || access(path, X_OK) != 0 ? errno : S_ISDIR(about.st_mode) ? EISDIR : 0;
}

gh_status gh_record_find(const char *program, int32_t *exit_code)
{
    const char *folder = getenv("PATH");
    int error = strchr(program, '/') || !program[0] ? obstacle_to(program) : ENOENT;
    for (folder = folder ? folder : "/bin:/usr/bin"; program[0] && !strchr(program, '/') && error; folder++) {
        char path[PATH_MAX];
        int length = (int)strcspn(folder, ":");
        snprintf(path, sizeof path, "%.*s%s%s", length, folder, length ? "/" : "", program);
        error = access(path, F_OK) == 0 ? obstacle_to(path) : error;
        if (!*(folder += length))
            break;
    }
    return error ? refuse(program, error, exit_code) : GH_OK;
}

/* Returns 0 or an errno. */
static int fork_and_execute(const char *const *words, int output)
{
    int channel[2];
    if (pipe2(channel, O_CLOEXEC) != 0)
        return errno;
    pid_t parent = getpid();
    child.process = fork();
    if (child.process == 0)
        execute(words, parent, channel[1], output);
    int error = child.process < 0 ? errno : 0;
    if (!error)
        gh_relay_aim(child.process);
    close(channel[1]);
    if (!error)
        (void)!read(channel[0], &error, sizeof error);
    close(channel[0]);
    return error;
}

/* The child is reaped last, so that no signal goes to a later process with its id. Returns as gh_relay_stop.
 */
static int part_from_child(void)
{
    sigaction(SIGCHLD, &child.replaced, NULL);
    int stop_signal = gh_relay_stop();
    if (child.process > 0)
        waitpid(child.process, NULL, 0);
    return stop_signal;
}

static gh_status start(const char *const *words, int output, int32_t *exit_code)
{
    child.process = 0;
    child.changed_ns = 0;
    sem_init(&child.changed, 0, 0);
    sigset_t all, original;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &original);
    int error = gh_relay_start() ? 0 : errno;
    if (!error) {
        struct sigaction action = {.sa_handler = on_change, .sa_flags = SA_RESTART | SA_NOCLDSTOP};
        sigaction(SIGCHLD, &action, &child.replaced);
        if ((error = fork_and_execute(words, output)))
            part_from_child();
    }
    pthread_sigmask(SIG_SETMASK, &original, NULL);
    return error ? refuse(words[0], error, exit_code) : GH_OK;
}

gh_status gh_child_start(const char *const *words, bool pipes_output, int32_t *exit_code)
{
    if (child.output >= 0)
        close(child.output);
    child.output = -1;
    if (!pipes_output)
        return start(words, -1, exit_code);
    int output[2];
    if (pipe2(output, O_CLOEXEC) != 0)
        return refuse(words[0], errno, exit_code);
    child.output = output[0];
    fcntl(child.output, F_SETFL, O_NONBLOCK);
    gh_status status = start(words, output[1], exit_code);
    close(output[1]);
    return status;
}

int32_t gh_child_read(char *buffer, int32_t capacity)
{
    ssize_t count = child.output < 0 ? 0 : read(child.output, buffer, (size_t)capacity);
    return count > 0 ? (int32_t)count : 0;
}

bool gh_child_wait(int64_t patience_ns, gh_child_end *out)
{
    int64_t deadline_ns = gh_clock_ns() + patience_ns;
    struct timespec deadline = {deadline_ns / 1000000000, deadline_ns % 1000000000};
    sem_clockwait(&child.changed, CLOCK_MONOTONIC, &deadline);
    siginfo_t end = {0};
    if (waitid(P_PID, (id_t)child.process, &end, WEXITED | WNOHANG | WNOWAIT) == 0 && end.si_pid == 0)
        return false;
    out->signal = end.si_code == CLD_EXITED ? 0 : end.si_status;
    out->exit_code = out->signal ? 128 + out->signal : end.si_status;
    out->time_ns = child.changed_ns ? child.changed_ns : gh_clock_ns();
    out->stop_signal = part_from_child();
    return true;
}
