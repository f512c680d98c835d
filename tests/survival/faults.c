/* A library for LD_PRELOAD that makes one call of a process go wrong.
 *
 *   FAULT_IN    allocation: malloc and its kin, and anonymous mmap, from the start of main, except SQLite's
 *               sqlite-all: SQLite's allocations, which are 98% of a small run's
 *               sqlite: the same, thinned out within each call that parses SQL, where all have one result
 *               write: the calls that change a file in the working folder, standard streams aside
 *   FAULT_AT    which of those calls, from 1. Each process counts its own.
 *   FAULT_DOES  fail; fail-on, for all later ones too; a signal's number; or stall, which holds up the first
 *               such call of any thread but the main one for a second
 *   FAULT_NOTE  a file. It appears when the fault strikes or, without FAULT_AT, gets the count at exit.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <malloc.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

// NOLINTBEGIN(bugprone-reserved-identifier): glibc's names.
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t);
// NOLINTEND(bugprone-reserved-identifier)

typedef enum call_kind { NO_CALL, ALLOCATION, SQLITE_ALLOCATION, WRITE } call_kind;

static call_kind watched;
static long fault_at;
static const char *action, *note_path;
static char folder[PATH_MAX];
static atomic_long calls;

enum { THINNED_STRIDE = 50 };
static bool is_thinned;
static _Thread_local __attribute__((tls_model("initial-exec"))) long is_parsing, parsing_allocations;

static void leave_note(long number)
{
    char text[32];
    int descriptor = open(note_path, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    syscall(SYS_write, descriptor, text, snprintf(text, sizeof text, "%ld\n", number));
    close(descriptor);
}

/* Counts a call, and says whether it is to fail. A call that needs no room succeeds on a full disk. */
static bool strikes(call_kind kind, bool needs_room)
{
    if (kind == NO_CALL || kind != watched || (!strcmp(action, "stall") && gettid() == getpid()))
        return false;
    long number = ++calls;
    if (!fault_at || number < fault_at)
        return false;
    if (number == fault_at)
        leave_note(number);
    if (!strncmp(action, "fail", 4)) {
        bool fails = action[4] ? needs_room : number == fault_at;
        errno = !fails ? errno : kind != WRITE ? ENOMEM : action[4] ? ENOSPC : EIO;
        return fails;
    }
    if (number == fault_at && !strcmp(action, "stall"))
        sleep(1);
    else if (number == fault_at && kill(getpid(), atoi(action)) == 0)
        usleep(20000); /* Another thread takes the signal. */
    return false;
}

static call_kind allocation_by(void *caller)
{
    struct dl_find_object found;
    bool is_known = watched != NO_CALL && _dl_find_object(caller, &found) == 0;
    if (!is_known || !strstr(found.dlfo_link_map->l_name, "libsqlite3"))
        return ALLOCATION;
    long place = is_thinned && is_parsing ? ++parsing_allocations : 0;
    return place <= 1 || place % THINNED_STRIDE == 0 ? SQLITE_ALLOCATION : NO_CALL;
}

#define STRIKES_ALLOCATION() strikes(allocation_by(__builtin_return_address(0)), true)

static bool strikes_file(int descriptor, bool needs_room)
{
    if (watched != WRITE || descriptor <= STDERR_FILENO)
        return false;
    char name[32], path[PATH_MAX] = "";
    snprintf(name, sizeof name, "/proc/self/fd/%d", descriptor);
    bool is_ours = readlink(name, path, sizeof path - 1) > 0 && !strncmp(path, folder, strlen(folder));
    return is_ours && strikes(WRITE, needs_room);
}

typedef int main_function(int, char **, char **);
static main_function *real_main;

static void note_count(void)
{
    leave_note(calls);
}

static int watched_main(int count, char **arguments, char **environment)
{
    const char *kind = getenv("FAULT_IN"), *at = getenv("FAULT_AT");
    action = getenv("FAULT_DOES") ? getenv("FAULT_DOES") : "fail";
    note_path = getenv("FAULT_NOTE");
    fault_at = at ? atol(at) : 0;
    if (!kind || !note_path || !getcwd(folder, sizeof folder) || (!fault_at && atexit(note_count) != 0))
        abort();
    is_thinned = !strcmp(kind, "sqlite");
    alarm(120); /* A hang ends as a failure. */
    watched = !strcmp(kind, "write") ? WRITE : !strncmp(kind, "sqlite", 6) ? SQLITE_ALLOCATION : ALLOCATION;
    return real_main(count, arguments, environment);
}

typedef int start_function(main_function *, int, char **, void *, void *, void *, void *);

int __libc_start_main(main_function *main, int count, char **arguments, void *a, void *b, void *c, // NOLINT
                      void *d)
{
    real_main = main;
    start_function *start = (start_function *)dlsym(RTLD_NEXT, "__libc_start_main");
    return start(watched_main, count, arguments, a, b, c, d);
}

/* The two take five arguments each, all in integer registers. */
typedef int parsing_function(void *, void *, void *, void *, void *);

static int parse(const char *name, void *a, void *b, void *c, void *d, void *e)
{
    parsing_allocations = is_parsing++ ? parsing_allocations : 0;
    int result = ((parsing_function *)dlsym(RTLD_NEXT, name))(a, b, c, d, e);
    is_parsing--;
    return result;
}

int sqlite3_exec(void *a, void *b, void *c, void *d, void *e)
{
    return parse(__func__, a, b, c, d, e);
}

int sqlite3_prepare_v2(void *a, void *b, void *c, void *d, void *e)
{
    return parse(__func__, a, b, c, d, e);
}

void *malloc(size_t size_bytes)
{
    return STRIKES_ALLOCATION() ? NULL : __libc_malloc(size_bytes);
}

void *calloc(size_t count, size_t size_bytes)
{
    return STRIKES_ALLOCATION() ? NULL : __libc_calloc(count, size_bytes);
}

void *realloc(void *memory, size_t size_bytes)
{
    return STRIKES_ALLOCATION() ? NULL : __libc_realloc(memory, size_bytes);
}

void *memalign(size_t alignment, size_t size_bytes)
{
    return STRIKES_ALLOCATION() ? NULL : __libc_memalign(alignment, size_bytes);
}

void *aligned_alloc(size_t alignment, size_t size_bytes)
{
    return memalign(alignment, size_bytes);
}

int posix_memalign(void **out, size_t alignment, size_t size_bytes)
{
    void *memory = memalign(alignment, size_bytes);
    if (memory)
        *out = memory;
    return memory ? 0 : ENOMEM;
}

void *mmap(void *address, size_t size_bytes, int protection, int flags, int descriptor, off_t offset)
{
    if ((flags & MAP_ANONYMOUS) && STRIKES_ALLOCATION())
        return MAP_FAILED;
    return (void *)syscall(SYS_mmap, address, size_bytes, protection, flags, descriptor, offset); // NOLINT
}

ssize_t write(int descriptor, const void *bytes, size_t size_bytes)
{
    return strikes_file(descriptor, true) ? -1 : syscall(SYS_write, descriptor, bytes, size_bytes);
}

ssize_t pwrite(int descriptor, const void *bytes, size_t size_bytes, off_t offset)
{
    return strikes_file(descriptor, true) ? -1 : syscall(SYS_pwrite64, descriptor, bytes, size_bytes, offset);
}

int ftruncate(int descriptor, off_t size_bytes)
{
    return strikes_file(descriptor, false) ? -1 : (int)syscall(SYS_ftruncate, descriptor, size_bytes);
}

/* The power stays on, so there is no need to wait for the disk. */
int fsync(int descriptor)
{
    return strikes_file(descriptor, false) ? -1 : 0;
}

int link(const char *from, const char *to)
{
    return strikes(WRITE, true) ? -1 : (int)syscall(SYS_link, from, to);
}

int rename(const char *from, const char *to)
{
    return strikes(WRITE, true) ? -1 : (int)syscall(SYS_rename, from, to);
}

int unlink(const char *path)
{
    return strikes(WRITE, false) ? -1 : (int)syscall(SYS_unlink, path);
}

#define ALSO_NAMED(name, other) extern __typeof__(name)(other) __attribute__((alias(#name)))
ALSO_NAMED(mmap, mmap64);
ALSO_NAMED(pwrite, pwrite64);
ALSO_NAMED(ftruncate, ftruncate64);
ALSO_NAMED(fsync, fdatasync);
