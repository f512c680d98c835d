#include "trace/recorder.h"

#include "base/status.h"
#include "bindings/trace.h"
#include "trace/thread_log.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

atomic_uint gh_recorder_capture;
_Thread_local gh_listener *gh_thread_listener;

static struct {
    pthread_mutex_t lock; /* guards the sink, the list of logs and the fields below without a note */
    gh_sink sink, diversion;
    gh_ring_source rings; /* all zero: they are on the heap */
    gh_thread_log *logs;
    unsigned capture_count;
    gh_status failure;
    char failure_message[GH_MESSAGE_BYTES];

    atomic_bool attached;
    atomic_int_least64_t capture_start_ns, dropped;
    pthread_key_t log_key;
} recorder = {.lock = PTHREAD_MUTEX_INITIALIZER};

static pthread_once_t initialised = PTHREAD_ONCE_INIT;
static _Thread_local gh_thread_log *current_log;

static void retire_log(void *log)
{
    current_log = NULL;
    atomic_store(&((gh_thread_log *)log)->retired, true);
}

static void initialise(void)
{
    pthread_key_create(&recorder.log_key, retire_log);
}

gh_thread_log *gh_thread_log_current(void)
{
    if (current_log)
        return current_log;
    gh_thread_log *log = calloc(1, sizeof *log);
    if (!log)
        return NULL;
    log->thread = gettid();
    pthread_once(&initialised, initialise);
    pthread_setspecific(recorder.log_key, log);
    pthread_mutex_lock(&recorder.lock);
    log->next = recorder.logs;
    recorder.logs = log;
    pthread_mutex_unlock(&recorder.lock);
    return current_log = log;
}

/* The functions from here to sink_status() need the lock. After a failure the sink is left alone. */

static void note_result(gh_status status)
{
    recorder.failure = status;
    if (status != GH_OK)
        snprintf(recorder.failure_message, sizeof recorder.failure_message, "%s", gh_last_error());
}

static void write_to_sink(int32_t thread, const gh_event *events, size_t count)
{
    if (recorder.sink.write && recorder.failure == GH_OK)
        note_result(recorder.sink.write(recorder.sink.context, thread, events, count));
}

static void deliver(int32_t thread, const gh_event *events, size_t count)
{
    if (!recorder.diversion.write) {
        write_to_sink(thread, events, count);
        return;
    }
    recorder.diversion.write(recorder.diversion.context, thread, events, count);
    for (size_t i = 0; i < count; i++)
        if (events[i].kind == GH_EVENT_METRIC)
            write_to_sink(thread, &events[i], 1);
}

static void drain(gh_thread_log *log)
{
    gh_ring *ring = log->ring;
    if (!ring)
        return;
    size_t written = atomic_load_explicit(&ring->written, memory_order_acquire);
    size_t read = atomic_load_explicit(&ring->read, memory_order_relaxed);
    while (read < written) {
        size_t count = gh_ring_run(GH_RING_EVENTS, read, written);
        deliver(log->thread, ring->events + read % GH_RING_EVENTS, count);
        read += count;
        atomic_store_explicit(&ring->read, read, memory_order_release);
    }
}

static void drain_all(void)
{
    for (gh_thread_log **link = &recorder.logs; *link;) {
        gh_thread_log *log = *link;
        bool retired = atomic_load(&log->retired);
        drain(log);
        if (!retired) {
            link = &log->next;
            continue;
        }
        *link = log->next;
        free(log->open_ranges.items);
        free(log->domains.items);
        if (log->ring && recorder.rings.give_back)
            recorder.rings.give_back(log->ring);
        else
            free(log->ring);
        free(log);
    }
}

static void end_capture(void)
{
    atomic_store(&gh_recorder_capture, 0);
    gh_event end = {.time_ns = gh_clock_ns(), .kind = GH_EVENT_CAPTURE_END};
    drain_all();
    end.capture_end.dropped = atomic_exchange(&recorder.dropped, 0);
    deliver(gettid(), &end, 1);
}

static gh_status sink_status(void)
{
    return recorder.failure == GH_OK ? GH_OK : gh_fail(recorder.failure, "%s", recorder.failure_message);
}

gh_thread_log *gh_thread_log_writable(void)
{
    gh_thread_log *log = gh_thread_log_current();
    if (!log || log->ring)
        return log;
    pthread_mutex_lock(&recorder.lock);
    drain_all(); /* This frees the rings of threads that have ended. */
    log->ring =
        recorder.rings.take ? recorder.rings.take(log->thread) : calloc(1, gh_ring_bytes(GH_RING_EVENTS));
    pthread_mutex_unlock(&recorder.lock);
    return log->ring ? log : NULL;
}

static void append(gh_thread_log *log, const gh_event *event)
{
    gh_ring *ring = log->ring;
    size_t written = atomic_load_explicit(&ring->written, memory_order_relaxed);
    if (gh_ring_is_full(ring, written)) {
        int64_t start_ns = gh_clock_ns();
        pthread_mutex_lock(&recorder.lock);
        drain(log);
        pthread_mutex_unlock(&recorder.lock);
        ring->stall_ns += gh_clock_ns() - start_ns;
    }
    ring->events[written % GH_RING_EVENTS] = *event;
    atomic_store_explicit(&ring->written, written + 1, memory_order_release);
}

/* A thread's first event in a capture is preceded by the ranges that it had open when the capture began. */
static void announce_open_ranges(gh_thread_log *log)
{
    unsigned capture = atomic_load_explicit(&gh_recorder_capture, memory_order_acquire);
    if (capture == 0 || capture == log->announced_capture)
        return;
    log->announced_capture = capture;
    gh_event push = {.time_ns = atomic_load(&recorder.capture_start_ns), .kind = GH_EVENT_RANGE_PUSH};
    for (size_t i = 0; i < log->open_ranges.count; i++) {
        push.name = log->open_ranges.items[i];
        append(log, &push);
    }
}

void gh_record(const gh_event *event)
{
    if (!atomic_load_explicit(&recorder.attached, memory_order_acquire))
        return;
    gh_thread_log *log = current_log && current_log->ring ? current_log : gh_thread_log_writable();
    if (!log) {
        atomic_fetch_add(&recorder.dropped, 1);
        return;
    }
    announce_open_ranges(log);
    append(log, event);
}

void gh_record_activities(const gh_activity *activities, size_t count)
{
    pthread_mutex_lock(&recorder.lock);
    drain_all();
    const gh_sink *sink = recorder.diversion.write ? &recorder.diversion : &recorder.sink;
    if (sink->write_activities && recorder.failure == GH_OK)
        note_result(sink->write_activities(sink->context, activities, count));
    pthread_mutex_unlock(&recorder.lock);
}

void gh_recorder_attach(gh_sink sink, const gh_ring_source *rings)
{
    pthread_mutex_lock(&recorder.lock);
    drain_all(); /* Discards stragglers of an earlier run. */
    recorder.sink = sink;
    recorder.rings = rings ? *rings : (gh_ring_source){0};
    recorder.failure = GH_OK;
    atomic_store(&recorder.attached, true);
    pthread_mutex_unlock(&recorder.lock);
}

void gh_recorder_forget(void)
{
    pthread_once(&initialised, initialise);
    pthread_mutex_init(&recorder.lock, NULL);
    pthread_setspecific(recorder.log_key, NULL);
    current_log = recorder.logs = NULL;
    recorder.failure = GH_OK;
    atomic_store(&recorder.attached, false);
    atomic_store(&gh_recorder_capture, 0);
}

void gh_recorder_detach(void)
{
    atomic_store(&recorder.attached, false);
    pthread_mutex_lock(&recorder.lock);
    if (gh_recorder_is_capturing())
        end_capture();
    drain_all();
    recorder.sink = (gh_sink){0};
    pthread_mutex_unlock(&recorder.lock);
}

void gh_recorder_divert(const gh_sink *sink)
{
    pthread_mutex_lock(&recorder.lock);
    drain_all();
    recorder.diversion = sink ? *sink : (gh_sink){0};
    pthread_mutex_unlock(&recorder.lock);
}

void gh_recorder_flush(void)
{
    pthread_mutex_lock(&recorder.lock);
    drain_all();
    pthread_mutex_unlock(&recorder.lock);
}

gh_status gh_capture_start(void)
{
    gh_thread_log *log = gh_thread_log_writable();
    if (!log)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for the recorder's buffer");

    pthread_mutex_lock(&recorder.lock);
    gh_status status;
    gh_event begin = {.kind = GH_EVENT_CAPTURE_BEGIN};
    if (!atomic_load(&recorder.attached)) {
        status = gh_fail(GH_ERR_STATE, "tracing needs an open run");
    } else if (gh_recorder_is_capturing()) {
        status = gh_fail(GH_ERR_STATE, "tracing has already started");
    } else {
        drain_all();
        begin.time_ns = gh_clock_ns();
        deliver(log->thread, &begin, 1);
        status = sink_status();
    }
    if (status == GH_OK) {
        atomic_store(&recorder.capture_start_ns, begin.time_ns);
        atomic_store(&gh_recorder_capture, ++recorder.capture_count);
    }
    pthread_mutex_unlock(&recorder.lock);
    announce_open_ranges(log);
    return status;
}

gh_status gh_capture_stop(void)
{
    pthread_mutex_lock(&recorder.lock);
    bool was_capturing = gh_recorder_is_capturing();
    if (was_capturing)
        end_capture();
    gh_status status = was_capturing ? sink_status() : gh_fail(GH_ERR_STATE, "tracing has not started");
    pthread_mutex_unlock(&recorder.lock);
    return status;
}
