/* Temporary folders for imports. */
#include "bindings/import.h"

#include "base/status.h"

#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { OPEN_FOLDER_LIMIT = 16 };

gh_status gh_scratch_create(const char *parent, const char **path)
{
    static _Thread_local char made[PATH_MAX + 32];
    *path = NULL;
    snprintf(made, sizeof made, "%s/.gpuhost-import-XXXXXX", parent);
    if (!mkdtemp(made))
        return gh_fail(GH_ERR_IO, "cannot write in '%s': %s", parent, strerror(errno));
    *path = made;
    return GH_OK;
}

static int remove_entry(const char *path, const struct stat *about, int type, struct FTW *place)
{
    remove(path);
    return 0;
}

void gh_scratch_remove(const char *path)
{
    nftw(path, remove_entry, OPEN_FOLDER_LIMIT, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

bool gh_path_is_same(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}
