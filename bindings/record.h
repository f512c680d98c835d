/* gpuhost record: runs a program with the injection library, and writes what it does into the open run. */
#pragma once
#include "bindings/base.h"

typedef struct gh_record_options {
    bool waits_for_window; /* of cudaProfilerStart and cudaProfilerStop */
    bool keeps_stacks;
} gh_record_options;

typedef struct gh_record_summary {
    /* The program's: 128 + N after signal N, and 127 or 126 if it is missing or cannot be executed. In place
     * of 0 it is 1 if there is a no_gpu_reason or a spool_failure. */
    int32_t exit_code;
    int32_t signal; /* that ended it, or 0 */
    bool has_started;
    int32_t process_count;   /* that loaded the library */
    int32_t running_count;   /* of those, the ones that outlived the program */
    int32_t unflushed_count; /* and the ones that may have kept the GPU's last records */
    int64_t event_count, gpu_record_count, window_count;
    gh_name no_gpu_reason, spool_failure;
} gh_record_summary;

/* Makes a private folder under `parent`, and puts the library there. *folder is valid until the
 * next call, and is for gh_scratch_remove. Fails if a program could not load the library from there. */
gh_status gh_record_prepare(const char *parent, const gh_record_options *options, const char **folder);

/* Looks for a program as gh_record_run will. On failure, *exit_code is a shell's. */
gh_status gh_record_find(const char *program, int32_t *exit_code);

/* Runs the words, which end with NULL, and returns when that process has ended, even after a failure to
 * record it. Until then, signals that are sent to this process go to it. */
gh_status gh_record_run(const char *folder, const gh_record_options *options, const char **words,
                        gh_record_summary *out);
