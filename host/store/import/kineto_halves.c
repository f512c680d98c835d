/* Pairs B events with E events. An E ends the latest open B of its thread, whatever their names. */
#include "base/status.h"
#include "store/import/kineto.h"

enum { MAX_OPEN = 1 << 20 };

typedef struct half {
    gh_host_event event;
    int64_t is_end;
} half;

typedef GH_LIST(gh_host_event) open_spans;

gh_status gh_kineto_add_half(gh_kineto_reader *reader, const gh_host_event *event, bool is_end)
{
    if (!reader->halves)
        GH_TRY(gh_sorter_create(reader->events->folder, sizeof(half), &reader->halves));
    return gh_sorter_add(reader->halves, (gh_sort_key){{event->thread, event->start_ns}},
                         &(half){*event, is_end});
}

/* Ends the innermost spans. The outermost of them goes first, since spans with the same times nest in the
 * order in which they are added. A B event that was skipped has no kind of the stage's. */
static gh_status end_spans(gh_kineto_reader *reader, open_spans *open, size_t count, int64_t end_ns)
{
    open->count -= count;
    for (gh_host_event *span = open->items + open->count; count > 0; span++, count--) {
        span->end_ns = end_ns;
        if (span->kind <= GH_HOST_CAPTURE)
            GH_TRY(gh_staged_events_add_host(reader->events, span));
    }
    return GH_OK;
}

static gh_status pair(gh_kineto_reader *reader, open_spans *open)
{
    size_t ending = 0; /* how many E events have come at end_ns */
    for (int64_t end_ns = GH_NULL;;) {
        const void *record;
        GH_TRY(gh_sorter_next(reader->halves, &record));
        const half *next = record;
        bool is_same_thread = next && open->count > 0 && next->event.thread == open->items[0].thread;
        if (ending > 0 && !(is_same_thread && next->is_end && next->event.start_ns == end_ns)) {
            GH_TRY(end_spans(reader, open, ending, end_ns));
            ending = 0;
        }
        if (open->count > 0 && !is_same_thread)
            GH_TRY(end_spans(reader, open, open->count, GH_NULL));
        if (!next)
            return reader->status;
        if (!next->is_end && open->count == MAX_OPEN)
            return gh_fail(GH_ERR_FORMAT, "more than %d of a thread's B events are open at once", MAX_OPEN);
        if (!next->is_end) {
            gh_kineto_check_memory(reader, GH_LIST_APPEND(*open, next->event));
        } else if (ending < open->count) {
            end_ns = next->event.start_ns;
            ending++;
        } else {
            static const char stray[] = "E without B";
            gh_kineto_skip(reader, (gh_json_value){.text = stray, .size_bytes = sizeof stray - 1}, false);
        }
    }
}

gh_status gh_kineto_pair_halves(gh_kineto_reader *reader)
{
    open_spans open = {0};
    gh_status status = reader->halves ? pair(reader, &open) : GH_OK;
    free(open.items);
    return status;
}
