#include "testing.h"

#include "base/packing.h"
#include "bindings/trace.h"
#include "trace/writer.h"

#include <dirent.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { THREADS = 4, PAIRS = 100000, MANY_PAIRS = 1000000 };

/* Counts each thread's ranges, and notices any that are out of order. */
static struct {
    struct {
        int32_t thread;
        int64_t depth, pushes, latest_ns;
        gh_name outermost;
    } threads[THREADS + 1];
    bool is_capturing, is_disordered, fails;
    int64_t dropped, stall_ns;
} seen;

static gh_status count_events(void *context, int32_t thread, const gh_event *events, size_t count)
{
    int slot = 0;
    while (seen.threads[slot].thread && seen.threads[slot].thread != thread)
        slot++;
    __auto_type mine = &seen.threads[slot];
    mine->thread = thread;
    for (const gh_event *event = events; event < events + count; event++) {
        if (event->kind == GH_EVENT_CAPTURE_BEGIN || event->kind == GH_EVENT_CAPTURE_END) {
            seen.is_capturing = event->kind == GH_EVENT_CAPTURE_BEGIN;
            seen.dropped += seen.is_capturing ? 0 : event->capture_end.dropped;
            seen.stall_ns += seen.is_capturing ? 0 : event->capture_end.stall_ns;
            continue;
        }
        bool is_push = event->kind == GH_EVENT_RANGE_PUSH;
        mine->outermost = mine->pushes ? mine->outermost : event->name;
        mine->pushes += is_push;
        mine->depth += is_push ? 1 : -1;
        seen.is_disordered |= !seen.is_capturing || mine->depth < 0 || event->time_ns < mine->latest_ns;
        mine->latest_ns = event->time_ns;
    }
    return seen.fails ? gh_fail(GH_ERR_IO, "the disk is full") : GH_OK;
}

static gh_status commit(void *context, int64_t now_ns)
{
    return GH_OK;
}

static char folder[64], beside[80];

static int attach(void **state)
{
    memset(&seen, 0, sizeof seen);
    snprintf(folder, sizeof folder, "/tmp/gpuhost-recorder-XXXXXX");
    snprintf(beside, sizeof beside, "%s/run.sqlite", mkdtemp(folder));
    return gh_writer_start((gh_sink){.write = count_events, .commit = commit}, beside);
}

/* It fails if anything was left in the folder. */
static int remove_folder(void **state)
{
    return access(folder, F_OK) == 0 ? rmdir(folder) : 0;
}

/* Whether this process has a file of the folder open. */
static bool find_spool(struct stat *about)
{
    DIR *descriptors = opendir("/proc/self/fd");
    assert_non_null(descriptors);
    bool is_found = false;
    for (const struct dirent *entry; descriptors && !is_found && (entry = readdir(descriptors));) {
        char target[256] = "";
        is_found = readlinkat(dirfd(descriptors), entry->d_name, target, sizeof target - 1) > 0 &&
                   strstr(target, folder) && fstatat(dirfd(descriptors), entry->d_name, about, 0) == 0;
    }
    if (descriptors)
        closedir(descriptors);
    return is_found;
}

static void record_many_pairs(void)
{
    gh_name name = gh_name_intern("many");
    for (int i = 0; i < MANY_PAIRS; i++) {
        gh_range_push(name);
        gh_range_pop();
    }
}

/* The end of the capture must be enough to bring every event to the sink. */
static void expect_many_pairs(void)
{
    assert_ok(gh_capture_stop());
    assert_int_equal(seen.threads[0].pushes, MANY_PAIRS);
    assert_int_equal(seen.threads[0].depth, 0);
    assert_false(seen.is_disordered);
    assert_int_equal(seen.dropped, 0);
    assert_true(seen.stall_ns > 0);
    assert_false(find_spool(&(struct stat){0}));
    assert_ok(gh_writer_stop());
}

static void a_thread_does_not_wait_for_a_stuck_sink(void **state)
{
    assert_ok(gh_capture_start());
    gh_writer_lock();
    record_many_pairs();
    struct stat about = {0};
    assert_true(find_spool(&about));
    gh_writer_unlock();
    assert_int_equal(about.st_nlink, 0);
    assert_int_equal(about.st_mode & 0777, 0600);
    assert_in_range(about.st_size, 1, 16 * MANY_PAIRS);
    expect_many_pairs();
}

static gh_status count_slowly(void *context, int32_t thread, const gh_event *events, size_t count)
{
    usleep(10);
    return count_events(context, thread, events, count);
}

static void nothing_is_lost_where_no_spool_file_can_be_made(void **state)
{
    assert_ok(gh_writer_stop());
    assert_int_equal(rmdir(folder), 0);
    assert_ok(gh_writer_start((gh_sink){.write = count_slowly, .commit = commit}, beside));
    assert_ok(gh_capture_start());
    record_many_pairs();
    expect_many_pairs();
}

static void packed_events_come_back_and_cut_ones_are_refused(void **state)
{
    const gh_event events[] = {{.time_ns = INT64_MAX, .kind = GH_EVENT_RANGE_PUSH, .name = UINT32_MAX},
                               {.time_ns = 7, .kind = GH_EVENT_RANGE_END, .range_id = -3},
                               {.time_ns = 5, .kind = GH_EVENT_MARK, .name = 128}};
    uint8_t bytes[3 * GH_PACKED_EVENT_MAX_BYTES];
    size_t size_bytes = gh_pack_events(bytes, events, 3), whole_cuts = 0;
    for (size_t cut = 1; cut <= size_bytes; cut++) {
        gh_unpacker from = {.at = bytes, .end = bytes + cut};
        bool is_whole = true;
        gh_event event;
        for (const gh_event *sent = events; from.at < from.end && (is_whole = gh_unpack_event(&from, &event));
             sent++)
            assert_true(event.time_ns == sent->time_ns && event.kind == sent->kind &&
                        event.name == sent->name && event.range_id == sent->range_id);
        whole_cuts += is_whole;
    }
    assert_int_equal(whole_cuts, 3);
}

static void *record_pairs(void *barrier)
{
    gh_name inner = gh_name_intern("inner");
    gh_range_push(gh_name_intern("opened before"));
    pthread_barrier_wait(barrier);
    pthread_barrier_wait(barrier);
    for (int i = 0; i < PAIRS; i++) {
        gh_range_push(inner);
        gh_range_pop();
    }
    gh_range_pop();
    return NULL;
}

static void threads_lose_nothing_though_their_rings_fill(void **state)
{
    pthread_t threads[THREADS];
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, record_pairs, &barrier), 0);
    pthread_barrier_wait(&barrier);
    assert_ok(gh_capture_start());
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_ok(gh_capture_stop());
    assert_ok(gh_writer_stop());

    assert_false(seen.is_disordered);
    assert_int_equal(seen.dropped, 0);
    for (int i = 1; i <= THREADS; i++) {
        assert_int_equal(seen.threads[i].pushes, PAIRS + 1);
        assert_int_equal(seen.threads[i].depth, 0);
        assert_string_equal(gh_name_text(seen.threads[i].outermost), "opened before");
    }
}

static void a_failing_sink_is_reported_and_blocks_nobody(void **state)
{
    assert_ok(gh_capture_start());
    assert_int_equal(gh_capture_start(), GH_ERR_STATE);
    gh_writer_lock();
    seen.fails = true;
    gh_writer_unlock();
    for (int i = 0; i < PAIRS; i++)
        gh_mark(1);
    assert_int_equal(gh_capture_stop(), GH_ERR_IO);
    assert_int_equal(gh_writer_stop(), GH_ERR_IO);
    assert_string_equal(gh_last_error(), "the disk is full");
    assert_int_equal(gh_range_pop(), GH_ERR_STATE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(threads_lose_nothing_though_their_rings_fill, attach, remove_folder),
        cmocka_unit_test_setup_teardown(a_failing_sink_is_reported_and_blocks_nobody, attach, remove_folder),
        cmocka_unit_test_setup_teardown(a_thread_does_not_wait_for_a_stuck_sink, attach, remove_folder),
        cmocka_unit_test_setup_teardown(nothing_is_lost_where_no_spool_file_can_be_made, attach,
                                        remove_folder),
        cmocka_unit_test(packed_events_come_back_and_cut_ones_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
