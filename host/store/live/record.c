/* Joins a child's spool files to the open run. */
#include "bindings/record.h"

#include "base/intern.h"
#include "base/nvidia_library.h"
#include "base/spool.h"
#include "base/status.h"
#include "bindings/child.h"
#include "bindings/draft.h"
#include "bindings/import.h"
#include "bindings/ranks.h"
#include "bindings/system.h"
#include "store/live/run.h"
#include "store/live/spool_reader.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <sys/statvfs.h>

#define LIBRARY "libgpuhost-inject.so"

enum { POLL_NS = 50 * 1000 * 1000 };

typedef struct session {
    const char *folder;
    bool has_windows;
    int64_t final_ns;     /* 0 while the program runs */
    gh_intern_table seen; /* the spool files' names */
    GH_LIST(gh_spool_reader *)
    readers; /* oldest first, so that a program ends before the one it executes begins */
    gh_spool_destination to;
} session;

typedef struct path {
    char text[PATH_MAX];
} path;

static path path_in(const char *folder, const char *name)
{
    path made;
    if (snprintf(made.text, sizeof made.text, "%s/%s", folder, name) >= (int)sizeof made.text)
        made.text[0] = '\0';
    return made;
}

/* The library cannot ask while the driver is starting. This question does not start it. */
static int driver_version(void)
{
    gh_library driver;
    int version = 0, (*ask)(int *) = NULL;
    if (gh_library_open("libcuda.so.1", &driver) == GH_OK)
        gh_library_bind(&driver, (gh_symbol[]){{"cuDriverGetVersion", 0}, {0}}, (void *)&ask);
    return ask && ask(&version) == 0 ? version : 0;
}

static gh_status fill_folder(const char *folder, const gh_record_options *options)
{
    const gh_embedded_file *library = gh_embedded_find(LIBRARY);
    if (!library)
        return gh_fail(GH_ERR_STATE, "this build has no injection library");
    gh_spool_settings settings;
    memset(&settings, 0, sizeof settings);
    settings.driver_version = driver_version();
    settings.waits_for_window = options->waits_for_window;
    settings.keeps_stacks = options->keeps_stacks;
    GH_TRY(gh_file_write(path_in(folder, GH_SPOOL_SETTINGS).text, (const char *)&settings, sizeof settings,
                         false));
    GH_TRY(gh_file_write(path_in(folder, LIBRARY).text, library->text, library->size_bytes, false));
    /* NVTX and the driver say nothing of a library that does not load. */
    return dlopen(path_in(folder, LIBRARY).text, RTLD_NOW) ? GH_OK : gh_fail(GH_ERR_IO, "%s", dlerror());
}

gh_status gh_record_prepare(const char *parent, const gh_record_options *options, const char **folder)
{
    static path made;
    struct statvfs mount;
    if (statvfs(parent, &mount) == 0 && (mount.f_flag & ST_NOEXEC))
        return gh_fail(GH_ERR_IO, "'%s' is mounted noexec", parent);
    char absolute[PATH_MAX];
    if (!realpath(parent, absolute) ||
        (made = path_in(absolute, ".gpuhost-record-XXXXXX"), !mkdtemp(made.text)))
        return gh_fail(GH_ERR_IO, "cannot write in '%s': %s", parent, strerror(errno));
    gh_status status = fill_folder(made.text, options);
    if (status != GH_OK)
        gh_scratch_remove(made.text);
    *folder = made.text;
    return status;
}

static int is_spool(const struct dirent *entry)
{
    return strstr(entry->d_name, GH_SPOOL_ENDING) != NULL;
}

static bool add_reader(session *s, const char *name)
{
    size_t known = s->seen.entries.count;
    uint32_t number = GH_LIST_GROW(s->readers) ? gh_intern(&s->seen, name, strlen(name)) : 0;
    gh_spool_reader *reader = number > known ? gh_spool_reader_create(path_in(s->folder, name).text) : NULL;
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
            status = gh_spool_reader_read(s->readers.items[i], &s->to, s->final_ns, &is_done);
        if (is_done)
            gh_spool_reader_destroy(s->readers.items[i]);
        else
            s->readers.items[kept++] = s->readers.items[i];
    }
    s->readers.count = kept;
    return status == GH_OK ? gh_spool_commit_when_due(&s->to) : status;
}

/* The processes' events share one capture, which becomes the windows only when they are all known. */
static gh_status begin_capture(void *context, gh_run_file *file, gh_timeline *timeline)
{
    session *s = context;
    s->to.file = file;
    s->to.timeline = timeline;
    gh_timeline_lack_memory(timeline);
    return gh_timeline_write(timeline, 0,
                             &(gh_event){.time_ns = gh_clock_ns(), .kind = GH_EVENT_CAPTURE_BEGIN}, 1);
}

static int by_start(const void *a, const void *b)
{
    int64_t first_ns = ((const gh_window *)a)->start_ns, second_ns = ((const gh_window *)b)->start_ns;
    return (first_ns > second_ns) - (first_ns < second_ns);
}

static gh_status end_captures(void *context, gh_run_file *file, gh_timeline *timeline)
{
    session *s = context;
    gh_event end = {
        .time_ns = s->final_ns, .kind = GH_EVENT_CAPTURE_END, .capture_end = {s->to.dropped, s->to.stall_ns}};
    gh_window *windows = s->to.windows.items;
    size_t count = s->has_windows ? s->to.windows.count : 0;
    s->to.summary.window_count = (int64_t)count;
    if (count == 0) {
        if (s->has_windows)
            gh_timeline_move_capture(timeline, s->final_ns);
        return gh_timeline_write(timeline, 0, &end, 1);
    }
    qsort(windows, count, sizeof *windows, by_start);
    for (size_t i = 0; i < count;) {
        gh_event begin = {.time_ns = windows[i].start_ns, .kind = GH_EVENT_CAPTURE_BEGIN};
        if (i == 0)
            gh_timeline_move_capture(timeline, begin.time_ns);
        else
            GH_TRY(gh_timeline_write(timeline, 0, &begin, 1));
        for (end.time_ns = windows[i++].end_ns; i < count && windows[i].start_ns <= end.time_ns; i++)
            end.time_ns = windows[i].end_ns > end.time_ns ? windows[i].end_ns : end.time_ns;
        GH_TRY(gh_timeline_write(timeline, 0, &end, 1));
        end.capture_end.dropped = end.capture_end.stall_ns = 0;
    }
    return GH_OK;
}

gh_status gh_record_run(const char *folder, const gh_record_options *options, const char **words,
                        gh_record_summary *out)
{
    session s = {.folder = folder, .has_windows = options->waits_for_window};
    *out = (gh_record_summary){.exit_code = 1};
    GH_TRY(gh_environment_set("NVTX_INJECTION64_PATH", path_in(folder, LIBRARY).text));
    GH_TRY(gh_environment_set("CUDA_INJECTION64_PATH", path_in(folder, LIBRARY).text));
    GH_TRY(gh_run_edit(begin_capture, &s));
    GH_TRY(gh_child_start(words, false, &out->exit_code));

    gh_status status = GH_OK;
    gh_child_end end;
    while (!gh_child_wait(POLL_NS, &end)) {
        if (status == GH_OK && (status = gh_run_edit(read_spools, &s)) != GH_OK)
            gh_scratch_remove(folder); /* The processes then stop writing what nobody would read. */
    }
    s.final_ns = end.time_ns;
    status = status == GH_OK ? gh_run_edit(read_spools, &s) : status;
    status = status == GH_OK ? gh_run_edit(end_captures, &s) : status;

    *out = s.to.summary;
    out->has_started = true;
    bool lacks_events = out->no_gpu_reason || out->spool_failure;
    out->exit_code = end.exit_code == 0 && lacks_events ? 1 : end.exit_code;
    out->signal = end.signal;
    for (size_t i = 0; i < s.readers.count; i++)
        gh_spool_reader_destroy(s.readers.items[i]);
    free((void *)s.readers.items);
    free(s.to.windows.items);
    gh_intern_clear(&s.seen);
    return status;
}
