/* Joins the recorder to a run file. Text passes through here on its way in, and loses its secrets; names lost
 * theirs when they were interned. */
#include "store/live/run.h"

#include "base/names.h"
#include "base/status.h"
#include "secrets/withhold.h"
#include "store/live/timeline.h"
#include "store/placing.h"
#include "store/stored_text.h"
#include "trace/symbols.h"
#include "trace/writer.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static struct {
    pthread_mutex_t lifecycle; /* held by each public function, so that any thread may finish the run */
    int64_t origin_ns;
    gh_run_file *file;
    gh_timeline *timeline;
    gh_symbols symbols;
    bool has_lost_text;
    atomic_bool is_open, has_path;
    char path[PATH_MAX];
} run = {.lifecycle = PTHREAD_MUTEX_INITIALIZER};

int64_t gh_run_start_clock(void)
{
    struct timespec wall;
    clock_gettime(CLOCK_REALTIME, &wall);
    run.origin_ns = gh_clock_ns();
    return (int64_t)wall.tv_sec * 1000000000 + wall.tv_nsec;
}

static void hold_module(void *symbols, gh_name module)
{
    gh_symbols_hold(symbols, module);
}

static size_t resolve_frame(void *symbols, const gh_frame *frame, gh_frame *out, size_t capacity)
{
    return gh_symbols_resolve(symbols, frame, out, capacity);
}

static gh_status close_file(void)
{
    gh_symbols_clear(&run.symbols);
    gh_timeline_destroy(run.timeline);
    gh_status status = gh_run_file_close(run.file);
    run.timeline = NULL;
    run.file = NULL;
    run.is_open = false;
    return status;
}

static gh_status open_run(const char *path, bool replace)
{
    if (run.file)
        return gh_fail(GH_ERR_ARGUMENT, "a run is already open");
    GH_TRY(gh_run_file_create(path, replace, &run.file));
    gh_status status = gh_timeline_create(run.file, getpid(), run.origin_ns, &run.timeline);
    if (status == GH_OK) {
        gh_timeline_set_namer(run.timeline, (gh_frame_namer){&run.symbols, hold_module, resolve_frame});
        status = gh_writer_start(
            (gh_sink){run.timeline, gh_timeline_write, gh_timeline_write_activities, gh_timeline_commit},
            path);
    }
    if (status != GH_OK) {
        close_file();
        gh_place_remove(path);
        return status;
    }
    snprintf(run.path, sizeof run.path, "%s", path);
    gh_stored_text_note_own(path);
    run.is_open = run.has_path = true;
    return GH_OK;
}

gh_status gh_run_open(const char *path, bool replace)
{
    pthread_mutex_lock(&run.lifecycle);
    gh_status status = open_run(path, replace);
    pthread_mutex_unlock(&run.lifecycle);
    return status;
}

/* Whether there is a file to write to; end_writing must follow either way. */
static bool begin_writing(void)
{
    pthread_mutex_lock(&run.lifecycle);
    gh_writer_lock();
    return run.file;
}

static gh_status end_writing(void)
{
    gh_status status =
        run.file ? gh_timeline_commit(run.timeline, 0) : gh_fail(GH_ERR_STATE, "no run is open");
    gh_writer_unlock();
    pthread_mutex_unlock(&run.lifecycle);
    return status;
}

/* As gh_make_shareable. A text that could not be searched is left out, and the run then fails at its end. */
static const char *shareable(const char *text, const gh_text_form *form, gh_shareable *held)
{
    run.has_lost_text |= gh_make_shareable(&text, form, held) != GH_OK;
    return text;
}

static void set_fact(const char *key, const char *value)
{
    gh_text_form form = gh_stored_fact_form(key);
    gh_shareable held;
    gh_run_file_set(run.file, key, shareable(value, &form, &held));
    gh_shareable_free(&held);
}

gh_status gh_run_set(const char *key, const char *value)
{
    if (begin_writing())
        set_fact(key, value);
    return end_writing();
}

gh_status gh_run_add_source(const char *path, const char *role, const char *text, int32_t size_bytes)
{
    gh_shareable shown, held_path = {0};
    GH_TRY(gh_withhold(text, size_bytes, GH_STORED_SOURCE, &shown));
    if (begin_writing() && (path = shareable(path, GH_STORED_NAME, &held_path)))
        gh_run_file_add_source(run.file, path, role, shown.text ? shown.text : text,
                               shown.text ? shown.size_bytes : size_bytes);
    gh_shareable_free(&shown);
    gh_shareable_free(&held_path);
    return end_writing();
}

static void add_benchmark(gh_benchmark shown)
{
    const char **texts[] = {&shown.params,   &shown.name,     &shown.variant,
                            &shown.baseline, &shown.warnings, &shown.error};
    gh_shareable held[sizeof texts / sizeof *texts];
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        *texts[i] = shareable(*texts[i], GH_STORED_JSON, &held[i]);
    gh_run_file_add_benchmark(run.file, &shown);
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        gh_shareable_free(&held[i]);
}

gh_status gh_run_add_benchmark(const gh_benchmark *benchmark)
{
    if (begin_writing())
        add_benchmark(*benchmark);
    return end_writing();
}

gh_status gh_run_commit(void)
{
    pthread_mutex_lock(&run.lifecycle);
    gh_status status = run.file ? gh_writer_commit() : gh_fail(GH_ERR_STATE, "no run is open");
    pthread_mutex_unlock(&run.lifecycle);
    return status;
}

static void set_ending(int exit_code, const char *error)
{
    char code[16];
    snprintf(code, sizeof code, "%d", exit_code);
    gh_run_file_set(run.file, "exit_code", code);
    set_fact("error", error);
}

/* Without `error`, the facts of the ending are there already. */
static gh_status finish(const char *status, int exit_code, const char *error)
{
    if (!run.file)
        return GH_OK;
    gh_status result = gh_writer_stop();
    if (result == GH_OK && (gh_name_was_lost() || run.has_lost_text))
        result = gh_fail(GH_ERR_HOST_MEMORY, "host memory ran out, so '%.900s' lacks some names", run.path);
    if (result != GH_OK)
        set_ending(error ? exit_code : 1, gh_last_error());
    else if (error)
        set_ending(exit_code, error);
    gh_timeline_resolve_stacks(run.timeline);
    gh_run_file_set(run.file, "status", result == GH_OK ? status : "failed");
    gh_status closed = close_file();
    /* A secret may have been given away only after it was stored, as an option's default is. */
    if (closed == GH_OK && gh_secrets_generation() > 0)
        closed = gh_stored_text_rewrite(run.path);
    return result == GH_OK ? closed : result;
}

gh_status gh_run_finish(const char *status)
{
    pthread_mutex_lock(&run.lifecycle);
    gh_status result = finish(status, 0, NULL);
    pthread_mutex_unlock(&run.lifecycle);
    return result;
}

gh_status gh_run_abandon(const char *status, int exit_code, const char *error)
{
    pthread_mutex_lock(&run.lifecycle);
    return finish(status, exit_code, error);
}

bool gh_run_is_open(void)
{
    return run.is_open;
}

const char *gh_run_path(void)
{
    return run.has_path ? run.path : NULL;
}

gh_status gh_run_gather(void)
{
    pthread_mutex_lock(&run.lifecycle);
    gh_status status = run.has_path && !run.file ? gh_place_gather(run.path) : GH_OK;
    pthread_mutex_unlock(&run.lifecycle);
    return status;
}

gh_status gh_run_edit(gh_run_editor edit, void *context)
{
    gh_status status =
        begin_writing() ? edit(context, run.file, run.timeline) : gh_fail(GH_ERR_STATE, "no run is open");
    gh_writer_unlock();
    pthread_mutex_unlock(&run.lifecycle);
    return status;
}
