/* The recorder: each thread appends to a small ring of its own, and empties it into a sink when it is full.
 * The sink must therefore be quick. It is a spool: this process's (trace/writer.h), or that of gpuhost
 * record. */
#pragma once
#include "base/ring.h"

#include <stdatomic.h>

/* Lends rings, whose counts go on from one thread to the next. Its calls overlap none of the sink's. */
typedef struct gh_ring_source {
    gh_ring *(*take)(int32_t thread); /* NULL if there is none to be had */
    void (*give_back)(gh_ring *ring);
} gh_ring_source;

/* Without `rings`, they are on the heap. The recorder never asks a sink to commit. */
void gh_recorder_attach(gh_sink sink, const gh_ring_source *rings);
/* Ends any capture, and empties every ring. */
void gh_recorder_detach(void);
/* In the child of a fork: lets go of the parent's sink, threads and open ranges, and touches none of them. */
void gh_recorder_forget(void);

/* Sends all but metrics to another sink, until a call with NULL. Call it between captures. */
void gh_recorder_divert(const gh_sink *sink);

/* Empties every thread's ring into the sink. */
void gh_recorder_flush(void);

/* The running capture's number, counted from 1; 0 between captures. */
extern atomic_uint gh_recorder_capture;

static inline bool gh_recorder_is_capturing(void)
{
    return atomic_load_explicit(&gh_recorder_capture, memory_order_acquire) != 0;
}

/* Appends an event, with the caller's timestamp. Does nothing when no sink is attached. */
void gh_record(const gh_event *event);

/* Hands activities to the sink, after every event recorded so far. It blocks while the sink writes. */
void gh_record_activities(const gh_activity *activities, size_t count);

/* A graph's capture hears the ranges, marks and operators of its own thread, traced or not. */
typedef struct gh_listener {
    void (*hear)(struct gh_listener *self, const gh_event *event);
} gh_listener;

extern _Thread_local gh_listener *gh_thread_listener;

/* The calling thread's pushed ranges, outermost first. Valid until its next push. */
const gh_name *gh_open_ranges(size_t *count);
