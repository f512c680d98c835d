/* Run files on a network file system. This program's statfs and fcntl stand in for the C library's. */
#include "bindings/import.h"
#include "bindings/query.h"
#include "store/run_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

enum { LUSTRE = 0x0BD00BD0, EXT4 = 0xEF53 };

static long file_system;
static int lock_error;
static const char *folder;
static char path[PATH_MAX], index_path[PATH_MAX];

int statfs(const char *file, struct statfs *about)
{
    *about = (struct statfs){.f_type = file_system};
    return 0;
}

int fcntl(int descriptor, int command, ...)
{
    va_list rest;
    va_start(rest, command);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    errno = command == F_SETLK || command == F_GETLK ? lock_error : 0;
    return errno ? -1 : (int)syscall(SYS_fcntl, descriptor, command, argument);
}

static gh_run_file *begin_run(void)
{
    gh_run_file *file;
    assert_int_equal(gh_run_file_create(path, true, &file), GH_OK);
    gh_run_file_set(file, "rank", "1");
    assert_int_equal(gh_run_file_commit(file), GH_OK);
    return file;
}

static void assert_has_rank(void)
{
    gh_reader *reader;
    gh_query *query;
    bool has_row = false;
    assert_int_equal(gh_reader_open(path, &reader), GH_OK);
    assert_int_equal(gh_query_open(reader, "SELECT 1 FROM run WHERE key = 'rank'", &query), GH_OK);
    assert_int_equal(gh_query_step(query, &has_row), GH_OK);
    assert_true(has_row);
    gh_query_close(query);
    gh_reader_close(reader);
}

static void only_a_local_file_has_a_mapped_index(void **state)
{
    lock_error = 0;
    for (int is_shared = 0; is_shared < 2; is_shared++) {
        file_system = is_shared ? LUSTRE : EXT4;
        gh_run_file *file = begin_run();
        assert_has_rank();
        assert_int_equal(access(index_path, F_OK) != 0, is_shared);
        assert_int_equal(gh_run_file_close(file), GH_OK);
        assert_has_rank();
    }
}

static void a_run_needs_no_locks(void **state)
{
    file_system = LUSTRE;
    lock_error = ENOSYS;
    gh_run_file *file = begin_run();
    assert_has_rank();
    assert_int_equal(gh_run_file_close(file), GH_OK);
    assert_has_rank();
}

static void a_killed_run_opens(void **state)
{
    file_system = LUSTRE;
    for (int has_locks = 0; has_locks < 2; has_locks++) {
        lock_error = has_locks ? 0 : ENOLCK;
        unlink(path);
        if (fork() == 0 && begin_run())
            raise(SIGKILL);
        wait(NULL);
        assert_has_rank();
    }
}

int main(void)
{
    if (gh_scratch_create(P_tmpdir, &folder) != GH_OK)
        return 1;
    snprintf(path, sizeof path, "%s/run.sqlite", folder);
    snprintf(index_path, sizeof index_path, "%s/run.sqlite-shm", folder);
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_a_local_file_has_a_mapped_index),
                                       cmocka_unit_test(a_run_needs_no_locks),
                                       cmocka_unit_test(a_killed_run_opens)};
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    gh_scratch_remove(folder);
    return failures;
}
