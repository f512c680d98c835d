/* Joins a child's spool files to the open run. */
#include "bindings/record.h"

#include "base/futex.h"
#include "base/intern.h"
#include "base/status.h"
#include "bindings/child.h"
#include "bindings/import.h"
#include "bindings/ranks.h"
#include "bindings/system.h"
#include "os/relay.h"
#include "store/live/record_folder.h"
#include "store/live/run.h"
#include "store/live/spool_reader.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>

enum {
    POLL_NS = 50 * 1000 * 1000,
    SETTLING_NS =
        400 * 1000 * 1000, /* for a switch to reach Python, and for CUPTI to hand over its records */
};

/* A process that has not followed a switch by now is stopped. */
static const int64_t longest_switch_ns = INT64_C(5000000000);

typedef struct gh_recording {
    const char *folder;
    gh_spool_settings *settings;
    gh_status status;
    char failure[GH_MESSAGE_BYTES];
    gh_child_end end;     /* its time is 0 while the program runs */
    gh_intern_table seen; /* the spool files' names */
    GH_LIST(gh_spool_reader *)
    readers; /* oldest first, so that a program ends before the one it executes begins */
    gh_spool_destination to;
    unsigned switches; /* as last seen */
    int64_t switched_ns;
    size_t told_windows; /* of steps: how many there were at the last news */
} session;

static int is_spool(const struct dirent *entry)
{
    return strstr(entry->d_name, GH_SPOOL_ENDING) != NULL;
}

static bool add_reader(session *s, const char *name)
{
    size_t known = s->seen.entries.count;
    uint32_t number = GH_LIST_GROW(s->readers) ? gh_intern(&s->seen, name, strlen(name)) : 0;
    gh_spool_reader *reader =
        number > known ? gh_spool_reader_create(gh_path_in(s->folder, name).text) : NULL;
    if (reader)
        s->readers.items[s->readers.count++] = reader;
    return reader || (number > 0 && number <= known);
}

static gh_status find_spools(session *s)
{
    struct dirent **entries;
    int count = scandir(s->folder, &entries, is_spool, alphasort);
    if (count < 0)
        return gh_fail(GH_ERR_IO, "cannot read the spool folder '%s': %s", s->folder, strerror(errno));
    bool has_memory = true;
    for (int i = 0; i < count; i++) {
        has_memory = has_memory && add_reader(s, entries[i]->d_name);
        free(entries[i]);
    }
    free((void *)entries);
    return has_memory ? GH_OK : gh_fail(GH_ERR_HOST_MEMORY, "no host memory for another process's events");
}

static gh_status read_spools(void *context, gh_run_file *file, gh_timeline *timeline)
{
    session *s = context;
    gh_status status = find_spools(s);
    size_t kept = 0;
    for (size_t i = 0; i < s->readers.count; i++) {
        bool is_done = false;
        if (status == GH_OK)
            status = gh_spool_reader_read(s->readers.items[i], &s->to, s->end.time_ns, &is_done);
        if (is_done)
            gh_spool_reader_destroy(s->readers.items[i]);
        else
            s->readers.items[kept++] = s->readers.items[i];
    }
    s->readers.count = kept;
    return status == GH_OK ? gh_spool_commit_when_due(&s->to) : status;
}

/* The processes' events share one capture. In the file, their windows stand for it. */
static gh_status begin_capture(void *context, gh_run_file *file, gh_timeline *timeline)
{
    session *s = context;
    s->to.file = file;
    s->to.timeline = timeline;
    gh_timeline_expect_foreign(timeline);
    return gh_timeline_write(timeline, 0,
                             &(gh_event){.time_ns = gh_clock_ns(), .kind = GH_EVENT_CAPTURE_BEGIN}, 1);
}

static gh_status end_capture(void *context, gh_run_file *file, gh_timeline *timeline)
{
    session *s = context;
    gh_event end = {.time_ns = s->end.time_ns,
                    .kind = GH_EVENT_CAPTURE_END,
                    .capture_end = {s->to.dropped, s->to.stall_ns}};
    GH_TRY(gh_spool_show_windows(&s->to));
    return gh_timeline_write(timeline, 0, &end, 1);
}

static gh_status set_environment(const char *folder)
{
    GH_TRY(gh_environment_set("NVTX_INJECTION64_PATH", gh_path_in(folder, GH_RECORD_LIBRARY).text));
    GH_TRY(gh_environment_set("CUDA_INJECTION64_PATH", gh_path_in(folder, GH_RECORD_LIBRARY).text));
    const char *theirs = getenv("PYTHONPATH");
    theirs = theirs ? theirs : "";
    char *joined;
    if (asprintf(&joined, "%s/" GH_RECORD_PYTHON "%s%s", folder, theirs[0] ? ":" : "", theirs) < 0)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for PYTHONPATH");
    gh_status status = gh_environment_set("PYTHONPATH", joined);
    free(joined);
    return status;
}

static gh_spool_settings *signalled_settings;

static void on_user_signal(int number)
{
    gh_record_settings_switch(signalled_settings, number == SIGUSR1);
}

static void destroy(session *s)
{
    gh_relay_keep_user_signals(NULL);
    gh_record_settings_unmap(s->settings);
    for (size_t i = 0; i < s->readers.count; i++)
        gh_spool_reader_destroy(s->readers.items[i]);
    free((void *)s->readers.items);
    free(s->to.windows.items);
    free(s->to.merged.items);
    gh_intern_clear(&s->seen);
    free(s);
}

static gh_status start(session *s, const char **words, int32_t *exit_code)
{
    GH_TRY(gh_record_settings_map(s->folder, true, &s->settings));
    GH_TRY(set_environment(s->folder));
    s->to.has_windows = s->settings->options.window != GH_WINDOW_WHOLE;
    gh_gpu_numbers_begin(&s->to.gpus, getenv("CUDA_VISIBLE_DEVICES"));
    signalled_settings = s->settings;
    gh_relay_keep_user_signals(s->settings->options.takes_signals ? on_user_signal : NULL);
    GH_TRY(gh_run_edit(begin_capture, s));
    s->switches = s->settings->switches;
    s->switched_ns = gh_clock_ns();
    return gh_child_start(words, false, exit_code);
}

gh_status gh_record_start(const char *folder, const char **words, gh_recording **out, int32_t *exit_code)
{
    *exit_code = 1;
    if (!(*out = calloc(1, sizeof **out)))
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a recording");
    (*out)->folder = folder;
    gh_status status = start(*out, words, exit_code);
    if (status != GH_OK) {
        destroy(*out);
        *out = NULL;
    }
    return status;
}

/* After the first failure, nothing more is written. */
static void edit(session *s, gh_status (*change)(void *context, gh_run_file *file, gh_timeline *timeline))
{
    if (s->status != GH_OK || (s->status = gh_run_edit(change, s)) == GH_OK)
        return;
    snprintf(s->failure, sizeof s->failure, "%s", gh_last_error());
    gh_scratch_remove(s->folder); /* The processes then stop writing what nobody would read. */
}

/* Switches the window if that is due, and gives the time until it is. */
static int64_t run_timer(session *s)
{
    const gh_record_options *options = &s->settings->options;
    if (s->switches != s->settings->switches) {
        s->switches = s->settings->switches;
        s->switched_ns = gh_clock_ns();
    }
    bool is_open = s->switches % 2 == 1;
    int64_t wait_ns = is_open ? options->duration_ns : s->switches == 0 ? options->delay_ns : 0;
    int64_t left_ns = s->switched_ns + wait_ns - gh_clock_ns();
    if (options->window != GH_WINDOW_SWITCHED || wait_ns <= 0)
        return POLL_NS;
    if (left_ns <= 0)
        gh_record_settings_switch(s->settings, !is_open);
    return left_ns <= 0 ? 0 : left_ns < POLL_NS ? left_ns : POLL_NS;
}

static gh_status commit(void *context, gh_run_file *file, gh_timeline *timeline)
{
    session *s = context;
    s->to.committed_ns = 0;
    return gh_spool_commit_when_due(&s->to);
}

/* Whether the last switch has just taken effect in every process. */
static bool settle_switch(session *s)
{
    int64_t since_ns = gh_clock_ns() - s->switched_ns;
    size_t wanted_count = s->switches % 2 == 1 ? s->readers.count : 0;
    if (s->switches == s->settings->settled || since_ns < SETTLING_NS ||
        ((size_t)s->to.open_count != wanted_count && since_ns < longest_switch_ns))
        return false;
    edit(s, commit);
    s->settings->settled = s->switches;
    gh_futex_wake(&s->settings->settled);
    return true;
}

/* Whether the last process has left its window of steps a while ago. A program that then ends has no news. */
static bool settle_steps(session *s)
{
    if (s->to.open_count > 0 || s->to.windows.count == s->told_windows)
        s->switched_ns = gh_clock_ns();
    if (gh_clock_ns() - s->switched_ns < longest_switch_ns)
        return false;
    s->told_windows = s->to.windows.count;
    return true;
}

gh_record_news gh_record_follow(gh_recording *s)
{
    while (!gh_child_wait(run_timer(s), &s->end)) {
        edit(s, read_spools);
        if (s->settings->options.window == GH_WINDOW_STEPS && settle_steps(s))
            return GH_RECORD_CLOSED;
        if (s->settings->options.window == GH_WINDOW_SWITCHED && settle_switch(s))
            return s->switches % 2 == 1 ? GH_RECORD_OPENED : GH_RECORD_CLOSED;
    }
    return GH_RECORD_ENDED;
}

gh_status gh_record_finish(gh_recording *s, gh_record_summary *out)
{
    edit(s, read_spools);
    edit(s, end_capture);
    *out = s->to.summary;
    out->has_started = true;
    out->window_count = (int64_t)s->to.windows.count;
    out->switch_count = s->settings->switches;
    bool lacks_events = out->no_gpu_reason || out->spool_failure;
    out->exit_code = s->end.exit_code == 0 && lacks_events ? 1 : s->end.exit_code;
    out->signal = s->end.signal;
    gh_status status = s->status == GH_OK ? GH_OK : gh_fail(s->status, "%s", s->failure);
    destroy(s);
    return status;
}
