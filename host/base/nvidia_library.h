/* Finding NVIDIA's libraries at run time, in toolkit, Debian, conda and pip-wheel layouts. None is ever
 * closed. */
#pragma once
#include "bindings/base.h"

#include <limits.h>
#include <stddef.h>

typedef struct gh_library {
    void *handle;
    int32_t major; /* the number in its name */
    char path[PATH_MAX];
} gh_library;

/* A function to look up, and where in a table its address goes. */
typedef struct gh_symbol {
    const char *name;
    size_t offset;
} gh_symbol;

/* Opens libSTEM.so.N for the highest N from `newest` down to `oldest` that can be found: a copy that the
 * process already has, else one under GPUHOST_CUDA_PATH if that is set, else one on LD_LIBRARY_PATH, under
 * gh_library_prefix, of the system loader, or in the usual folders. The message of a failure says what was
 * tried, but not the remedy. */
gh_status gh_library_find(const char *stem, int32_t newest, int32_t oldest, gh_library *out);

/* The folder above the one that holds gpuhost, such as a virtual environment; empty if it is unknown. */
const char *gh_library_prefix(void);
/* For the injected library, whose process is not gpuhost. */
void gh_library_set_prefix(const char *folder);

/* Opens a library through the system loader alone, as the driver's must be. */
gh_status gh_library_open(const char *name, gh_library *out);

/* Opens the first file that matches a glob pattern in the folder of `neighbour`, if there is one. */
void gh_library_open_beside(const gh_library *neighbour, const char *pattern);

/* Fills in the table from a list that ends with a NULL name. */
gh_status gh_library_bind(const gh_library *library, const gh_symbol *symbols, void *table);

enum { GH_OLDEST_CUDA_MAJOR = 12, GH_NEWEST_CUDA_MAJOR = 13 };

/* The newest major version of the libraries to use with a CUDA version such as 13000, or 0 for unknown. */
int32_t gh_library_major_for(int cuda_version);

/* Adds to the thread's message how to get a library, named by the stem of its wheel, and fails. */
gh_status gh_library_advise(const char *wheel, int32_t major);
