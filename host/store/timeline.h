/* The stack pass: turns each thread's events into rows, with parents, owners and self times. */
#pragma once
#include "base/event.h"
#include "store/launches.h"
#include "store/run_file.h"
#include "store/stack_rows.h"

typedef struct gh_timeline gh_timeline;

/* Times are stored relative to origin_ns. The file must outlive the timeline. */
gh_status gh_timeline_create(gh_run_file *file, int32_t process, int64_t origin_ns, gh_timeline **out);
void gh_timeline_destroy(gh_timeline *timeline);

/* Says who names native frames, before the first event. */
void gh_timeline_set_namer(gh_timeline *timeline, gh_frame_namer namer);
/* As gh_stack_rows_resolve: once, after the last event. */
void gh_timeline_resolve_stacks(gh_timeline *timeline);

/* These three have the contract of gh_sink's functions. */
gh_status gh_timeline_write(gh_timeline *timeline, int32_t thread, const gh_event *events, size_t count);
gh_status gh_timeline_write_activities(gh_timeline *timeline, const gh_activity *activities, size_t count);
gh_status gh_timeline_commit(gh_timeline *timeline, int64_t now_ns);
