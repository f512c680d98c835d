#include "bindings/glob.h"

#include "base/status.h"

#include <glob.h>
#include <stdlib.h>

struct gh_glob {
    glob_t found;
};

gh_status gh_glob_open(const char *pattern, gh_glob **out)
{
    *out = calloc(1, sizeof **out);
    if (*out && glob(pattern, GLOB_NOSORT | GLOB_TILDE, NULL, &(*out)->found) != GLOB_NOSPACE)
        return GH_OK;
    gh_glob_close(*out);
    *out = NULL;
    return gh_fail(GH_ERR_HOST_MEMORY, "no host memory to list '%s'", pattern);
}

const char *gh_glob_path(const gh_glob *matches, int64_t index)
{
    return (size_t)index < matches->found.gl_pathc ? matches->found.gl_pathv[index] : NULL;
}

void gh_glob_close(gh_glob *matches)
{
    if (matches)
        globfree(&matches->found);
    free(matches);
}
