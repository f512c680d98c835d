#include "device/backend.h"
#include "device/cpu/cpu.h"
#include "device/cuda/backend.h"

#include <string.h>

static const gh_backend *const backends[] = {
    &gh_cpu_backend,
#ifdef GH_CUDA_TOOLKIT
    &gh_cuda_backend,
#endif
    NULL,
};

const gh_backend *gh_backend_find(const char *kind)
{
    const gh_backend *const *backend = backends;
    while (*backend && strcmp((*backend)->kind, kind) != 0)
        backend++;
    return *backend;
}
