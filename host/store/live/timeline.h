/* Feeds the writer of spans (store/spans.h) from each thread's pushes and pops, and writes the rest. */
#pragma once
#include "store/live/launches.h"

typedef struct gh_timeline gh_timeline;

/* Times are stored relative to origin_ns. The file must outlive the timeline. */
gh_status gh_timeline_create(gh_run_file *file, int32_t process, int64_t origin_ns, gh_timeline **out);
void gh_timeline_destroy(gh_timeline *timeline);

/* Says who names native frames, before the first event. */
void gh_timeline_set_namer(gh_timeline *timeline, gh_frame_namer namer);
/* As gh_stack_rows_resolve: once, after the last event. */
void gh_timeline_resolve_stacks(gh_timeline *timeline);

/* A gh_sink's functions, with a gh_timeline for their context. */
gh_status gh_timeline_write(void *context, int32_t thread, const gh_event *events, size_t count);
gh_status gh_timeline_write_activities(void *context, const gh_activity *activities, size_t count);
gh_status gh_timeline_commit(void *context, int64_t now_ns);

/* For the events of several processes in one capture. Those that follow are this process's. Correlation ids
 * are a process's own, so the known calls are exchanged with *calls, which starts as NULL and is for free().
 */
void gh_timeline_switch_process(gh_timeline *timeline, int32_t process, gh_launch_call **calls);
/* Ends the current process's spans; with `is_open`, as ones that never ended. */
void gh_timeline_cut_process(gh_timeline *timeline, int64_t end_ns, bool is_open);
/* Says, before the first event, that the events are another program's. None will tell of memory, so peaks are
 * unknown rather than 0. They must come in order of time, as one thread may wait for another (store/waits.h).
 */
void gh_timeline_expect_foreign(gh_timeline *timeline);

#define GH_WINDOW_OPEN INT64_MAX

typedef struct gh_window {
    int64_t start_ns, end_ns; /* the end may be GH_WINDOW_OPEN */
} gh_window;

/* From now on the file has these as its captures, in place of the one that is open. They must be in order and
 * apart, and stay valid until the next call or the capture's end. */
void gh_timeline_set_windows(gh_timeline *timeline, const gh_window *windows, size_t count);
