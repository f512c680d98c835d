/* The child stays in this process's group, so that the terminal and job control work as they would without
 * us. A signal to that group therefore reaches it directly, and Linux does not say whether a signal was sent
 * to a group. So an idle witness stands in the group too, and what it has got is not passed on. The witness
 * is a shell and no fork of this program, which pkill and pidof would take for gpuhost. */
#include "os/relay.h"

#include "bindings/base.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* Signals this close together are one request: timeout signals its child and then the group, and systemd each
 * process in turn. */
enum { TOGETHER_NS = 100 * 1000 * 1000, ANSWER_MS = 2000 };

static const int relayed[] = {SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGTERM};
enum { RELAYED_COUNT = sizeof relayed / sizeof *relayed };

/* It prints each signal's index in `relayed`, and answers a line with a dot. */
static const char WITNESS[] = "i=0; for s in HUP INT QUIT USR1 USR2 ALRM TERM; do trap \"printf $i\" $s; "
                              "i=$((i + 1)); done; while :; do read -r line && printf .; done";

typedef struct arrival {
    int64_t time_ns;
    int64_t number;
} arrival;

static struct {
    atomic_int child, stop_signal;
    atomic_bool is_stopping;
    int64_t aimed_ns;
    sem_t aimed;
    int arrivals[2]; /* a pipe from the handler to the thread */
    pthread_t thread;
    pid_t witness;
    int witness_line; /* a socket, or -1 once the witness has gone */
    int64_t witnessed_ns[RELAYED_COUNT], passed_ns[RELAYED_COUNT];
    struct sigaction replaced[RELAYED_COUNT];
    void (*_Atomic user_handler)(int number);
} relay;

void gh_relay_keep_user_signals(void (*handler)(int number))
{
    relay.user_handler = handler;
}

/* What the child itself sends is not sent back to it. */
static void on_signal(int number, siginfo_t *info, void *unused)
{
    int saved_errno = errno;
    if (!relay.stop_signal && (number == SIGINT || number == SIGTERM || number == SIGHUP))
        relay.stop_signal = number;
    void (*user_handler)(int) = relay.user_handler;
    if (user_handler && (number == SIGUSR1 || number == SIGUSR2))
        user_handler(number);
    else if (!relay.child || info->si_pid != relay.child)
        (void)!write(relay.arrivals[1], &(arrival){gh_clock_ns(), number}, sizeof(arrival));
    errno = saved_errno;
}

/* Takes the next thing that the witness says within the time, and returns it; 0 if it says nothing. */
static char hear_witness(int patience_ms)
{
    char said = 0;
    if (poll(&(struct pollfd){relay.witness_line, POLLIN, 0}, 1, patience_ms) <= 0)
        return 0;
    if (read(relay.witness_line, &said, 1) != 1) {
        close(relay.witness_line);
        relay.witness_line = -1;
    } else if (said >= '0' && said < '0' + RELAYED_COUNT) {
        relay.witnessed_ns[said - '0'] = gh_clock_ns();
    }
    return said;
}

/* Returns once the witness has told of every signal that it has got so far. */
static void question_witness(void)
{
    char said = send(relay.witness_line, "\n", 1, MSG_NOSIGNAL) == 1 ? '?' : 0;
    while (said && said != '.')
        said = hear_witness(ANSWER_MS);
}

static void pass_on(arrival got)
{
    for (int64_t left_ns; (left_ns = got.time_ns + TOGETHER_NS - gh_clock_ns()) > 0;)
        hear_witness((int)(left_ns / 1000000) + 1);
    question_witness();
    int index = 0;
    while (relayed[index] != got.number)
        index++;
    int64_t witnessed_ns = relay.witnessed_ns[index];
    if (witnessed_ns > got.time_ns - TOGETHER_NS && got.time_ns > relay.aimed_ns) {
        if (getpgid(relay.child) == getpgrp() || relay.passed_ns[index] == witnessed_ns)
            return;
        relay.passed_ns[index] = witnessed_ns; /* A child that has left the group gets it once, from here. */
    }
    kill(relay.child, (int)got.number);
}

static void *serve(void *unused)
{
    sem_wait(&relay.aimed);
    while (!relay.is_stopping) {
        struct pollfd sources[] = {{relay.arrivals[0], POLLIN, 0}, {relay.witness_line, POLLIN, 0}};
        poll(sources, 2, -1);
        arrival got;
        if (sources[1].revents)
            hear_witness(0);
        else if (read(relay.arrivals[0], &got, sizeof got) == sizeof got && got.number)
            pass_on(got);
    }
    return NULL;
}

static _Noreturn void become_witness(pid_t parent, int line)
{
    dup2(line, STDIN_FILENO);
    dup2(line, STDOUT_FILENO);
    dup2(line, STDERR_FILENO);
    for (int i = 0; i < RELAYED_COUNT; i++)
        signal(relayed[i], SIG_DFL); /* A shell cannot trap what it finds ignored. */
    sigset_t none;
    sigemptyset(&none);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (getppid() == parent)
        execle("/bin/sh", "signal-witness", "-c", WITNESS, NULL, (char *[]){NULL});
    _exit(1);
}

static bool start_witness(void)
{
    int line[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, line) != 0)
        return false;
    relay.witness_line = line[0];
    pid_t parent = getpid();
    relay.witness = fork();
    if (relay.witness == 0)
        become_witness(parent, line[1]);
    close(line[1]);
    if (relay.witness < 0)
        return false;
    question_witness(); /* Its traps are set by the time that it answers. */
    return true;
}

static void release(void)
{
    if (relay.witness > 0 && kill(relay.witness, SIGKILL) == 0)
        waitpid(relay.witness, NULL, 0);
    if (relay.witness_line >= 0)
        close(relay.witness_line);
    close(relay.arrivals[0]);
    close(relay.arrivals[1]);
}

bool gh_relay_start(void)
{
    relay.child = relay.stop_signal = relay.witness = 0;
    relay.witness_line = -1;
    relay.is_stopping = false;
    sem_init(&relay.aimed, 0, 0);
    if (pipe2(relay.arrivals, O_CLOEXEC | O_NONBLOCK) != 0)
        return false;
    int error = start_witness() ? pthread_create(&relay.thread, NULL, serve, NULL) : errno;
    if (error) {
        release();
        errno = error;
        return false;
    }
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    for (int i = 0; i < RELAYED_COUNT; i++)
        sigaction(relayed[i], &action, &relay.replaced[i]);
    return true;
}

void gh_relay_aim(pid_t child)
{
    relay.aimed_ns = gh_clock_ns();
    relay.child = child;
    sem_post(&relay.aimed);
}

int gh_relay_stop(void)
{
    for (int i = 0; i < RELAYED_COUNT; i++)
        sigaction(relayed[i], &relay.replaced[i], NULL);
    relay.is_stopping = true;
    sem_post(&relay.aimed);
    (void)!write(relay.arrivals[1], &(arrival){0}, sizeof(arrival)); /* It only wakes the thread. */
    pthread_join(relay.thread, NULL);
    release();
    return relay.stop_signal;
}
