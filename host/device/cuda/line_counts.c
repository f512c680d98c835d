#include "device/cuda/line_counts.h"

#include "device/cuda/driver.h"
#include "trace/cupti/collector.h"
#include "trace/recorder.h"

#include <stdio.h>

static int users;

/* A built-in kernel's source is no source of the run, so each of its rows has the line's text. */
static gh_name built_in_text(gh_ptx_line line)
{
    const gh_embedded_file *file = gh_embedded_find(line.file);
    const char *start = file ? file->text : NULL;
    for (int32_t number = 1; start && number < line.number; number++) {
        const char *end = strchr(start, '\n');
        start = end ? end + 1 : NULL;
    }
    if (!start)
        return 0;
    char text[256];
    start += strspn(start, " ");
    snprintf(text, sizeof text, "%.*s", (int)strcspn(start, "\n"), start);
    return gh_name_intern(text);
}

/* Finding and interning are done once for each line. The checker's paths last as long as the process. */
static void name_line(gh_ptx_line line, gh_activity *activity)
{
    static struct {
        gh_ptx_line line;
        gh_name file, text;
    } seen[4096];
    __auto_type slot =
        &seen[((uintptr_t)line.file * 31 + (uintptr_t)line.number) % (sizeof seen / sizeof *seen)];
    if (slot->line.file != line.file || slot->line.number != line.number) {
        slot->line = line;
        slot->file = gh_name_intern(line.file);
        slot->text = built_in_text(line);
    }
    activity->name = slot->file;
    activity->line.text = slot->text;
}

static void record_lines(const gh_activity *kernel)
{
    int32_t count;
    const gh_counted_line *lines =
        gh_cu.checker->take_lines(kernel->correlation, (uint64_t)kernel->graph_node, &count);
    for (const gh_counted_line *at = lines; at < lines + count; at++) {
        const gh_ptx_counts *counts = &at->counts;
        gh_activity activity = {.kind = GH_ACTIVITY_LINE,
                                .line = {.number = at->line.number,
                                         .instructions = counts->instructions,
                                         .divergent_branches = counts->divergent_branches,
                                         .accesses = {counts->sectors, counts->ideal_sectors,
                                                      counts->wavefronts, counts->ideal_wavefronts}}};
        name_line(at->line, &activity);
        gh_record_activities(&activity, 1);
    }
}

void gh_line_counts_begin(void)
{
    if (!gh_cu.checker || users++ > 0)
        return;
    gh_cu.checker->keep_lines(true);
    gh_collector_follow_kernels(record_lines);
}

void gh_line_counts_end(void)
{
    if (gh_cu.checker && --users == 0)
        gh_cu.checker->keep_lines(false);
}
