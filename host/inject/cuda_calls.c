/* A program's use of CUDA: the collector, which calls lie in a window, and the ranges around the nodes of
 * captured graphs. */
#include "base/list.h"
#include "base/nvidia_library.h"
#include "inject/injection.h"
#include "inject/spool_writer.h"
#include "trace/cupti/collector.h"
#include "trace/recorder.h"
#include "trace/unwind.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

/* The correlation ids of the first and the last call in a window. */
typedef struct window {
    uint32_t first, last;
} window;

static struct {
    pthread_mutex_t switching; /* for starting and stopping, which call CUPTI */
    atomic_int process;        /* that attached; a forked child must not call CUPTI, which would hang */
    atomic_bool is_wanted;
    bool is_attached, has_tried_collecting, is_collecting;
    pthread_mutex_t windows_lock;
    GH_LIST(window) windows;  /* that have closed */
    atomic_uint first, last;  /* of the open one; 0 until it has a call */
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

/* Between windows the collector only pauses, since work launched in one may finish long after. The threads
 * that it starts must take none of the program's signals. */
static void start_collecting(void)
{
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

/* Needs the lock `switching`. */
static void follow_window(void)
{
    if (cuda.is_collecting)
        gh_collector_pause(!cuda.is_wanted);
    else if (cuda.is_wanted && cuda.is_attached && !cuda.has_tried_collecting)
        start_collecting();
}

void gh_injection_collect(bool is_wanted)
{
    cuda.is_wanted = is_wanted;
    if (cuda.process != getpid())
        return;
    pthread_mutex_lock(&cuda.switching);
    follow_window();
    pthread_mutex_unlock(&cuda.switching);

    pthread_mutex_lock(&cuda.windows_lock);
    if (cuda.first && GH_LIST_APPEND(cuda.windows, ((window){cuda.first, cuda.last})))
        cuda.first = cuda.last = 0;
    pthread_mutex_unlock(&cuda.windows_lock);
}

static void widen_window(uint32_t correlation)
{
    unsigned first = cuda.first, last = cuda.last;
    while ((!first || correlation < first) && !atomic_compare_exchange_weak(&cuda.first, &first, correlation))
        continue;
    while (correlation > last && !atomic_compare_exchange_weak(&cuda.last, &last, correlation))
        continue;
}

static bool lies_in_window(const gh_activity *activity)
{
    uint32_t id = activity->correlation;
    if (id == 0)
        return activity->kind != GH_ACTIVITY_OVERHEAD || gh_recorder_is_capturing();
    pthread_mutex_lock(&cuda.windows_lock);
    size_t opened = cuda.windows.count;
    while (opened > 0 && cuda.windows.items[opened - 1].first > id)
        opened--;
    bool is_inside =
        (id >= cuda.first && id <= cuda.last) || (opened > 0 && id <= cuda.windows.items[opened - 1].last);
    pthread_mutex_unlock(&cuda.windows_lock);
    return is_inside;
}

static bool has_windows(void)
{
    return gh_injection_settings->options.window != GH_WINDOW_WHOLE;
}

gh_status gh_injection_write_activities(void *unused, const gh_activity *activities, size_t count)
{
    gh_status status = GH_OK;
    for (size_t i = 0; i < count && status == GH_OK; i++)
        if (!has_windows() || lies_in_window(&activities[i]))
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

/* Both the runtime's call and the driver's inside it come here. */
static void on_call(const char *name, bool is_entry, uint32_t correlation)
{
    if (IS_CALL(name, "Profiler")) {
        if (gh_injection_settings->options.window == GH_WINDOW_PROFILER_CALLS && cuda.process == getpid() &&
            (is_entry ? IS_CALL(name, "ProfilerStop") : IS_CALL(name, "ProfilerStart")))
            gh_window_switch(!is_entry);
        return;
    }
    if (is_entry && has_windows() && gh_recorder_is_capturing())
        widen_window(correlation);
    if (is_entry ? IS_CALL(name, "StreamEndCapture") : IS_CALL(name, "StreamBeginCapture"))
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
    gh_unwind_enable(gh_injection_settings->options.keeps_stacks);
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible)
        gh_spool_note(GH_SPOOL_VISIBLE_GPUS, 0, visible);
    pthread_mutex_lock(&cuda.switching);
    gh_library_set_prefix(gh_injection_settings->prefix);
    gh_call_watcher watcher = {on_call, ranges_of_node};
    cuda.is_attached = gh_collector_attach_injected(gh_injection_settings->driver_version, watcher) == GH_OK;
    if (!cuda.is_attached)
        gh_spool_note(GH_SPOOL_NO_GPU, 0, gh_last_error());
    follow_window();
    pthread_mutex_unlock(&cuda.switching);
    return 1;
}
