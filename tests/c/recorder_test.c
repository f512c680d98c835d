#include "testing.h"

#include "bindings/trace.h"
#include "trace/recorder.h"

#include <pthread.h>
#include <string.h>

enum { THREADS = 4, PAIRS = 100000 };

/* Counts each thread's ranges, and notices any that are out of order. */
static struct {
    struct {
        int32_t thread;
        int64_t depth, pushes, latest_ns;
        gh_name outermost;
    } threads[THREADS + 1];
    bool is_capturing, is_disordered, fails;
    int64_t dropped;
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

static int attach(void **state)
{
    memset(&seen, 0, sizeof seen);
    return gh_recorder_attach((gh_sink){.write = count_events, .commit = commit});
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
    assert_ok(gh_recorder_detach());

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
    seen.fails = true;
    for (int i = 0; i < PAIRS; i++)
        gh_mark(1);
    assert_int_equal(gh_capture_stop(), GH_ERR_IO);
    assert_int_equal(gh_recorder_detach(), GH_ERR_IO);
    assert_string_equal(gh_last_error(), "the disk is full");
    assert_int_equal(gh_range_pop(), GH_ERR_STATE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(threads_lose_nothing_though_their_rings_fill, attach),
        cmocka_unit_test_setup(a_failing_sink_is_reported_and_blocks_nobody, attach),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
