/* Reads one process's spool file (base/spool.h) into a timeline, while it is being written or after. */
#pragma once
#include "bindings/record.h"
#include "store/live/gpu_numbers.h"
#include "store/live/timeline.h"

/* What the readers of one recording share. */
typedef struct gh_spool_destination {
    gh_run_file *file;
    gh_timeline *timeline;
    int64_t committed_ns; /* when the file last was */
    gh_record_summary summary;
    int64_t dropped, stall_ns;
    gh_gpu_numbers gpus;
    bool has_windows;           /* they are the file's captures */
    GH_LIST(gh_window) windows; /* in which some process was capturing, in no order */
    GH_LIST(gh_window) merged;
    int32_t open_count; /* of the windows */
} gh_spool_destination;

typedef struct gh_spool_reader gh_spool_reader;

/* NULL when host memory runs out. */
gh_spool_reader *gh_spool_reader_create(const char *path);
void gh_spool_reader_destroy(gh_spool_reader *reader);

/* Takes what is new, and frees its disk space. Once the process has ended, that is everything, and *is_done
 * is set. A final_ns other than 0 ends the recording of a process that is still running, at that time. A
 * damaged file is no failure: it ends there, and the summary says so. */
gh_status gh_spool_reader_read(gh_spool_reader *reader, gh_spool_destination *to, int64_t final_ns,
                               bool *is_done);

/* Tells the timeline of the windows so far. */
gh_status gh_spool_show_windows(gh_spool_destination *to);
/* Commits, unless that was done within the last half second. */
gh_status gh_spool_commit_when_due(gh_spool_destination *to);
