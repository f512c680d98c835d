#include "bindings/system.h"

#include <dnnl.h>
#include <fcntl.h>
#include <limits.h>
#include <omp.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/utsname.h>
#include <unistd.h>

int32_t gh_core_count(void)
{
    return omp_get_num_procs();
}

const char *gh_program_path(void)
{
    static char path[PATH_MAX];
    return realpath("/proc/self/exe", path) ? path : "gpuhost";
}

int32_t gh_terminal_columns(void)
{
    struct winsize size;
    if (!isatty(STDOUT_FILENO))
        return 0;
    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void gh_stdout_divert(bool diverted)
{
    static int original = -1;
    fflush(stdout);
    if (diverted && original < 0) {
        original = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        dup2(STDERR_FILENO, STDOUT_FILENO);
    } else if (!diverted && original >= 0) {
        dup2(original, STDOUT_FILENO);
        close(original);
        original = -1;
    }
}

const char *gh_version_of(const char *component)
{
    static char system[3 * sizeof(struct utsname)], onednn[48];
    struct utsname names;
    if (strcmp(component, "gpuhost") == 0)
        return GH_VERSION;
#ifdef GH_CUDA_TOOLKIT
    if (strcmp(component, "cuda") == 0)
        return GH_CUDA_TOOLKIT;
#endif
    if (strcmp(component, "compiler") == 0)
        return GH_COMPILER;
    if (strcmp(component, "onednn") == 0) {
        const dnnl_version_t *version = dnnl_version();
        snprintf(onednn, sizeof onednn, "%d.%d.%d", version->major, version->minor, version->patch);
        return onednn;
    }
    if (strcmp(component, "sqlite") == 0)
        return sqlite3_libversion();
    if (strcmp(component, "system") != 0 || uname(&names) != 0)
        return NULL;
    snprintf(system, sizeof system, "%s %s %s", names.sysname, names.release, names.machine);
    return system;
}
