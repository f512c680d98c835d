#include "tensor/function.h"

#include "base/interrupt.h"
#include "base/status.h"
#include "tensor/allocator.h"
#include "tensor/graph.h"
#include "trace/unwind.h"

gh_status gh_function_load(gh_device *device, const gh_function_spec *spec, gh_function **out)
{
    *out = NULL;
    if (spec->parameter_count < 0 || spec->parameter_count > GH_MAX_PARAMETERS)
        return gh_fail(GH_ERR_ARGUMENT, "a kernel takes at most %d parameters, got %d", GH_MAX_PARAMETERS,
                       spec->parameter_count);
    size_t offset_bytes = (size_t)spec->parameter_count * sizeof *spec->offsets;
    gh_function *function = malloc(sizeof *function + offset_bytes);
    if (!function)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a kernel");
    *function = (gh_function){.device = device,
                              .next = device->functions,
                              .op_name = spec->op_name,
                              .kernel_name = spec->kernel_name,
                              .parameter_count = spec->parameter_count,
                              .argument_bytes = spec->argument_bytes};
    memcpy(function->offsets, spec->offsets, offset_bytes);
    gh_status status = device->backend->function_load(device->state, spec->image, (size_t)spec->image_bytes,
                                                      spec->symbol, &function->handle);
    if (status == GH_OK)
        *out = device->functions = function;
    else
        free(function);
    return status;
}

void gh_functions_unload(gh_device *device)
{
    while (device->functions) {
        gh_function *function = device->functions;
        device->functions = function->next;
        device->backend->function_unload(device->state, function->handle);
        free(function);
    }
}

gh_function_launch gh_function_prepare(const gh_function *function, const gh_launch_shape *shape,
                                       char *arguments, void *addresses[GH_MAX_PARAMETERS])
{
    for (int32_t i = 0; i < function->parameter_count; i++)
        addresses[i] = arguments + function->offsets[i];
    return (gh_function_launch){function->handle, *shape, addresses};
}

gh_status gh_function_run(const gh_function *function, const gh_launch_shape *shape, char *arguments,
                          const gh_work *work, gh_backend_node **node)
{
    gh_device *device = function->device;
    void *addresses[GH_MAX_PARAMETERS];
    gh_function_launch launch = gh_function_prepare(function, shape, arguments, addresses);
    bool is_traced = gh_recorder_is_capturing();
    gh_stack_id stack = is_traced && gh_work_needs_stack(device, work) ? gh_unwind() : work->stack;
    int64_t start_ns = is_traced ? gh_clock_ns() : 0;
    GH_TRY(device->backend->function_launch(device->state, device->stream->handle, &launch, node));
    if (is_traced)
        gh_record_work(device, work, start_ns, stack);
    return GH_OK;
}

static gh_status launch(gh_function *function, const gh_call *call, gh_name source, int32_t *number)
{
    gh_device *device = function->device;
    if (gh_thread_listener && !device->capturing)
        return gh_fail(GH_ERR_STATE, "cannot compute on %s while a graph is being captured on another device",
                       gh_name_text(device->name));
    gh_work work = {NULL, {call->flops, call->bytes}, function->kernel_name, 0, 0};
    for (int32_t i = 0; i < call->tensor_count; i++) {
        gh_storage *storage = call->tensors[i]->storage;
        storage->version += call->is_written[i];
        if (!device->capturing)
            gh_block_note_use(device, storage->block);
    }
    GH_TRY(device->capturing ? gh_graph_add_call(device->capturing, function, call, &work, source, number)
                             : gh_function_run(function, &call->shape, call->arguments, &work, NULL));
    gh_device_add_to_tally(device, work.cost, false);
    gh_op_charge(work.cost, 0);
    return GH_OK;
}

gh_status gh_function_call(gh_function *function, const gh_call *call, gh_name source, int32_t *number)
{
    GH_TRY(gh_interrupt_check());
    bool has_own_span = (gh_recorder_is_capturing() || gh_thread_listener) && !gh_op_current();
    if (has_own_span)
        gh_op_begin(function->op_name, gh_op_shapes(call->tensors, call->tensor_count), source, 0);
    gh_status status = launch(function, call, source, number);
    if (has_own_span)
        gh_op_end(GH_UNKNOWN, GH_UNKNOWN, false);
    return status;
}
