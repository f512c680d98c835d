/* Writes a trace's kernels and transfers, each with the owner of its launch. Both they and the calls come in
 * order of correlation; the rows are then put back in the order of the trace. */
#include "base/status.h"
#include "store/import/stage.h"

enum { MAX_PROCESSES = 4096, MAX_LAUNCH_EVENTS = 1 << 17 };

typedef struct device_row {
    gh_kernel_row columns;
    gh_owner owner;
    gh_name details;
    bool is_kernel, is_launched;
} device_row;

typedef struct device_pass {
    gh_importer *in;
    gh_sorter *rows;
    const void *next_launcher;
    GH_LIST(gh_launcher) launchers;  /* each process's first of the current correlation */
    GH_LIST(gh_device_event) launch; /* the events of one correlation and process */
} device_pass;

/* Moves on to the calls of one correlation id, and counts the launches before them that got no work. */
static gh_status gather_launchers(device_pass *pass, int64_t correlation)
{
    for (;;) {
        const gh_launcher *next = pass->next_launcher;
        bool is_due = next && next->correlation <= correlation;
        if (pass->launchers.count &&
            pass->launchers.items[0].correlation != (is_due ? next->correlation : correlation)) {
            for (size_t i = 0; i < pass->launchers.count; i++)
                pass->in->lost += pass->launchers.items[i].awaits_work;
            pass->launchers.count = 0;
        }
        if (!is_due)
            return GH_OK;
        size_t same = 0;
        while (same < pass->launchers.count && pass->launchers.items[same].process != next->process)
            same++;
        if (same < pass->launchers.count)
            pass->launchers.items[same].awaits_work |= next->awaits_work;
        else if (pass->launchers.count < MAX_PROCESSES)
            pass->in->writer.out_of_memory |= !GH_LIST_APPEND(pass->launchers, *next);
        GH_TRY(gh_sorter_next(pass->in->launchers, &pass->next_launcher));
    }
}

/* The call that launched the event: the one with its correlation id in its process. Some tools give a GPU's
 * events no true process. Then the latest such call that precedes the event will do, or else the first, of
 * any process of the same trace. */
static gh_launcher *launcher_of(const device_pass *pass, const gh_device_event *event)
{
    gh_launcher *guess = NULL;
    for (size_t i = 0; i < pass->launchers.count; i++) {
        gh_launcher *call = &pass->launchers.items[i];
        if (call->process == event->process)
            return call;
        if (call->merged == event->merged || !gh_backlog_has_calls(&pass->in->backlog, event->merged))
            guess = !guess || call->start_ns <= event->start_ns ? call : guess;
    }
    return event->is_process_a_guess ? guess : NULL;
}

static int64_t before_capture(gh_importer *in)
{
    return gh_site_find(&in->writer, GH_NULL, (gh_site){.kind = GH_SITE_BEFORE_CAPTURE});
}

/* `matched` is the chain that the event has by its name or its place among its launch's. */
static int64_t site_of(gh_importer *in, const gh_launcher *call, const gh_device_event *event,
                       gh_chain matched)
{
    if (event->range_names)
        return gh_site_find_chain(&in->writer, GH_NULL, event->range_names);
    if (!call)
        return gh_backlog_precedes_calls(&in->backlog, event) ? before_capture(in) : GH_NULL;
    gh_chain chain = gh_graph_captures_node(in->graphs, call->process, event->graph_node);
    chain = chain ? chain : matched;
    return chain ? gh_chain_graft(in->graphs, &in->writer, chain, call->owner.site_id) : call->owner.site_id;
}

static gh_status add_launch(device_pass *pass)
{
    gh_importer *in = pass->in;
    GH_TRY(gather_launchers(pass, pass->launch.items[0].correlation));
    gh_launcher *call = launcher_of(pass, pass->launch.items);
    bool is_replay = call && call->is_graph_launch;
    const gh_chain *chains = is_replay ? gh_graph_captures_match(in->graphs, call->process, call->start_ns,
                                                                 pass->launch.items, pass->launch.count)
                                       : NULL;
    if (call)
        call->awaits_work = false;
    for (size_t i = 0, kernel = 0; i < pass->launch.count; i++) {
        const gh_device_event *e = &pass->launch.items[i];
        gh_owner owner = call ? call->owner : gh_no_owner;
        owner.site_id = site_of(in, call, e, chains && e->is_kernel ? chains[kernel++] : 0);
        if (call)
            gh_backlog_note_launched(&in->backlog, e);
        gh_kernel_row columns = {.api_call_id = call ? call->call_id : GH_NULL,
                                 .name_id = e->name,
                                 .process = call ? call->process : e->process,
                                 .device = e->device,
                                 .stream = e->stream,
                                 .grid_id = e->grid,
                                 .block_id = e->block,
                                 .registers = e->registers,
                                 .shared_bytes = e->shared_bytes,
                                 .graph_node =
                                     is_replay && e->graph_node == GH_NULL ? (int64_t)i + 1 : e->graph_node,
                                 .flops = e->flops,
                                 .bytes = e->bytes,
                                 .start_ns = e->start_ns,
                                 .end_ns = e->end_ns};
        GH_TRY(gh_sorter_add(pass->rows, (gh_sort_key){{e->index}},
                             &(device_row){columns, owner, e->details, e->is_kernel, call != NULL}));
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
        if (pass->launch.count && (!next || next->correlation != first->correlation ||
                                   next->process != first->process || next->merged != first->merged ||
                                   first->correlation == GH_NULL || pass->launch.count == MAX_LAUNCH_EVENTS))
            GH_TRY(add_launch(pass));
        if (!next)
            return gather_launchers(pass, INT64_MAX);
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
        gh_owner owner = row->owner;
        const gh_kernel_row *work = &row->columns;
        if (!row->is_launched && owner.site_id == GH_NULL &&
            gh_backlog_precedes_work(&pass->in->backlog, work->device, work->stream, work->start_ns))
            owner.site_id = before_capture(pass->in);
        gh_device_work_write(&pass->in->writer, &owner, *work, row->is_kernel, row->details);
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
