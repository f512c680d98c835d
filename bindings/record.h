/* gpuhost record: runs a program with the injection library, and writes what it does into the open run. */
#pragma once
#include "bindings/base.h"

/* What opens and closes the windows in which a process records. */
typedef enum gh_window_kind {
    GH_WINDOW_WHOLE,
    GH_WINDOW_PROFILER_CALLS, /* its cudaProfilerStart and cudaProfilerStop */
    GH_WINDOW_STEPS,          /* its steps */
    GH_WINDOW_SWITCHED,       /* a timer, a signal or gh_record_switch */
} gh_window_kind;

typedef struct gh_record_options {
    gh_window_kind window;
    int64_t first_step, last_step;
    int64_t delay_ns;    /* until a switched window opens by itself; negative for never */
    int64_t duration_ns; /* until it closes by itself; 0 for never */
    bool takes_signals;  /* SIGUSR1 opens it and SIGUSR2 closes it */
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
    int64_t event_count, gpu_record_count, window_count, switch_count;
    int64_t step_count; /* the most that any process made */
    bool has_torch, has_own_profiler;
    gh_name no_gpu_reason, no_operators_reason, spool_failure;
} gh_record_summary;

/* Makes a private folder under `parent`, and puts the library and the hook for Python there. *folder is valid
 * until the next call, and is for gh_scratch_remove. Fails if a program could not load the library from
 * there. */
gh_status gh_record_prepare(const char *parent, const gh_record_options *options, const char **folder);

/* Looks for a program as gh_record_start will. On failure, *exit_code is a shell's. */
gh_status gh_record_find(const char *program, int32_t *exit_code);

typedef struct gh_recording gh_recording;

/* Runs the words, which end with NULL. Until gh_record_finish, signals that are sent to this process go to
 * the program. On failure, *exit_code is a shell's. */
gh_status gh_record_start(const char *folder, const char **words, gh_recording **out, int32_t *exit_code);

typedef enum gh_record_news { GH_RECORD_ENDED, GH_RECORD_OPENED, GH_RECORD_CLOSED } gh_record_news;

/* Writes the program's events until it has ended, even after a failure to record it, or until a window of
 * steps or a switched one has opened or closed. */
gh_record_news gh_record_follow(gh_recording *recording);

/* Once the program has ended. Frees the recording, and gives its first failure. */
gh_status gh_record_finish(gh_recording *recording, gh_record_summary *out);

/* The process of the gpuhost record that has this folder and a switched window; 0 if there is none. */
int32_t gh_record_owner(const char *folder);
/* Opens or closes that window, and waits until the run file shows it. */
gh_status gh_record_switch(const char *folder, bool opens);
