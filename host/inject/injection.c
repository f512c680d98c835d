#include "inject/injection.h"

#include "base/names.h"
#include "inject/spool_writer.h"
#include "trace/recorder.h"
#include "trace/unwind.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef enum state { NOT_STARTED, RECORDING, UNABLE } state;

const gh_spool_settings *gh_injection_settings;

static _Atomic(state) current;
static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
static char folder[PATH_MAX];

static void before_fork(void)
{
    pthread_mutex_lock(&starting);
    gh_names_lock();
}

static void after_fork(void)
{
    gh_names_unlock();
    pthread_mutex_unlock(&starting);
}

/* Most children execute another program at once, so one gets a spool file only when it records. */
static void in_child(void)
{
    after_fork();
    gh_recorder_forget();
    gh_unwind_enable(false);
    if (current == RECORDING)
        current = NOT_STARTED;
}

/* Everything lies beside this library. */
__attribute__((constructor)) static void on_load(void)
{
    Dl_info library;
    const char *slash = dladdr(folder, &library) ? strrchr(library.dli_fname, '/') : NULL;
    if (slash)
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - library.dli_fname), library.dli_fname);
    char path[sizeof folder + sizeof GH_SPOOL_SETTINGS];
    snprintf(path, sizeof path, "%s/" GH_SPOOL_SETTINGS, folder);
    int descriptor = slash ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    gh_injection_settings = mmap(NULL, sizeof *gh_injection_settings, PROT_READ, MAP_SHARED, descriptor, 0);
    if (gh_injection_settings == MAP_FAILED || pthread_atfork(before_fork, after_fork, in_child) != 0)
        current = UNABLE;
    if (descriptor >= 0)
        close(descriptor);
}

static state start(void)
{
    if (!gh_spool_open(folder))
        return UNABLE;
    gh_recorder_attach((gh_sink){.write = gh_spool_write, .write_activities = gh_injection_write_activities},
                       &(gh_ring_source){gh_spool_take_ring, gh_spool_give_back_ring});
    gh_window_begin();
    return RECORDING;
}

__attribute__((noinline)) static bool start_once(void)
{
    int saved_errno = errno, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&starting);
    if (current == NOT_STARTED)
        current = start();
    pthread_mutex_unlock(&starting);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
    return current == RECORDING;
}

bool gh_injection_start(void)
{
    state now = current;
    return now == RECORDING || (now == NOT_STARTED && start_once());
}
