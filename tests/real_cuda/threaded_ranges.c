/* threaded_ranges RUN_FILE: records ranges and marks from several threads, for nsys_spec.lua. */
#include "bindings/run.h"
#include "bindings/trace.h"

#include <pthread.h>
#include <stdio.h>

enum { THREADS = 4, TURNS = 25 };

static void *work(void *interval)
{
    for (int turn = 0; turn < TURNS; turn++) {
        gh_range_push(gh_name_intern(turn % 5 ? "common" : "rare"));
        gh_mark(gh_name_intern("tick"));
        gh_range_pop();
    }
    gh_range_end(*(const int64_t *)interval);
    return NULL;
}

int main(int count, char **arguments)
{
    gh_run_start_clock();
    bool is_well = count == 2 && gh_run_open(arguments[1], true) == GH_OK && gh_capture_start() == GH_OK;
    for (int i = 0; i < THREADS && is_well; i++) {
        pthread_t thread;
        int64_t interval = gh_range_start(gh_name_intern("ended by another thread"));
        is_well = gh_run_commit() == GH_OK && pthread_create(&thread, NULL, work, &interval) == 0 &&
                  pthread_join(thread, NULL) == 0;
    }
    if (is_well && gh_run_finish("finished") == GH_OK)
        return 0;
    fprintf(stderr, "threaded_ranges: %s\n", gh_last_error());
    return 1;
}
