/* Writes a trace's kernels and transfers, each with the owner of its launch. Both they and the calls come in
 * order of correlation; the rows are then put back in the order of the trace. */
#include "base/status.h"
#include "store/import/stage.h"

enum { MAX_PROCESSES = 4096, MAX_LAUNCH_EVENTS = 1 << 17 };

/* The columns of GH_ROW_KERNEL, and whether it is one. */
typedef struct device_row {
    int64_t values[18], is_kernel;
} device_row;

typedef struct device_pass {
    gh_importer *in;
    gh_sorter *rows;
    const void *next_launcher;
    GH_LIST(gh_launcher) launchers;  /* each process's first of the current correlation */
    GH_LIST(gh_device_event) launch; /* the events of one correlation and process */
} device_pass;

static gh_status gather_launchers(device_pass *pass, int64_t correlation)
{
    if (pass->launchers.count && pass->launchers.items[0].correlation != correlation)
        pass->launchers.count = 0;
    for (const gh_launcher *next; (next = pass->next_launcher) && next->correlation <= correlation;) {
        bool is_wanted = next->correlation == correlation && pass->launchers.count < MAX_PROCESSES;
        for (size_t i = 0; is_wanted && i < pass->launchers.count; i++)
            is_wanted = pass->launchers.items[i].process != next->process;
        pass->in->out_of_memory |= is_wanted && !GH_LIST_APPEND(pass->launchers, *next);
        GH_TRY(gh_sorter_next(pass->in->launchers, &pass->next_launcher));
    }
    return GH_OK;
}

/* Failing that of the event's process, the last call before it, or else the first. */
static const gh_launcher *launcher_of(const device_pass *pass, const gh_device_event *event)
{
    const gh_launcher *guess = NULL;
    for (size_t i = 0; i < pass->launchers.count; i++) {
        const gh_launcher *call = &pass->launchers.items[i];
        if (call->process == event->process)
            return call;
        guess = !guess || call->start_ns <= event->start_ns ? call : guess;
    }
    return event->is_process_a_guess ? guess : NULL;
}

static int64_t site_of_names(gh_importer *in, gh_name names)
{
    int64_t site_id = GH_NULL;
    char *copy = strdup(gh_name_text(names)), *rest = copy;
    in->out_of_memory |= !copy;
    while (rest)
        site_id = gh_importer_site(in, site_id, (gh_site){.name = gh_name_intern(strsep(&rest, "\x1f"))});
    free(copy);
    return site_id;
}

/* The capture that the launch replays, if its kernels are known to be in that capture's order. */
static const gh_graph_capture *capture_of(const device_pass *pass, const gh_launcher *call)
{
    const gh_device_event *events = pass->launch.items;
    size_t kernel_count = 0;
    for (size_t i = 0; i < pass->launch.count; i++) {
        if (events[i].graph_node == GH_NULL && events[i].stream != events[0].stream)
            return NULL;
        kernel_count += events[i].is_kernel;
    }
    return gh_importer_replayed(pass->in, call, kernel_count);
}

static gh_status add_launch(device_pass *pass)
{
    gh_importer *in = pass->in;
    GH_TRY(gather_launchers(pass, pass->launch.items[0].correlation));
    const gh_launcher *call = launcher_of(pass, pass->launch.items);
    const gh_graph_capture *graph = call ? capture_of(pass, call) : NULL;
    for (size_t i = 0, kernel = 0; i < pass->launch.count; i++) {
        const gh_device_event *e = &pass->launch.items[i];
        gh_owner owner = call ? call->owner : (gh_owner){GH_NULL, GH_NULL, GH_NULL, GH_NULL};
        if (e->range_names)
            owner.site_id = site_of_names(in, e->range_names);
        else if (graph && e->is_kernel)
            owner.site_id = gh_importer_graft(in, graph, kernel++, owner.site_id);
        device_row row = {{owner.op_id, owner.range_id, owner.site_id, gh_run_file_name(in->file, e->name),
                           call ? call->process : e->process, e->device, e->stream, e->start_ns, e->end_ns,
                           e->graph_node, call ? call->call_id : GH_NULL, e->bytes, e->flops,
                           gh_run_file_name(in->file, e->grid), gh_run_file_name(in->file, e->block),
                           e->registers, e->shared_bytes, owner.stack_id},
                          e->is_kernel};
        GH_TRY(gh_sorter_add(pass->rows, (gh_sort_key){{e->place}}, &row));
    }
    pass->launch.count = 0;
    return gh_importer_status(in);
}

static void place_in_time(gh_importer *in, gh_device_event *event)
{
    if (event->start_ns == GH_NULL || event->end_ns < event->start_ns) {
        event->start_ns = event->end_ns = GH_NULL;
        in->untimed++;
        return;
    }
    event->start_ns -= in->events->origin_ns;
    event->end_ns -= in->events->origin_ns;
    gh_importer_extend(in, event->start_ns, event->end_ns);
}

static gh_status join(device_pass *pass)
{
    GH_TRY(gh_sorter_next(pass->in->launchers, &pass->next_launcher));
    for (const void *record;;) {
        GH_TRY(gh_sorter_next(pass->in->events->device, &record));
        const gh_device_event *next = record, *first = pass->launch.items;
        if (pass->launch.count &&
            (!next || next->correlation != first->correlation || next->process != first->process ||
             first->correlation == GH_NULL || pass->launch.count == MAX_LAUNCH_EVENTS))
            GH_TRY(add_launch(pass));
        if (!next)
            return GH_OK;
        gh_device_event event = *next;
        place_in_time(pass->in, &event);
        pass->in->out_of_memory |= !GH_LIST_APPEND(pass->launch, event);
    }
}

static gh_status write_rows(device_pass *pass)
{
    for (const void *record;;) {
        GH_TRY(gh_sorter_next(pass->rows, &record));
        const device_row *row = record;
        if (!row)
            return gh_importer_status(pass->in);
        gh_run_file_add_row(pass->in->file, row->is_kernel ? GH_ROW_KERNEL : GH_ROW_TRANSFER, row->values);
    }
}

gh_status gh_importer_write_device(gh_importer *in)
{
    device_pass pass = {.in = in};
    GH_TRY(gh_sorter_create(in->events->folder, sizeof(device_row), &pass.rows));
    gh_status status = join(&pass);
    if (status == GH_OK)
        status = write_rows(&pass);
    gh_sorter_destroy(pass.rows);
    free(pass.launchers.items);
    free(pass.launch.items);
    return status;
}
