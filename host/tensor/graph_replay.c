/* A graph's replay. The trace gets the capture's ranges and operators again, inside the ranges open now. */
#include "base/interrupt.h"
#include "base/status.h"
#include "bindings/trace.h"
#include "tensor/allocator.h"
#include "tensor/graph.h"

/* How many of the capture's outer ranges are open now too, and so need no repeating. */
static size_t shared_ranges(const gh_graph *graph)
{
    size_t count, shared = 0;
    const gh_name *open = gh_open_ranges(&count);
    while (shared < count && shared < graph->outer_ranges.count &&
           open[shared] == graph->outer_ranges.items[shared])
        shared++;
    return shared;
}

static void record_step(const gh_event *step, int64_t time_ns)
{
    gh_event event = *step;
    event.time_ns = time_ns;
    if (event.kind == GH_EVENT_OP_BEGIN) {
        event.op.id = gh_op_series_resolve(event.op.id);
        event.op.forward_id = gh_op_series_resolve(event.op.forward_id);
    }
    gh_record(&event);
}

static gh_status run_node(const gh_graph *graph, int32_t node, const gh_event *step)
{
    const gh_graph_launch *recorded = &graph->launches.items[node];
    GH_TRY(gh_interrupt_check());
    gh_work work = {&recorded->launch, step->cost, recorded->kernel_name, node + 1, step->stack};
    const gh_graph_call *call = recorded->call ? &graph->calls.items[recorded->call - 1] : NULL;
    gh_status status =
        call ? gh_function_run(&call->bound, &work, NULL) : gh_run_launch(graph->device, &work);
    if (status == GH_ERR_ARGUMENT)
        gh_set_error("%s, in %s at %s", gh_last_error(), gh_name_text(recorded->launch.origin.op),
                     gh_name_text(recorded->launch.origin.source));
    return status;
}

static gh_status replay_on_host(const gh_graph *graph)
{
    bool is_traced = gh_recorder_is_capturing() && graph->node_count > 0;
    gh_status status = GH_OK;
    size_t depth_before, depth;
    gh_open_ranges(&depth_before);
    for (size_t i = shared_ranges(graph); i < graph->outer_ranges.count && status == GH_OK; i++)
        status = gh_range_push(graph->outer_ranges.items[i]);

    int32_t node = 0, open_ops = 0;
    for (size_t i = 0; i < graph->outline.count && status == GH_OK; i++) {
        const gh_event *step = &graph->outline.items[i];
        if (step->kind == GH_EVENT_GRAPH_NODE) {
            status = run_node(graph, node++, step);
        } else if (step->kind == GH_EVENT_RANGE_PUSH) {
            status = gh_range_push(step->name);
        } else if (step->kind == GH_EVENT_RANGE_POP) {
            status = gh_range_pop();
        } else if (step->kind == GH_EVENT_MARK) {
            gh_mark(step->name);
        } else if (is_traced) {
            open_ops += step->kind == GH_EVENT_OP_BEGIN ? 1 : -1;
            record_step(step, gh_clock_ns());
        }
    }
    /* Operators and ranges may lie in any order, and an end that does not match is ignored. */
    for (gh_open_ranges(&depth); depth >= depth_before; depth--) {
        for (int32_t op = 0; op < open_ops; op++)
            record_step(&(gh_event){.kind = GH_EVENT_OP_END, .cost = {GH_UNKNOWN, GH_UNKNOWN}},
                        gh_clock_ns());
        if (depth == depth_before)
            break;
        (void)gh_range_pop();
    }
    return status;
}

/* The spans take no host time: they are there to own the kernels. */
static void record_outline(const gh_graph *graph)
{
    int64_t now_ns = gh_clock_ns();
    size_t shared = shared_ranges(graph);
    for (size_t i = shared; i < graph->outer_ranges.count; i++)
        record_step(&(gh_event){.kind = GH_EVENT_RANGE_PUSH, .name = graph->outer_ranges.items[i]}, now_ns);
    for (size_t i = 0; i < graph->outline.count; i++)
        record_step(&graph->outline.items[i], now_ns);
    for (size_t i = shared; i < graph->outer_ranges.count; i++)
        record_step(&(gh_event){.kind = GH_EVENT_RANGE_POP}, now_ns);
}

static gh_status replay_on_device(const gh_graph *graph, gh_name source)
{
    gh_device *device = graph->device;
    bool is_traced = gh_recorder_is_capturing();
    if (is_traced && graph->node_count > 0)
        record_outline(graph);
    if (is_traced)
        gh_op_begin(gh_name_intern("(graph launch)"), 0, source, 0);
    gh_status status = device->backend->graph_launch(device->state, device->stream->handle, graph->handle);
    if (is_traced)
        gh_op_end(0, 0, false);
    return status;
}

static void note_uses(const gh_device *device, const gh_graph_operand *operands, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        operands[i].storage->version += operands[i].is_written;
        gh_block_note_use(device, operands[i].storage->block);
    }
}

gh_status gh_graph_replay(gh_graph *graph, gh_name source)
{
    gh_device *device = graph->device;
    GH_TRY(gh_interrupt_check());
    if (gh_thread_listener)
        return gh_fail(GH_ERR_STATE, "cannot replay a graph while another is being captured");
    if (!graph->is_ready)
        return gh_fail(GH_ERR_STATE, "the graph's capture did not finish");
    note_uses(device, graph->operands.items, graph->operands.count);
    for (size_t i = 0; i < graph->calls.count; i++)
        note_uses(device, graph->calls.items[i].operands, (size_t)graph->calls.items[i].operand_count);
    gh_op_series_renew(&graph->ops, gh_recorder_is_capturing() && graph->node_count > 0);
    gh_op_charge((gh_cost){GH_UNKNOWN, GH_UNKNOWN}, 0);
    gh_device_add_to_tally(device, (gh_cost){GH_UNKNOWN, GH_UNKNOWN}, false);
    gh_block transient = gh_allocator_begin_transient(device, graph->transient_bytes);
    gh_status status =
        device->backend->runs_on_host ? replay_on_host(graph) : replay_on_device(graph, source);
    gh_allocator_end_transient(device, &transient);
    return status;
}
