#include "trace/writer.h"

#include "base/packing.h"
#include "base/spool.h"
#include "base/status.h"
#include "trace/thread_log.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* FILE_BLOCKS hold 18 million ranges. They bound the seconds that closing a run can take. */
enum { BLOCK_BYTES = 1 << 20, FILE_BLOCKS = 256, WAKING_BYTES = 32 << 10 };

/* The records of base/spool.h, of the kinds EVENTS and ACTIVITY. */
typedef struct block {
    size_t size_bytes;
    char records[BLOCK_BYTES - sizeof(size_t)];
} block;

/* Locks are taken in this order: the recorder's, sink_lock, spool_lock. */
static pthread_mutex_t sink_lock = PTHREAD_MUTEX_INITIALIZER, spool_lock = PTHREAD_MUTEX_INITIALIZER;
static block blocks[2];

static struct {
    block *newest;
    int descriptor;        /* of the file, which exists only while it holds a block */
    size_t stored, loaded; /* counts of the file's blocks, which go round in it */
    int64_t stall_ns;      /* that recording threads have waited for room in this capture */
    char folder[PATH_MAX];
} spool;

static struct {
    gh_sink sink;
    block *oldest;
    char failure_message[GH_MESSAGE_BYTES];

    /* These need no lock. After a failure the sink is left alone. */
    _Atomic(gh_status) failure;
    atomic_size_t progress;
    atomic_bool is_stopping;
    sem_t wake;
    pthread_t thread;
} writer;

/* The next three need spool_lock. */

static void close_file_if_empty(void)
{
    if (spool.loaded < spool.stored)
        return;
    close(spool.descriptor);
    spool.loaded = spool.stored = 0;
}

static bool store_newest(void)
{
    if (spool.stored == 0) {
        char path[sizeof spool.folder + 32];
        snprintf(path, sizeof path, "%s.gpuhost-spool-XXXXXX", spool.folder);
        if ((spool.descriptor = mkostemp(path, O_CLOEXEC)) < 0)
            return false;
        unlink(path);
    }
    off_t offset = (off_t)(spool.stored % FILE_BLOCKS) * BLOCK_BYTES;
    bool is_stored = spool.stored - spool.loaded < FILE_BLOCKS &&
                     pwrite(spool.descriptor, spool.newest, BLOCK_BYTES, offset) == BLOCK_BYTES;
    spool.stored += is_stored;
    spool.newest->size_bytes = is_stored ? 0 : spool.newest->size_bytes;
    close_file_if_empty();
    return is_stored;
}

/* Moves the spool's oldest records to writer.oldest, which is empty. */
static gh_status load_oldest(void)
{
    if (spool.stored == 0) {
        block *empty = writer.oldest;
        writer.oldest = spool.newest;
        spool.newest = empty;
        return GH_OK;
    }
    off_t offset = (off_t)(spool.loaded++ % FILE_BLOCKS) * BLOCK_BYTES;
    bool is_loaded = pread(spool.descriptor, writer.oldest, BLOCK_BYTES, offset) == BLOCK_BYTES;
    close_file_if_empty();
    return is_loaded ? GH_OK : gh_fail(GH_ERR_IO, "cannot read back the events that waited on disk");
}

/* The next three need sink_lock. */

static void note_result(gh_status status)
{
    if (status == GH_OK || writer.failure != GH_OK)
        return;
    snprintf(writer.failure_message, sizeof writer.failure_message, "%s", gh_last_error());
    writer.failure = status;
}

static void commit(int64_t now_ns)
{
    if (writer.failure == GH_OK)
        note_result(writer.sink.commit(writer.sink.context, now_ns));
}

static gh_status deliver(const gh_spool_record *record)
{
    enum { BATCH = 128 };
    const uint8_t *payload = (const uint8_t *)(record + 1);
    if (record->kind == GH_SPOOL_ACTIVITY)
        return writer.sink.write_activities(writer.sink.context, (const gh_activity *)payload, 1);
    for (gh_unpacker from = {.at = payload, .end = payload + record->payload_bytes}; from.at < from.end;) {
        gh_event events[BATCH];
        size_t count = 0;
        while (count < BATCH && from.at < from.end)
            gh_unpack_event(&from, &events[count++]);
        GH_TRY(writer.sink.write(writer.sink.context, record->thread, events, count));
    }
    return GH_OK;
}

/* Gives the sink the oldest block. True if that came from the file, so that more may be waiting. */
static bool deliver_block(void)
{
    pthread_mutex_lock(&sink_lock);
    pthread_mutex_lock(&spool_lock);
    bool is_behind = spool.stored > 0;
    note_result(load_oldest());
    pthread_mutex_unlock(&spool_lock);
    for (size_t at = 0; writer.failure == GH_OK && at < writer.oldest->size_bytes; writer.progress++) {
        const gh_spool_record *record = (const gh_spool_record *)(writer.oldest->records + at);
        note_result(deliver(record));
        at += gh_spool_record_bytes(record->payload_bytes);
    }
    writer.oldest->size_bytes = 0;
    if (is_behind)
        commit(0); /* An open span may have its end in the spool, so it is not taken to last until now. */
    pthread_mutex_unlock(&sink_lock);
    return is_behind;
}

static gh_status sink_status(void)
{
    return writer.failure == GH_OK ? GH_OK : gh_fail(writer.failure, "%s", writer.failure_message);
}

/* Takes spool_lock, and gives room for a record with at most this payload. */
static gh_spool_record *begin_record(size_t payload_bytes)
{
    pthread_mutex_lock(&spool_lock);
    if (spool.newest->size_bytes + gh_spool_record_bytes(payload_bytes) > sizeof spool.newest->records) {
        int64_t start_ns = gh_clock_ns();
        while (spool.newest->size_bytes > 0 && !store_newest()) {
            pthread_mutex_unlock(&spool_lock);
            deliver_block();
            pthread_mutex_lock(&spool_lock);
        }
        spool.stall_ns += gh_clock_ns() - start_ns;
    }
    return (gh_spool_record *)(spool.newest->records + spool.newest->size_bytes);
}

static void end_record(const gh_spool_record *record)
{
    size_t before_bytes = spool.newest->size_bytes;
    spool.newest->size_bytes += gh_spool_record_bytes(record->payload_bytes);
    bool wakes = before_bytes < WAKING_BYTES && spool.newest->size_bytes >= WAKING_BYTES;
    pthread_mutex_unlock(&spool_lock);
    if (wakes)
        sem_post(&writer.wake);
}

/* The recorder gives at most a ring's events at once, and a capture's end by itself. */
static gh_status spool_events(void *unused, int32_t thread, const gh_event *events, size_t count)
{
    gh_spool_record *record = begin_record(count * GH_PACKED_EVENT_MAX_BYTES);
    gh_event first = events[0];
    bool ends_capture = first.kind == GH_EVENT_CAPTURE_END;
    if (ends_capture) {
        first.capture_end.stall_ns = spool.stall_ns;
        spool.stall_ns = 0;
    }
    size_t payload_bytes = gh_pack_events(record + 1, ends_capture ? &first : events, count);
    *record = (gh_spool_record){GH_SPOOL_EVENTS, (uint32_t)payload_bytes, thread, 0};
    end_record(record);
    while (ends_capture && deliver_block())
        continue;
    return sink_status();
}

static gh_status spool_activities(void *unused, const gh_activity *activities, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        gh_spool_record *record = begin_record(sizeof *activities);
        *record = (gh_spool_record){.kind = GH_SPOOL_ACTIVITY, .payload_bytes = sizeof *activities};
        memcpy(record + 1, &activities[i], sizeof *activities);
        end_record(record);
    }
    return sink_status();
}

gh_status gh_writer_commit(void)
{
    int64_t now_ns = gh_clock_ns();
    gh_recorder_flush();
    while (deliver_block())
        continue;
    pthread_mutex_lock(&sink_lock);
    commit(now_ns);
    pthread_mutex_unlock(&sink_lock);
    return sink_status();
}

static void *run_writer(void *unused)
{
    for (int64_t due_ns = gh_clock_ns() + GH_COMMIT_PERIOD_NS; !writer.is_stopping;) {
        if (gh_clock_ns() >= due_ns) {
            due_ns = gh_clock_ns() + GH_COMMIT_PERIOD_NS;
            gh_writer_commit();
        } else if (!deliver_block()) {
            sem_clockwait(&writer.wake, CLOCK_MONOTONIC,
                          &(struct timespec){due_ns / 1000000000, due_ns % 1000000000});
        }
    }
    return unused;
}

gh_status gh_writer_start(gh_sink sink, const char *beside_path)
{
    if (!gh_thread_log_writable())
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for the recorder's buffer");
    const char *slash = strrchr(beside_path, '/');
    snprintf(spool.folder, sizeof spool.folder, "%.*s", slash ? (int)(slash - beside_path + 1) : 0,
             beside_path);
    spool.newest = &blocks[0];
    writer.oldest = &blocks[1];
    writer.sink = sink;
    writer.failure = GH_OK;
    writer.is_stopping = false;
    sem_init(&writer.wake, 0, 0);
    gh_recorder_attach((gh_sink){.write = spool_events, .write_activities = spool_activities}, NULL);
    int error = pthread_create(&writer.thread, NULL, run_writer, NULL);
    if (error)
        gh_recorder_detach();
    return error ? gh_fail(GH_ERR_HOST_MEMORY, "cannot start the writer thread: %s", strerror(error)) : GH_OK;
}

gh_status gh_writer_stop(void)
{
    gh_recorder_detach();
    writer.is_stopping = true;
    sem_post(&writer.wake);
    pthread_join(writer.thread, NULL);
    return gh_writer_commit();
}

void gh_writer_lock(void)
{
    pthread_mutex_lock(&sink_lock);
}

void gh_writer_unlock(void)
{
    pthread_mutex_unlock(&sink_lock);
}

size_t gh_writer_progress(void)
{
    return writer.progress;
}
