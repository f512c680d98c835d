/* The writer: a thread that takes the recorder's events to a slow sink, so that no recording thread waits for
 * that sink. Events that the sink is not ready for wait in a spool: first 1 MiB of memory, then up to 256 MiB
 * of a file that has no name. A thread that can add to neither feeds the sink itself, so nothing is dropped.
 *
 * The end of a capture waits until the sink has everything, which keeps the writer's work out of whatever is
 * measured next. */
#pragma once
#include "base/event.h"

/* Attaches the recorder. The spool's file lies in the folder of `beside_path`. The sink must stay valid until
 * gh_writer_stop. */
gh_status gh_writer_start(gh_sink sink, const char *beside_path);

/* Both deliver and commit all that has been recorded, and return the sink's first failure, if it had one.
 * Stopping also ends any capture, and detaches the recorder. */
gh_status gh_writer_commit(void);
gh_status gh_writer_stop(void);

/* Keeps the writer away from the sink, for a thread that uses what is behind the sink. */
void gh_writer_lock(void);
void gh_writer_unlock(void);

/* A count that grows while the sink takes events. Safe in a signal handler. */
size_t gh_writer_progress(void);
