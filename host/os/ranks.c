#include "bindings/ranks.h"

#include "base/status.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *gh_host_name(void)
{
    static char name[HOST_NAME_MAX + 1];
    return gethostname(name, sizeof name) == 0 ? name : "unknown";
}

gh_status gh_environment_set(const char *name, const char *value)
{
    return setenv(name, value, 1) == 0 ? GH_OK
                                       : gh_fail(GH_ERR_ARGUMENT, "cannot set %s: %s", name, strerror(errno));
}

/* A symbolic link gets its name and its contents at once. */
gh_status gh_claim(const char *path, const char *text, const char **held)
{
    static char contents[PATH_MAX];
    *held = text;
    if (symlink(text, path) == 0)
        return GH_OK;
    ssize_t length = errno == EEXIST ? readlink(path, contents, sizeof contents - 1) : -1;
    if (length < 0)
        return gh_fail(GH_ERR_IO, "cannot create the link '%s': %s", path, strerror(errno));
    contents[length] = '\0';
    *held = contents;
    return gh_fail(GH_ERR_STATE, "'%s' is taken", path);
}
