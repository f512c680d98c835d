#include "store/import/stage_events.h"

#include "base/status.h"
#include "store/waits.h"

enum { MAX_THREADS = 1 << 18 };

gh_status gh_staged_events_create(const char *folder, gh_staged_events **out)
{
    *out = NULL;
    gh_staged_events *events = calloc(1, sizeof *events + strlen(folder) + 1);
    if (!events)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a trace's events");
    memcpy(events->folder, folder, strlen(folder) + 1);
    gh_status status = gh_sorter_create(events->folder, sizeof(gh_host_event), &events->host);
    if (status == GH_OK)
        status = gh_sorter_create(events->folder, sizeof(gh_device_event), &events->device);
    if (status == GH_OK)
        *out = events;
    else
        gh_staged_events_destroy(events);
    return status;
}

void gh_staged_events_destroy(gh_staged_events *events)
{
    if (!events)
        return;
    gh_sorter_destroy(events->host);
    gh_sorter_destroy(events->device);
    gh_intern_clear(&events->threads);
    free(events->has_own_range.items);
    gh_intern_clear(&events->signature_keys);
    free(events->signatures.items);
    free(events);
}

gh_status gh_staged_events_thread(gh_staged_events *events, gh_thread_id id, uint32_t *thread)
{
    *thread = gh_intern(&events->threads, &id, sizeof id);
    if (*thread > MAX_THREADS)
        return gh_fail(GH_ERR_FORMAT, "it has more than %d threads", MAX_THREADS);
    bool is_known =
        *thread && (*thread <= events->has_own_range.count || GH_LIST_APPEND(events->has_own_range, false));
    return is_known ? GH_OK : gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a trace's threads");
}

uint32_t gh_staged_events_signature(gh_staged_events *events, gh_name name, gh_name shapes, gh_name details)
{
    uint32_t id = gh_intern(&events->signature_keys, (gh_name[]){name, shapes, details}, 3 * sizeof(gh_name));
    gh_signature added = {name, shapes, details, .flops = -1, .bytes = -1};
    return id <= events->signatures.count || GH_LIST_APPEND(events->signatures, added) ? id : 0;
}

gh_signature *gh_staged_events_signatures(gh_staged_events *events, int32_t *count)
{
    *count = (int32_t)events->signatures.count;
    return events->signatures.items;
}

/* By start, and then each event after all that enclose it. One that never ended is the longest. */
gh_status gh_staged_events_add_host(gh_staged_events *events, const gh_host_event *event)
{
    int64_t layer = event->kind == GH_HOST_FRAME ? 0 : event->kind <= GH_HOST_OP ? 1 : 2;
    int64_t shortness = event->is_end_lost         ? -event->start_ns
                        : event->end_ns == GH_NULL ? INT64_MIN
                                                   : -event->end_ns;
    bool *has_own_range = &events->has_own_range.items[event->thread - 1];
    if (!*has_own_range && (event->kind == GH_HOST_RANGE || event->kind == GH_HOST_STEP))
        *has_own_range = !gh_wait_is_library_range(event->name);
    return gh_sorter_add(events->host, (gh_sort_key){{event->start_ns, layer, shortness}}, event);
}

/* A launch's work lies together, and that of a graph in the order in which it was captured. */
gh_status gh_staged_events_add_device(gh_staged_events *events, gh_device_event *event)
{
    event->index = events->device_count++;
    int64_t order = event->graph_node != GH_NULL ? event->graph_node : event->start_ns;
    return gh_sorter_add(events->device, (gh_sort_key){{event->correlation, event->process, order}}, event);
}
