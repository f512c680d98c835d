/* Temporary folders for imports and exports. */
#include "os/scratch.h"

#include "base/status.h"

#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { OPEN_FOLDER_LIMIT = 16, MOST_PASSES = 8 };

typedef struct live_folder {
    struct live_folder *next;
    char path[PATH_MAX + 32];
} live_folder;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static live_folder *live_folders;

gh_status gh_scratch_create(const char *parent, const char **path)
{
    *path = NULL;
    live_folder *made = malloc(sizeof *made);
    if (!made)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a temporary folder's name");
    snprintf(made->path, sizeof made->path, "%s/.gpuhost-import-XXXXXX", parent);
    pthread_mutex_lock(&lock);
    int error = mkdtemp(made->path) ? 0 : errno;
    if (!error) {
        made->next = live_folders;
        live_folders = made;
        *path = made->path;
    }
    pthread_mutex_unlock(&lock);
    if (!error)
        return GH_OK;
    free(made);
    return gh_fail(GH_ERR_IO, "cannot write in '%s': %s", parent, strerror(error));
}

static int remove_entry(const char *path, const struct stat *about, int type, struct FTW *place)
{
    remove(path);
    return 0;
}

/* Another thread or process may still be adding files. */
static void remove_tree(const char *path)
{
    for (int pass = 0; pass < MOST_PASSES && access(path, F_OK) == 0; pass++)
        nftw(path, remove_entry, OPEN_FOLDER_LIMIT, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

void gh_scratch_remove(const char *path)
{
    pthread_mutex_lock(&lock);
    remove_tree(path);
    live_folder **link = &live_folders;
    while (*link && strcmp((*link)->path, path) != 0)
        link = &(*link)->next;
    live_folder *removed = *link;
    *link = removed ? removed->next : NULL;
    pthread_mutex_unlock(&lock);
    free(removed);
}

void gh_scratch_abandon(void)
{
    pthread_mutex_lock(&lock);
    for (const live_folder *folder = live_folders; folder; folder = folder->next)
        remove_tree(folder->path);
}

bool gh_path_is_same(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}
