#include "device/cpu/shield.h"

#include <dnnl.h>
#include <omp.h>
#include <signal.h>
#include <stdbool.h>

static _Thread_local bool is_shielded;
static _Thread_local sigset_t own_mask;

static void shield_this_thread(void)
{
    if (is_shielded)
        return;
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    sigset_t signals;
    sigfillset(&signals);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&signals, faults[i]);
    pthread_sigmask(SIG_BLOCK, &signals, &own_mask);
    is_shielded = true;
}

/* Asks the library that is loaded, which need not be the one whose headers the build had. */
static bool has_fixed_library(void)
{
    const dnnl_version_t *version = dnnl_version();
    return version->major * 1000000 + version->minor * 1000 + version->patch >= 3011002;
}

void gh_shield_raise(void)
{
    if (has_fixed_library())
        return;
    shield_this_thread();
    /* Any region, even one of a library that a script loaded, may have added threads to the pool. */
    if (omp_get_max_threads() > 1) {
#pragma omp parallel
        shield_this_thread();
    }
}

void gh_shield_lower(void)
{
    if (is_shielded)
        pthread_sigmask(SIG_SETMASK, &own_mask, NULL);
    is_shielded = false;
}
