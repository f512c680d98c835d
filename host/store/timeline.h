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

/* An event of another tool's trace, which knows both its ends at once. A timeline takes either these or the
 * recorder's events. They come thread by thread, in order of their starts, the longer range first. */
typedef struct gh_whole_span {
    int32_t process, thread;
    gh_name name;
    bool is_pushed;
    int64_t start_ns, end_ns; /* end_ns is GH_NULL if it never ended */
} gh_whole_span;

/* A pushed range that outlasts the one around it, as one of another NVTX domain may, is kept as a start/end
 * range. */
gh_status gh_timeline_add_whole_range(gh_timeline *timeline, const gh_whole_span *range);
/* The innermost pushed range that wholly contains an event. */
gh_owner gh_timeline_owner_of(gh_timeline *timeline, const gh_whole_span *event);
/* The site of a range that is known only by its name. parent_id may be GH_NULL. */
int64_t gh_timeline_range_site(gh_timeline *timeline, int64_t parent_id, gh_name name);
/* Writes the ranges that are still waiting. */
gh_status gh_timeline_end_whole_ranges(gh_timeline *timeline);
