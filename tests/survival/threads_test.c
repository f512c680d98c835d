/* Drives the recorder and, given the argument "collector", the CUPTI collector from many threads at once. It
 * is built with ThreadSanitizer, which is the real check; the counts show that the work took place. */
#include "base/status.h"
#include "bindings/trace.h"
#include "trace/recorder.h"
#include "trace/writer.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { THREADS = 4, ROUNDS = 3, PAIRS = 40000, COPIES = 400 };

#define CHECK(condition) ((condition) ? (void)0 : give_up(#condition, __LINE__))

static void give_up(const char *condition, int line)
{
    fprintf(stderr, "line %d: not so: %s (%s)\n", line, condition, gh_last_error());
    _exit(1);
}

/* Plain variables, since a sink's calls never overlap. */
typedef struct tally {
    int64_t pushes, metrics, transfers, commits, name_bytes;
} tally;

static tally seen, diverted;
static atomic_int running;
static atomic_bool is_stopping;

static gh_status count_events(void *context, int32_t thread, const gh_event *events, size_t count)
{
    tally *into = context;
    for (const gh_event *event = events; event < events + count; event++) {
        into->pushes += event->kind == GH_EVENT_RANGE_PUSH;
        into->metrics += event->kind == GH_EVENT_METRIC;
        into->name_bytes += event->kind == GH_EVENT_MARK ? (int64_t)strlen(gh_name_text(event->name)) : 0;
    }
    return GH_OK;
}

static gh_status count_activities(void *context, const gh_activity *activities, size_t count)
{
    for (size_t i = 0; i < count; i++)
        ((tally *)context)->transfers += activities[i].kind == GH_ACTIVITY_TRANSFER;
    return GH_OK;
}

static gh_status count_commit(void *context, int64_t now_ns)
{
    ((tally *)context)->commits++;
    return GH_OK;
}

static gh_sink sink_for(tally *into)
{
    return (gh_sink){
        .context = into, .write = count_events, .write_activities = count_activities, .commit = count_commit};
}

static void *annotate(void *unused)
{
    gh_name range = gh_name_intern("range");
    for (int i = 0; i < PAIRS; i++) {
        CHECK(gh_range_push(range) == GH_OK && gh_range_pop() == GH_OK);
        if (i % 1000 == 0) {
            char text[32];
            snprintf(text, sizeof text, "%d %d", gettid(), i);
            gh_mark(gh_name_intern(text));
            gh_range_end(gh_range_start(range));
            gh_metric(range, i, i);
        }
    }
    running--;
    return unused;
}

static void *annotate_until_stopped(void *unused)
{
    while (!is_stopping)
        annotate(NULL);
    return unused;
}

static void start(pthread_t threads[THREADS], void *(*work)(void *))
{
    running = THREADS;
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, work, NULL) == 0);
}

static void join(pthread_t threads[THREADS])
{
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void test_recorder(void)
{
    pthread_t threads[THREADS];
    CHECK(gh_writer_start(sink_for(&seen), "run") == GH_OK && gh_capture_start() == GH_OK);
    start(threads, annotate);
    while (running > 0) {
        CHECK(gh_writer_commit() == GH_OK);
        usleep(20000);
    }
    join(threads);
    CHECK(gh_writer_stop() == GH_OK);
    CHECK(seen.pushes == THREADS * PAIRS && seen.metrics == THREADS * PAIRS / 1000 && seen.commits > 0);

    /* Runs, captures and diversions begin and end under threads that know nothing of it. */
    start(threads, annotate_until_stopped);
    for (int round = 0; round < ROUNDS; round++) {
        CHECK(gh_writer_start(sink_for(&seen), "run") == GH_OK && gh_capture_start() == GH_OK);
        usleep(20000);
        CHECK(gh_capture_stop() == GH_OK);
        gh_sink diversion = sink_for(&diverted);
        gh_recorder_divert(&diversion);
        CHECK(gh_capture_start() == GH_OK && gh_range_push(gh_name_intern("own")) == GH_OK);
        usleep(20000);
        CHECK(gh_range_pop() == GH_OK && gh_capture_stop() == GH_OK);
        gh_recorder_divert(NULL);
        CHECK(gh_capture_start() == GH_OK && gh_writer_stop() == GH_OK);
    }
    is_stopping = true;
    join(threads);
    CHECK(diverted.pushes >= ROUNDS);
}

#ifdef GH_CUDA_TOOLKIT
#include "device/cuda/driver.h"
#include "trace/cupti/collector.h"

static CUcontext context;

/* Each turn is one memset, and one more as the only node of a new graph. */
static void *use_gpu(void *unused)
{
    CUstream stream;
    CUdeviceptr memory;
    CHECK(!gh_cu.context_select(context) && !gh_cu.stream_create(&stream, CU_STREAM_NON_BLOCKING));
    CHECK(!gh_cu.allocate(&memory, 256));
    for (int i = 0; i < COPIES / 2; i++) {
        CUgraph graph = NULL;
        CUgraphExec instance;
        CHECK(!gh_cu.set_bytes(memory, 0, 256, stream));
        gh_collector_number_nodes(true);
        CHECK(!gh_cu.capture_begin(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
        CHECK(!gh_cu.set_bytes(memory, 1, 256, stream) && !gh_cu.capture_end(stream, &graph));
        gh_collector_number_nodes(false);
        CHECK(!gh_cu.instantiate(&instance, graph, 0) && !gh_cu.instance_launch(instance, stream));
        CHECK(!gh_cu.stream_synchronize(stream) && !gh_cu.instance_destroy(instance) &&
              !gh_cu.graph_destroy(graph));
        usleep(2000); /* So that the collector's own thread has its turns meanwhile. */
    }
    CHECK(!gh_cu.deallocate(memory) && !gh_cu.stream_destroy(stream));
    return unused;
}

static void test_collector(void)
{
    CUdevice device;
    CHECK(gh_driver_load() == GH_OK && !gh_cu.device_get(&device, 0) &&
          !gh_cu.context_retain(&context, device));
    CHECK(gh_collector_attach(gh_cu.cuda_version) == GH_OK &&
          gh_writer_start(sink_for(&seen), "run") == GH_OK);
    for (int round = 0; round < 2; round++) {
        pthread_t threads[THREADS];
        CHECK(gh_collector_start() == GH_OK && gh_capture_start() == GH_OK);
        start(threads, use_gpu);
        join(threads);
        gh_collector_stop();
        CHECK(gh_capture_stop() == GH_OK);
    }
    CHECK(gh_writer_stop() == GH_OK && seen.transfers == 2 * THREADS * COPIES);
}
#else
static void test_collector(void)
{
    CHECK(!"this build has no collector");
}
#endif

int main(int count, char **arguments)
{
    if (count > 1 && strcmp(arguments[1], "collector") == 0)
        test_collector();
    else
        test_recorder();
    return 0;
}
