/* A graph's capture, and its end. */
#include "base/status.h"
#include "tensor/allocator.h"
#include "tensor/graph.h"
#include "trace/unwind.h"

static void append(gh_graph *graph, gh_event event)
{
    graph->is_out_of_memory |= !GH_LIST_APPEND(graph->outline, event);
}

/* Nodes that no dispatch made come from the script's own calls into other libraries. */
void gh_graph_note_nodes(gh_graph *graph, const gh_cost *cost)
{
    const gh_device *device = graph->device;
    int32_t count = device->backend->runs_on_host ? (int32_t)graph->launches.count
                                                  : device->backend->graph_node_count(device->state);
    gh_event node = {.kind = GH_EVENT_GRAPH_NODE, .cost = {GH_UNKNOWN, GH_UNKNOWN}};
    if (cost && count == graph->node_count + 1)
        node.cost = *cost;
    node.stack = cost ? gh_unwind() : 0;
    for (; graph->node_count < count; graph->node_count++)
        append(graph, node);
}

/* Start/end ranges are left out, since they may reach beyond the capture. */
static void hear(gh_listener *listener, const gh_event *event)
{
    gh_graph *graph = (gh_graph *)listener;
    if (event->kind == GH_EVENT_RANGE_START || event->kind == GH_EVENT_RANGE_END)
        return;
    gh_graph_note_nodes(graph, NULL);
    if (event->kind == GH_EVENT_OP_BEGIN)
        gh_op_series_add(&graph->ops, event->op.id);
    append(graph, *event);
}

void gh_graph_add_operand(gh_graph *graph, gh_storage *storage, bool is_written)
{
    if (gh_block_pool(storage->block) == graph->pool)
        return;
    uint32_t number =
        GH_LIST_GROW(graph->operands) ? gh_intern(&graph->operand_numbers, &storage, sizeof(void *)) : 0;
    graph->is_out_of_memory |= number == 0;
    if (number > graph->operands.count) {
        graph->operands.items[graph->operands.count++] = (gh_graph_operand){storage, false};
        storage->references++;
    }
    if (number)
        graph->operands.items[number - 1].is_written |= is_written;
}

gh_status gh_graph_add_work(gh_graph *graph, const gh_work *work)
{
    gh_graph_note_nodes(graph, NULL);
    if (graph->device->backend->runs_on_host)
        graph->is_out_of_memory |=
            !GH_LIST_APPEND(graph->launches, ((gh_graph_launch){*work->launch, work->kernel_name, 0}));
    if (!graph->device->backend->runs_on_host || graph->device->backend->is_dry_gpu)
        GH_TRY(gh_run_launch(graph->device, work));
    gh_graph_note_nodes(graph, &work->cost);
    return GH_OK;
}

static gh_status start(gh_graph *graph, bool attributes)
{
    gh_device *device = graph->device;
    size_t count;
    const gh_name *ranges = gh_open_ranges(&count);
    for (size_t i = 0; i < count; i++)
        graph->is_out_of_memory |= !GH_LIST_APPEND(graph->outer_ranges, ranges[i]);
    graph->pool = calloc(1, sizeof *graph->pool);
    if (!graph->pool)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a graph");

    GH_TRY(gh_device_synchronize(device));
    if (device->backend->runs_on_host)
        return GH_OK;
    gh_allocator_trim(device); /* A capture cannot wait, so it cannot make room later. */
    return device->backend->graph_begin(device->state, device->stream->handle, attributes);
}

gh_status gh_graph_begin(gh_device *device, bool attributes, gh_graph **out)
{
    *out = NULL;
    if (gh_thread_listener)
        return gh_fail(GH_ERR_STATE, "cannot capture a graph while another is being captured");
    gh_graph *graph = calloc(1, sizeof *graph);
    if (!graph)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a graph");
    graph->listener.hear = hear;
    graph->device = gh_device_retain(device);
    gh_status status = start(graph, attributes);
    if (status != GH_OK) {
        gh_graph_release(graph);
        return status;
    }
    graph->peak_before_bytes = device->memory.peak_bytes;
    gh_device_reset_peak(device);
    device->capturing = graph;
    device->pool = graph->pool;
    gh_thread_listener = &graph->listener;
    *out = graph;
    return GH_OK;
}

gh_status gh_graph_end(gh_graph *graph, bool keeps)
{
    gh_device *device = graph->device;
    if (device->capturing != graph)
        return gh_fail(GH_ERR_STATE, "the graph is not being captured");
    gh_graph_note_nodes(graph, NULL);
    gh_thread_listener = NULL;
    device->capturing = NULL;
    device->pool = &device->stream->pool;
    graph->transient_bytes = device->memory.peak_bytes - device->memory.allocated_bytes;
    if (device->memory.peak_bytes < graph->peak_before_bytes)
        device->memory.peak_bytes = graph->peak_before_bytes;

    if (!device->backend->runs_on_host)
        GH_TRY(
            device->backend->graph_end(device->state, device->stream->handle, keeps ? &graph->handle : NULL));
    if (graph->is_out_of_memory)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a graph");
    graph->is_ready = keeps;
    return GH_OK;
}

int64_t gh_graph_pool_bytes(const gh_graph *graph)
{
    return graph->pool->reserved_bytes;
}

void gh_graph_release(gh_graph *graph)
{
    if (!graph)
        return;
    gh_device *device = graph->device;
    if (device->capturing == graph) /* The process is leaving from inside the capture. */
        (void)gh_graph_end(graph, false);
    if (graph->handle)
        (void)GH_LIST_APPEND(device->dead_graphs, graph->handle); /* Else the driver keeps it. */
    for (size_t i = 0; i < graph->operands.count; i++)
        gh_storage_release(graph->operands.items[i].storage);
    gh_graph_release_calls(graph);
    if (graph->pool)
        gh_pool_abandon(device, graph->pool);
    gh_op_series_remove(&graph->ops);
    gh_intern_clear(&graph->operand_numbers);
    free(graph->operands.items);
    free(graph->launches.items);
    free(graph->outline.items);
    free(graph->outer_ranges.items);
    free(graph);
    gh_device_release(device);
}
