/* Opening SQLite files, on network file systems too. */
#include "store/format.h"
#include "store/stored_text.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/vfs.h>

static bool is_shared_between_hosts(const char *path)
{
    static const uint32_t types[] = {
        0x00006969, /* NFS */
        0x0BD00BD0, /* Lustre */
        0x47504653, /* GPFS */
        0x19830326, /* BeeGFS */
        0x00C36400, /* CephFS */
        0xAAD7AAEA, /* PanFS */
        0x18031977, /* WekaFS */
        0xFF534D42, /* CIFS */
        0xFE534D42, /* SMB2 */
        0x01021997, /* 9P */
        0x65735546, /* FUSE */
    };
    struct statfs about;
    bool is_known = statfs(path, &about) == 0;
    for (size_t i = 0; is_known && i < sizeof types / sizeof *types; i++)
        if ((uint32_t)about.f_type == types[i])
            return true;
    return false;
}

/* Lustre without its flock option, and NFS without a lock server, refuse every lock. A run file has one
 * writer, so it can do without. */
static int fcntl_without_locks(int descriptor, int command, ...)
{
    va_list rest;
    va_start(rest, command);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    int result = fcntl(descriptor, command, argument);
    bool is_lock = command == F_SETLK || command == F_GETLK;
    if (result >= 0 || !is_lock || (errno != ENOSYS && errno != ENOLCK && errno != EOPNOTSUPP))
        return result;
    if (command == F_GETLK)
        ((struct flock *)argument)->l_type = F_UNLCK;
    return 0;
}

static void allow_missing_locks(void)
{
    sqlite3_vfs *files = sqlite3_vfs_find("unix");
    if (files)
        files->xSetSystemCall(files, "fcntl", (sqlite3_syscall_ptr)fcntl_without_locks);
}

/* A write-ahead log's index is a mapped file, which a reader on another host would corrupt. With unix-excl it
 * stays in the writer's memory, and other processes wait until the file is closed. */
int gh_sqlite_open(const char *path, int flags, sqlite3 **db)
{
    static pthread_once_t prepared = PTHREAD_ONCE_INIT;
    pthread_once(&prepared, allow_missing_locks);
    bool is_exclusive = (flags & SQLITE_OPEN_READWRITE) && is_shared_between_hosts(path);
    char *text = gh_sqlite_uri(path, is_exclusive ? "?vfs=unix-excl" : "");
    *db = NULL;
    int result = text ? sqlite3_open_v2(text, db, flags | SQLITE_OPEN_URI, NULL) : SQLITE_NOMEM;
    sqlite3_free(text);
    if (result != SQLITE_OK)
        return result;
    /* Text that is replaced because it held a secret must not stay behind in a free page. Some builds of
     * SQLite check references by default, but a span's row is written after the rows that refer to it. */
    static const char for_writing[] = "PRAGMA secure_delete = ON; PRAGMA foreign_keys = OFF";
    return flags & SQLITE_OPEN_READWRITE ? sqlite3_exec(*db, for_writing, NULL, NULL, NULL)
                                         : gh_stored_text_cover(*db);
}
