#include "trace/cupti/collector.h"

#include "trace/cupti/parts.h"
#include "trace/recorder.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    FLUSH_PERIOD_NS = 250 * 1000 * 1000,
    LINGER_NS = 1000 * 1000 * 1000, /* from a pause until records are off, for the work that is queued */
    DEADLOCKING_VERSION = 130000,   /* CUPTI 13.0 before its first update can hang when a kind is disabled */
};

/* Never CUPTI_ACTIVITY_KIND_KERNEL, which runs kernels one at a time. Libraries launch through a runtime. */
static const CUpti_ActivityKind kinds[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                           CUPTI_ACTIVITY_KIND_MEMCPY,
                                           CUPTI_ACTIVITY_KIND_MEMCPY2,
                                           CUPTI_ACTIVITY_KIND_MEMSET,
                                           CUPTI_ACTIVITY_KIND_DRIVER,
                                           CUPTI_ACTIVITY_KIND_RUNTIME,
                                           CUPTI_ACTIVITY_KIND_OVERHEAD};

static struct {
    bool has_tried, is_left_to_tool, has_enabled_kinds;
    char failure[GH_MESSAGE_BYTES];
    CUpti_SubscriberHandle subscriber;
    uint32_t version;
    int users;
    pthread_t reader;
    sem_t stop_reader;
    pthread_mutex_t pausing; /* guards has_enabled_kinds and paused_ns while the reader runs */
    int64_t paused_ns;       /* 0 unless paused */
    _Atomic(gh_name) fatal_error;
    bool has_told_of_error;
} collector = {.pausing = PTHREAD_MUTEX_INITIALIZER};

void gh_cupti_note_failure(const CUpti_StateData *state)
{
    const char *name = NULL, *message = state->notification.message;
    gh_cupti.cuptiGetResultString(state->notification.result, &name);
    char text[GH_MESSAGE_BYTES];
    snprintf(text, sizeof text, "CUPTI stopped with %s%s%.200s", name ? name : "an error",
             message ? ": " : "", message ? message : "");
    collector.fatal_error = gh_name_intern(text);
}

/* Newer CUPTIs let two tools subscribe, and the other's figures would then include our cost. */
static const char *tool_in_environment(void)
{
    if (getenv("NSYS_PROFILING_SESSION_ID"))
        return "Nsight Systems";
    if (getenv("NV_COMPUTE_PROFILER_PERFWORKS_DIR") || getenv("NV_NSIGHT_INJECTION_PORT_BASE"))
        return "Nsight Compute";
    const char *injected = getenv("CUDA_INJECTION64_PATH");
    return injected && injected[0] ? "the tool in CUDA_INJECTION64_PATH" : NULL;
}

static gh_status leave_to(const char *tool)
{
    collector.is_left_to_tool = true;
    return gh_fail(GH_ERR_DEVICE, "CUPTI is left to %s, whose report has the kernels", tool);
}

static gh_status attach(int driver_version)
{
    if (!gh_cupti_watcher.on_call && tool_in_environment())
        return leave_to(tool_in_environment());
    GH_TRY(gh_cupti_load(driver_version));
    CUptiResult result = gh_cupti.cuptiSubscribe(&collector.subscriber, gh_cupti_callback, NULL);
    if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
        return gh_fail(GH_ERR_DEVICE, "another profiler or a debugger already has CUPTI; run without it");
    GH_TRY(gh_cupti_check(result));
    GH_TRY(gh_cupti_check(gh_cupti.cuptiGetVersion(&collector.version)));
    GH_TRY(gh_cupti_check(gh_cupti.cuptiSetThreadIdType(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM)));
    GH_TRY(gh_cupti_check(
        gh_cupti.cuptiActivityRegisterCallbacks(gh_cupti_buffer_requested, gh_cupti_buffer_completed)));
    gh_cupti.cuptiEnableCallback(1, collector.subscriber, CUPTI_CB_DOMAIN_STATE,
                                 CUPTI_CBID_STATE_FATAL_ERROR);
    GH_TRY(gh_cupti_check(gh_cupti.cuptiEnableCallback(1, collector.subscriber, CUPTI_CB_DOMAIN_RESOURCE,
                                                       CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED)));
    return gh_cupti_check(gh_cupti.cuptiEnableCallback(1, collector.subscriber, CUPTI_CB_DOMAIN_RESOURCE,
                                                       CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED));
}

gh_status gh_collector_attach(int driver_version)
{
    if (!collector.has_tried && attach(driver_version) != GH_OK)
        snprintf(collector.failure, sizeof collector.failure, "%s", gh_last_error());
    collector.has_tried = true;
    return collector.failure[0] ? gh_fail(GH_ERR_DEVICE, "%s", collector.failure) : GH_OK;
}

gh_status gh_collector_attach_injected(int driver_version, gh_call_watcher watcher)
{
    gh_cupti_watcher = watcher;
    GH_TRY(gh_collector_attach(driver_version));
    return gh_cupti_hear_calls(collector.subscriber, false);
}

bool gh_collector_is_left_to_tool(void)
{
    return collector.is_left_to_tool;
}

/* CUPTI forgets the count once it is read. */
static int64_t take_dropped(void)
{
    size_t dropped = 0;
    gh_cupti.cuptiActivityGetNumDroppedRecords(NULL, 0, &dropped);
    return (int64_t)dropped;
}

/* What CUPTI missed after a fatal error is unknown, so it counts as one dropped record. */
static void tell_of_error(void)
{
    gh_activity notes[] = {{.kind = GH_ACTIVITY_DROPPED, .amount = 1},
                           {.kind = GH_ACTIVITY_FAILURE, .name = collector.fatal_error}};
    if (!collector.has_told_of_error)
        gh_record_activities(notes, 2);
    collector.has_told_of_error = true;
}

/* Without FLUSH_FORCED, CUPTI holds back every buffer that has an unfinished record. Only another program's
 * GPU can still be at work at a forced flush. */
static void collect(uint32_t flush_flags)
{
    if (collector.fatal_error) { /* Any call would attach CUPTI again. */
        tell_of_error();
    } else {
        gh_cupti.cuptiActivityFlushAll(flush_flags);
        gh_activity notes[] = {{.kind = GH_ACTIVITY_DROPPED, .amount = take_dropped()},
                               {.kind = GH_ACTIVITY_CLOCK_STEP, .amount = gh_cupti_clock_compare()}};
        if (notes[0].amount || notes[1].amount)
            gh_record_activities(notes, 2);
    }
    gh_cupti_read_buffers(flush_flags && gh_cupti_watcher.on_call);
}

static gh_status enable_kinds(void)
{
    if (collector.has_enabled_kinds)
        return GH_OK;
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        GH_TRY(gh_cupti_check(gh_cupti.cuptiActivityEnable(kinds[i])));
    gh_cupti_skip_trivial_records();
    collector.has_enabled_kinds = true;
    return GH_OK;
}

static void disable_kinds(void)
{
    if (collector.version == DEADLOCKING_VERSION || collector.fatal_error)
        return;
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        gh_cupti.cuptiActivityDisable(kinds[i]);
    collector.has_enabled_kinds = false;
}

void gh_collector_pause(bool is_paused)
{
    if (collector.fatal_error)
        return;
    pthread_mutex_lock(&collector.pausing);
    collector.paused_ns = is_paused ? gh_clock_ns() : 0;
    if (!is_paused)
        enable_kinds(); /* If that fails, the launches are counted as lost. */
    gh_cupti_hear_calls(collector.subscriber, !is_paused);
    pthread_mutex_unlock(&collector.pausing);
}

static void end_lingering(void)
{
    pthread_mutex_lock(&collector.pausing);
    if (collector.paused_ns && collector.has_enabled_kinds && gh_clock_ns() - collector.paused_ns > LINGER_NS)
        disable_kinds();
    pthread_mutex_unlock(&collector.pausing);
}

static void *run_reader(void *unused)
{
    for (;;) {
        int64_t deadline_ns = gh_clock_ns() + FLUSH_PERIOD_NS;
        struct timespec deadline = {deadline_ns / 1000000000, deadline_ns % 1000000000};
        if (sem_clockwait(&collector.stop_reader, CLOCK_MONOTONIC, &deadline) == 0)
            return unused;
        collect(0);
        end_lingering();
    }
}

static gh_status switch_on(void)
{
    /* What came since the last trace belongs to none. */
    if (collector.has_enabled_kinds)
        gh_cupti.cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    gh_cupti_read_buffers(false);
    gh_cupti_keep_buffers(true);
    take_dropped();
    gh_cupti_clock_start();
    GH_TRY(enable_kinds());
    return gh_cupti_hear_calls(collector.subscriber, true);
}

static void switch_off(void)
{
    gh_cupti_keep_buffers(false);
    if (!collector.fatal_error)
        gh_cupti_hear_calls(collector.subscriber, false);
    disable_kinds();
}

gh_status gh_collector_start(void)
{
    if (collector.users > 0) {
        collector.users++;
        return GH_OK;
    }
    if (collector.fatal_error)
        return gh_fail(GH_ERR_DEVICE, "%s", gh_name_text(collector.fatal_error));
    gh_status status = switch_on();
    sem_init(&collector.stop_reader, 0, 0);
    int error = status == GH_OK ? pthread_create(&collector.reader, NULL, run_reader, NULL) : 0;
    if (error)
        status = gh_fail(GH_ERR_HOST_MEMORY, "cannot start the thread that reads CUPTI: %s", strerror(error));
    if (status == GH_OK)
        collector.users = 1;
    else
        switch_off();
    return status;
}

void gh_collector_stop(void)
{
    if (--collector.users > 0)
        return;
    sem_post(&collector.stop_reader);
    pthread_join(collector.reader, NULL);
    sem_destroy(&collector.stop_reader);
    collect(0);
    collect(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    switch_off();
}
