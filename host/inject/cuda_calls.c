/* A program's use of CUDA: the collector, the window of cudaProfilerStart and cudaProfilerStop, and the
 * ranges around the nodes of captured graphs. */
#include "base/list.h"
#include "bindings/trace.h"
#include "inject/injection.h"
#include "inject/spool_writer.h"
#include "trace/cupti/collector.h"
#include "trace/recorder.h"
#include "trace/unwind.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

/* The calls whose correlation ids lie between those that opened and closed it. */
typedef struct window {
    uint32_t opened_by, closed_by;
} window;

static struct {
    pthread_mutex_t switching; /* for starting and stopping, which call CUPTI */
    atomic_int process;        /* that attached; a forked child must not call CUPTI, which would hang */
    bool has_tried_collecting, is_collecting;
    pthread_mutex_t windows_lock;
    GH_LIST(window) windows;
    atomic_int capture_count; /* of graphs, in progress */
} cuda = {.switching = PTHREAD_MUTEX_INITIALIZER, .windows_lock = PTHREAD_MUTEX_INITIALIZER};

/* The graph capture that this thread began. */
static _Thread_local struct {
    bool is_on;
    size_t outer_ranges;
} capture;

static void stop_collecting(void)
{
    if (cuda.process != getpid())
        return;
    pthread_mutex_lock(&cuda.switching);
    if (cuda.is_collecting)
        gh_collector_stop();
    cuda.is_collecting = false;
    gh_spool_own_header()->owes_gpu_work = false;
    pthread_mutex_unlock(&cuda.switching);
}

/* It goes on until the program exits, since work launched in a window may finish long after. The threads that
 * it starts must take none of the program's signals. */
static void start_collecting(void)
{
    if (cuda.has_tried_collecting)
        return;
    sigset_t all, original;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &original);
    cuda.has_tried_collecting = true;
    cuda.is_collecting = gh_collector_start() == GH_OK;
    pthread_sigmask(SIG_SETMASK, &original, NULL);
    gh_spool_own_header()->owes_gpu_work = cuda.is_collecting;
    if (cuda.is_collecting)
        atexit(stop_collecting);
    else
        gh_spool_note(GH_SPOOL_NO_GPU, 0, gh_last_error());
}

/* Both the runtime's call and the driver's inside it come here. */
static void switch_window(bool opens, uint32_t correlation)
{
    if (!gh_injection_settings.waits_for_window || cuda.process != getpid())
        return;
    pthread_mutex_lock(&cuda.switching);
    if (opens != gh_recorder_is_capturing()) {
        if (opens)
            start_collecting();
        pthread_mutex_lock(&cuda.windows_lock);
        bool has_room = !opens || GH_LIST_APPEND(cuda.windows, ((window){correlation, UINT32_MAX}));
        if (!opens)
            cuda.windows.items[cuda.windows.count - 1].closed_by = correlation;
        pthread_mutex_unlock(&cuda.windows_lock);
        if (!opens)
            gh_capture_stop();
        else if (has_room)
            gh_capture_start();
    }
    pthread_mutex_unlock(&cuda.switching);
}

static bool lies_in_window(const gh_activity *activity)
{
    if (activity->correlation == 0)
        return activity->kind != GH_ACTIVITY_OVERHEAD || gh_recorder_is_capturing();
    pthread_mutex_lock(&cuda.windows_lock);
    size_t opened = cuda.windows.count;
    while (opened > 0 && cuda.windows.items[opened - 1].opened_by >= activity->correlation)
        opened--;
    bool is_inside = opened > 0 && activity->correlation < cuda.windows.items[opened - 1].closed_by;
    pthread_mutex_unlock(&cuda.windows_lock);
    return is_inside;
}

gh_status gh_injection_write_activities(void *unused, const gh_activity *activities, size_t count)
{
    gh_status status = GH_OK;
    for (size_t i = 0; i < count && status == GH_OK; i++)
        if (!gh_injection_settings.waits_for_window || lies_in_window(&activities[i]))
            status = gh_spool_write_activity(&activities[i]);
    return status;
}

static void switch_capture(bool is_on)
{
    cuda.capture_count += is_on - capture.is_on;
    capture.is_on = is_on;
    gh_open_ranges(&capture.outer_ranges);
}

#define IS_CALL(name, start) (strncmp(name, start, sizeof(start) - 1) == 0)

static void on_call(const char *name, bool is_entry, uint32_t correlation)
{
    if (is_entry ? IS_CALL(name, "ProfilerStop") : IS_CALL(name, "ProfilerStart"))
        switch_window(!is_entry, correlation);
    else if (is_entry ? IS_CALL(name, "StreamEndCapture") : IS_CALL(name, "StreamBeginCapture"))
        switch_capture(!is_entry);
}

/* Another thread may add to a capture, as PyTorch's backward pass does, and then all its ranges count. */
static gh_name ranges_of_node(void)
{
    size_t count, size_bytes;
    const gh_name *ranges = gh_open_ranges(&count);
    char *text = NULL;
    FILE *stream = cuda.capture_count > 0 ? open_memstream(&text, &size_bytes) : NULL;
    if (!stream)
        return 0;
    for (size_t i = capture.is_on ? capture.outer_ranges : 0; i < count; i++)
        fprintf(stream, "%s" GH_RANGE_SEPARATOR, gh_name_text(ranges[i]));
    gh_name path = fclose(stream) == 0 ? gh_name_intern(text) : 0;
    free(text);
    return path;
}

/* Called inside cuInit, so it may call CUPTI but not the driver. The program goes on whatever happens here.
 */
GH_ENTRY_POINT int InitializeInjection(void)
{
    int none = 0;
    if (!gh_injection_start() || !atomic_compare_exchange_strong(&cuda.process, &none, getpid()))
        return 1;
    gh_unwind_enable(gh_injection_settings.keeps_stacks);
    pthread_mutex_lock(&cuda.switching);
    gh_call_watcher watcher = {on_call, ranges_of_node};
    if (gh_collector_attach_injected(gh_injection_settings.driver_version, watcher) != GH_OK)
        gh_spool_note(GH_SPOOL_NO_GPU, 0, gh_last_error());
    else if (!gh_injection_settings.waits_for_window)
        start_collecting();
    pthread_mutex_unlock(&cuda.switching);
    return 1;
}
