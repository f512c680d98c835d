#include "bindings/source_counts.h"
#include "trace/recorder.h"

/* A line takes two events, so that other events need not grow to its size. */
void gh_record_line_counts(const gh_line_counts *lines, int32_t count)
{
    if (!gh_recorder_is_capturing())
        return;
    int64_t time_ns = gh_clock_ns();
    for (int32_t i = 0; i < count; i++) {
        const gh_line_counts *at = &lines[i];
        gh_record(
            &(gh_event){.time_ns = time_ns,
                        .kind = GH_EVENT_LINE_ACCESSES,
                        .accesses = {at->sectors, at->ideal_sectors, at->wavefronts, at->ideal_wavefronts}});
        gh_record(&(gh_event){.time_ns = time_ns,
                              .kind = GH_EVENT_LINE,
                              .name = at->file,
                              .line = {at->line, at->instructions, at->divergent_branches}});
    }
}
