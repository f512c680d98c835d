#include "store/placing.h"

#include "base/status.h"
#include "base/write_all.h"
#include "store/format.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NAME_BYTES = PATH_MAX + 64, GATHER_TRIES = 100, GATHER_PAUSE_MS = 20 };

static const char *const log_suffixes[] = {"-wal", "-shm", "-journal"};

static bool exists(const char *path, const char *suffix)
{
    char name[NAME_BYTES];
    snprintf(name, sizeof name, "%s%s", path, suffix);
    return lstat(name, &(struct stat){0}) == 0;
}

bool gh_place_has_log(const char *path)
{
    return exists(path, "-wal") || exists(path, "-journal");
}

static void remove_logs(const char *path)
{
    for (size_t i = 0; i < sizeof log_suffixes / sizeof *log_suffixes; i++) {
        char name[NAME_BYTES];
        snprintf(name, sizeof name, "%s%s", path, log_suffixes[i]);
        unlink(name);
    }
}

/* The file goes first, since without its log it may be torn. */
void gh_place_remove(const char *path)
{
    unlink(path);
    remove_logs(path);
}

/* This and the next two give 0 or an errno. */
static int write_draft(const char *draft, const char *bytes, size_t size_bytes)
{
    int descriptor = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return errno;
    int error = gh_write_all(descriptor, 0, bytes, size_bytes) ? 0 : errno;
    if (!error && fsync(descriptor) != 0 && errno != EINVAL)
        error = errno;
    return close(descriptor) != 0 && !error ? errno : error;
}

/* SQLite would replay an earlier file's log into the new one. */
static int take_name(const char *draft, const char *path)
{
    if (gh_place_has_log(path) || exists(path, "-shm"))
        gh_place_remove(path);
    return rename(draft, path) == 0 ? 0 : errno;
}

static int take_free_name(const char *draft, const char *path)
{
    /* In this order, because a run that has just taken the name has its file before its log. */
    if (gh_place_has_log(path) && !exists(path, ""))
        remove_logs(path);
    if (link(draft, path) == 0)
        return 0;
    /* Either the name is taken, or the file system has no links. */
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return errno;
    close(descriptor);
    int error = rename(draft, path) == 0 ? 0 : errno;
    if (error)
        unlink(path);
    return error;
}

gh_status gh_place_file(const char *path, bool replace, const void *bytes, size_t size_bytes)
{
    int error = EEXIST;
    if (replace || !exists(path, "")) {
        const char *slash = strrchr(path, '/');
        char draft[NAME_BYTES];
        snprintf(draft, sizeof draft, "%.*s.gpuhost-draft-%d-%" PRId64, slash ? (int)(slash - path + 1) : 0,
                 path, getpid(), gh_clock_ns());
        error = write_draft(draft, bytes, size_bytes);
        if (!error)
            error = replace ? take_name(draft, path) : take_free_name(draft, path);
        unlink(draft);
    }
    if (error)
        return gh_fail(error == EEXIST ? GH_ERR_STATE : GH_ERR_IO, "cannot create '%s': %s", path,
                       strerror(error));
    return GH_OK;
}

/* The change is one write to the header. With a journal on disk, a kill would leave a file that no reader
 * could open until a writer had rolled it back. */
int gh_place_leave_log(sqlite3 *db)
{
    return sqlite3_exec(db, "PRAGMA journal_mode = MEMORY", NULL, NULL, NULL);
}

gh_status gh_place_gather(const char *path)
{
    if (!gh_place_has_log(path) || !exists(path, ""))
        return GH_OK;
    sqlite3 *db;
    int result = gh_sqlite_open(path, SQLITE_OPEN_READWRITE, &db);
    for (int tries = result == SQLITE_OK ? GATHER_TRIES : 0; tries > 0; tries--) {
        result = gh_place_leave_log(db);
        if (result != SQLITE_BUSY)
            break;
        sqlite3_sleep(GATHER_PAUSE_MS);
    }
    sqlite3_close(db);
    if (!gh_place_has_log(path))
        return GH_OK;
    return gh_fail(GH_ERR_IO, "part of the run stays in '%s-wal' (%s); keep that with '%s'", path,
                   result == SQLITE_BUSY ? "another program is reading it" : sqlite3_errstr(result), path);
}
