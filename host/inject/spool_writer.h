/* This process's spool file (base/spool.h). Any thread may call these once it is open. After a failure, which
 * the header tells the reader of, they write nothing. They keep errno, and no descriptor stays open for the
 * program to close. */
#pragma once
#include "base/spool.h"

/* Creates the file. In the child of a fork, the parent's is left as it is. */
bool gh_spool_open(const char *folder);
gh_spool_header *gh_spool_own_header(void);

/* A ring can be read at any time, so call this before a name goes into one. */
void gh_spool_publish(gh_name name);

/* For the kinds whose `id` is a name. */
void gh_spool_note(gh_spool_kind kind, int32_t thread, const char *text);

/* For a gh_sink and a gh_ring_source. */
gh_status gh_spool_write(void *unused, int32_t thread, const gh_event *events, size_t count);
gh_status gh_spool_write_activity(const gh_activity *activity);
gh_ring *gh_spool_take_ring(int32_t thread);
void gh_spool_give_back_ring(gh_ring *ring);
