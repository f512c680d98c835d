/* The calls of users' kernels in a graph, which can be changed between replays. */
#include "base/status.h"
#include "tensor/allocator.h"
#include "tensor/graph.h"

static void release_operands(gh_graph_call *kept)
{
    while (kept->operand_count > 0)
        gh_storage_release(kept->operands[--kept->operand_count].storage);
}

/* The caller's handles keep the new tensors alive meanwhile. The old ones go back to their pools in stream
 * order, so a replay that is still running is safe. */
static void keep(const gh_graph *graph, gh_graph_call *kept, const gh_call *call, const gh_bound_call *bound)
{
    release_operands(kept);
    for (int32_t i = 0; i < call->tensor_count; i++) {
        gh_storage *storage = call->tensors[i]->storage;
        if (gh_block_pool(storage->block) != graph->pool) {
            kept->operands[kept->operand_count++] = (gh_graph_operand){storage, call->is_written[i]};
            storage->references++;
        }
    }
    gh_bound_call own = *bound;
    own.arguments = memcpy(kept->bound.arguments, bound->arguments, (size_t)bound->function->argument_bytes);
    own.tensors =
        memcpy(kept->bound.tensors, bound->tensors, (size_t)bound->tensor_count * sizeof *bound->tensors);
    kept->bound = own;
}

/* One allocation, which starts with the arguments since they need the widest alignment. */
static gh_graph_call allocate_call(const gh_function *function)
{
    const size_t unit = GH_MAX_PARAMETER_ALIGNMENT;
    size_t argument_bytes = ((size_t)function->argument_bytes / unit + 1) * unit;
    size_t operand_bytes = (size_t)function->parameter_count * sizeof(gh_graph_operand);
    size_t tensor_bytes = (size_t)function->parameter_count * sizeof(gh_ptx_memory);
    char *memory = aligned_alloc(unit, argument_bytes + ((operand_bytes + tensor_bytes) / unit + 1) * unit);
    if (!memory)
        return (gh_graph_call){0};
    return (gh_graph_call){
        .bound = {.arguments = memory, .tensors = (gh_ptx_memory *)(memory + argument_bytes + operand_bytes)},
        .operands = (gh_graph_operand *)(memory + argument_bytes)};
}

gh_status gh_graph_add_call(gh_graph *graph, const gh_call *call, const gh_bound_call *bound,
                            const gh_work *work, gh_name source, int32_t *number)
{
    bool is_on_host = graph->device->backend->runs_on_host;
    const gh_function *function = bound->function;
    gh_graph_call kept = allocate_call(function);
    gh_graph_note_nodes(graph, NULL);
    gh_status status = GH_OK;
    if (!kept.bound.arguments || !GH_LIST_GROW(graph->calls) ||
        (is_on_host && !GH_LIST_GROW(graph->launches)))
        status = gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a graph");
    else if (!is_on_host)
        status = gh_function_run(bound, work, &kept.node);
    if (status != GH_OK) {
        free(kept.bound.arguments);
        return status;
    }
    keep(graph, &kept, call, bound);
    *number = (int32_t)graph->calls.count;
    graph->calls.items[graph->calls.count++] = kept;
    if (is_on_host)
        graph->launches.items[graph->launches.count++] =
            (gh_graph_launch){.launch.origin = {function->op_name, source},
                              .kernel_name = work->kernel_name,
                              .call = *number + 1};
    size_t steps = graph->outline.count;
    gh_graph_note_nodes(graph, &work->cost);
    graph->calls.items[*number].step = graph->outline.count == steps + 1 ? steps + 1 : 0;
    return GH_OK;
}

gh_status gh_graph_update(gh_graph *graph, int32_t number, const gh_call *call)
{
    gh_device *device = graph->device;
    GH_TRY(gh_device_require_no_capture(device, "update a launch"));
    if (!graph->is_ready || number < 0 || (size_t)number >= graph->calls.count)
        return gh_fail(GH_ERR_STATE, "the graph has no launch number %d", number);
    gh_graph_call *kept = &graph->calls.items[number];
    gh_ptx_memory tensors[GH_MAX_PARAMETERS];
    gh_bound_call bound = gh_function_bind(kept->bound.function, call, tensors);
    if (!device->backend->runs_on_host) {
        void *addresses[GH_MAX_PARAMETERS];
        gh_function_launch launch = gh_function_prepare(&bound, addresses);
        GH_TRY(device->backend->graph_update(device->state, graph->handle, kept->node, &launch));
    }
    keep(graph, kept, call, &bound);
    if (kept->step)
        graph->outline.items[kept->step - 1].cost = (gh_cost){call->flops, call->bytes};
    return GH_OK;
}

void gh_graph_release_calls(gh_graph *graph)
{
    for (size_t i = 0; i < graph->calls.count; i++) {
        release_operands(&graph->calls.items[i]);
        free(graph->calls.items[i].bound.arguments);
    }
    free(graph->calls.items);
}
