/* Writes a trace's kernels and transfers, each with the owner of its launch. Both they and the calls come in
 * order of correlation; the rows are then put back in the order of the trace. */
#include "base/status.h"
#include "store/import/stage.h"

enum { MAX_PROCESSES = 4096, MAX_LAUNCH_EVENTS = 1 << 17 };

typedef struct device_row {
    gh_kernel_row columns;
    gh_owner owner;
    bool is_kernel;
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
        pass->in->writer.out_of_memory |= is_wanted && !GH_LIST_APPEND(pass->launchers, *next);
        GH_TRY(gh_sorter_next(pass->in->launchers, &pass->next_launcher));
    }
    return GH_OK;
}

/* The call that launched the event: the one with its correlation id in its process. Some tools give a GPU's
 * events no true process. Then the latest such call of any process that precedes the event will do, or else
 * the first. */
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

/* The graph capture that the launch replays, if the kernels are known to be in the order of that capture. */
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
        gh_owner owner = call ? call->owner : gh_no_owner;
        if (e->range_names)
            owner.site_id = gh_site_find_chain(&in->writer, GH_NULL, e->range_names);
        else if (graph && e->is_kernel)
            owner.site_id = gh_importer_graft(in, graph, kernel++, owner.site_id);
        gh_kernel_row columns = {.api_call_id = call ? call->call_id : GH_NULL,
                                 .name_id = e->name,
                                 .process = call ? call->process : e->process,
                                 .device = e->device,
                                 .stream = e->stream,
                                 .grid_id = e->grid,
                                 .block_id = e->block,
                                 .registers = e->registers,
                                 .shared_bytes = e->shared_bytes,
                                 .graph_node = e->graph_node,
                                 .flops = e->flops,
                                 .bytes = e->bytes,
                                 .start_ns = e->start_ns,
                                 .end_ns = e->end_ns};
        GH_TRY(gh_sorter_add(pass->rows, (gh_sort_key){{e->index}},
                             &(device_row){columns, owner, e->is_kernel}));
    }
    pass->launch.count = 0;
    return gh_span_writer_status(&in->writer);
}

static void shift_times(gh_importer *in, gh_device_event *event)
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
        shift_times(pass->in, &event);
        pass->in->writer.out_of_memory |= !GH_LIST_APPEND(pass->launch, event);
    }
}

static gh_status write_rows(device_pass *pass)
{
    for (const void *record;;) {
        GH_TRY(gh_sorter_next(pass->rows, &record));
        const device_row *row = record;
        if (!row)
            return gh_span_writer_status(&pass->in->writer);
        gh_device_work_write(pass->in->writer.file, &row->owner, row->columns, row->is_kernel);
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
