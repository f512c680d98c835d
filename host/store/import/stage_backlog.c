/* A GPU that lags behind the host begins a capture with work whose launches are older than the capture.
 * Correlation ids rise, and a stream runs its work in order, so either can show that. */
#include "store/import/stage.h"

typedef enum key_kind { FIRST_CALL_NS, ID_IN_PROCESS, ID_IN_TRACE, LAUNCHED_NS } key_kind;

/* The least value noted, which is INT64_MAX if there was none. */
static int64_t note(gh_backlog *backlog, key_kind kind, int64_t first, int64_t second, int64_t value)
{
    uint32_t id = gh_intern(&backlog->keys, (int64_t[]){kind, first, second}, 3 * sizeof(int64_t));
    if (!id || (id > backlog->least.count && !GH_LIST_APPEND(backlog->least, INT64_MAX))) {
        backlog->out_of_memory = true;
        return INT64_MAX;
    }
    int64_t *least = &backlog->least.items[id - 1];
    return *least = value < *least ? value : *least;
}

static bool is_below(gh_backlog *backlog, key_kind kind, int64_t first, int64_t second, int64_t value)
{
    int64_t least = note(backlog, kind, first, second, INT64_MAX);
    return value != GH_NULL && least != INT64_MAX && value < least;
}

void gh_backlog_note_call(gh_backlog *backlog, const gh_launcher *call)
{
    note(backlog, FIRST_CALL_NS, 0, 0, call->start_ns);
    note(backlog, ID_IN_PROCESS, call->process, 0, call->correlation);
    note(backlog, ID_IN_TRACE, call->merged, 0, call->correlation);
}

void gh_backlog_note_launched(gh_backlog *backlog, const gh_device_event *event)
{
    if (event->start_ns != GH_NULL)
        note(backlog, LAUNCHED_NS, event->device, event->stream, event->start_ns);
}

bool gh_backlog_has_calls(gh_backlog *backlog, gh_name merged)
{
    return note(backlog, ID_IN_TRACE, merged, 0, INT64_MAX) != INT64_MAX;
}

bool gh_backlog_precedes_calls(gh_backlog *backlog, const gh_device_event *event)
{
    return is_below(backlog, FIRST_CALL_NS, 0, 0, event->start_ns) ||
           (event->is_process_a_guess
                ? is_below(backlog, ID_IN_TRACE, event->merged, 0, event->correlation)
                : is_below(backlog, ID_IN_PROCESS, event->process, 0, event->correlation));
}

bool gh_backlog_precedes_work(gh_backlog *backlog, int64_t device, int64_t stream, int64_t start_ns)
{
    return is_below(backlog, LAUNCHED_NS, device, stream, start_ns);
}

void gh_backlog_clear(gh_backlog *backlog)
{
    gh_intern_clear(&backlog->keys);
    free(backlog->least.items);
}
