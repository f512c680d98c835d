/* Private to the collector. */
#pragma once
#include "base/event.h"
#include "trace/cupti/api.h"
#include "trace/cupti/collector.h"

/* callbacks.c: runs inside the application's own calls, so it only notes things down. */
void CUPTIAPI gh_cupti_callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                const void *data);
/* All zero unless the collector was injected. */
extern gh_call_watcher gh_cupti_watcher;
/* Fills in node_order and node_ranges, from what was noted of the activity's node or its original. */
void gh_cupti_describe_node(gh_activity *activity);

/* collector.c: CUPTI has met an error, and has detached itself. This runs inside CUPTI. */
void gh_cupti_note_failure(const CUpti_StateData *state);

/* chosen_calls.c: turns on the callbacks of all but the trivial calls, or else only of those that a watcher
 * needs between traces. */
gh_status gh_cupti_hear_calls(CUpti_SubscriberHandle subscriber, bool hears_all);
/* After the kinds of records are enabled. Not every CUPTI can leave out single calls. */
void gh_cupti_skip_trivial_records(void);
bool gh_cupti_is_trivial(CUpti_CallbackDomain domain, CUpti_CallbackId id);

/* empty_copies.c: whether a call that has succeeded was a copy or memset of no bytes. */
bool gh_cupti_is_empty_copy(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *arguments);

/* clock.c: from CUPTI's clock, which is the wall clock and can jump, to the recorder's. The caller keeps
 * these calls from overlapping. */
void gh_cupti_clock_start(void);
/* Compares the clocks again, and gives the jump since the last comparison, or 0. */
int64_t gh_cupti_clock_compare(void);
/* Sets the activity's times, or leaves it untimed if these are none. */
void gh_cupti_clock_convert(uint64_t start, uint64_t end, gh_activity *activity);

/* records.c: the buffers that CUPTI fills. These two run on its threads and the application's. */
void CUPTIAPI gh_cupti_buffer_requested(uint8_t **buffer, size_t *size_bytes, size_t *most_records);
void CUPTIAPI gh_cupti_buffer_completed(CUcontext context, uint32_t stream, uint8_t *buffer,
                                        size_t size_bytes, size_t valid_bytes);
/* While they are not kept, buffers are emptied unread. */
void gh_cupti_keep_buffers(bool keeps);
/* Empties the completed buffers into the recorder. Calls must not overlap. `is_cut_off`: they were forced out
 * of CUPTI while the GPU may have been at work, so a record without times is unfinished, and not spoilt. */
void gh_cupti_read_buffers(bool is_cut_off);
