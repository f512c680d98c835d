#include "tensor/function.h"

#include "base/interrupt.h"
#include "base/status.h"
#include "device/extent.h"
#include "tensor/allocator.h"
#include "tensor/graph.h"
#include "tensor/lent_memory.h"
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
    gh_status status = device->backend->function_load(device->state, spec, &function->handle);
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

gh_bound_call gh_function_bind(const gh_function *function, const gh_call *call,
                               gh_ptx_memory tensors[GH_MAX_PARAMETERS])
{
    const gh_backend *backend = function->device->backend;
    int32_t count = backend->checks_kernels && backend->checks_kernels() ? call->tensor_count : 0;
    for (int32_t i = 0; i < count; i++)
        tensors[i] = gh_array_extent(&call->tensors[i]->array, call->parameters[i], "argument",
                                     call->parameters[i] + 1);
    return (gh_bound_call){function, call->shape,         call->arguments,    tensors,
                           count,    call->has_addresses, call->is_inspected, call->sample_blocks};
}

gh_function_launch gh_function_prepare(const gh_bound_call *call, void *addresses[GH_MAX_PARAMETERS])
{
    const gh_function *function = call->function;
    for (int32_t i = 0; i < function->parameter_count; i++)
        addresses[i] = call->arguments + function->offsets[i];
    bool reaches_further = call->has_addresses || function->device->has_lent_memory;
    return (gh_function_launch){
        .function = function->handle,
        .shape = call->shape,
        .arguments = addresses,
        .argument_count = function->parameter_count,
        .arguments_end = call->arguments + function->argument_bytes,
        .reach = {call->tensors, call->tensor_count, reaches_further ? gh_find_lent_memory : NULL, call},
        .is_counted = call->is_inspected || gh_recorder_is_capturing(),
        .sample_blocks = call->sample_blocks};
}

gh_status gh_function_set_variable(gh_function *function, const char *symbol, const void *data,
                                   int64_t size_bytes)
{
    gh_device *device = function->device;
    GH_TRY(gh_device_require_no_capture(device, "set a kernel's variable"));
    if (device->backend->is_dry)
        return GH_OK;
    void *memory = NULL;
    size_t room_bytes = 0;
    GH_TRY(device->backend->function_variable(device->state, function->handle, symbol, &memory, &room_bytes));
    if (!memory)
        return gh_fail(GH_ERR_ARGUMENT, "its code has no __constant__ or __device__ variable '%s'", symbol);
    if ((size_t)size_bytes > room_bytes)
        return gh_fail(GH_ERR_ARGUMENT, "'%s' has %zu bytes, and the value has %zu", symbol, room_bytes,
                       (size_t)size_bytes);
    return size_bytes ? device->backend->upload(device->state, device->stream->handle, memory, data,
                                                (size_t)size_bytes)
                      : GH_OK;
}

const gh_line_counts *gh_function_counts(const gh_function *function, int32_t *count)
{
    const gh_backend *backend = function->device->backend;
    *count = 0;
    return backend->function_counts ? backend->function_counts(function->handle, count) : NULL;
}

gh_status gh_function_run(const gh_bound_call *call, const gh_work *work, gh_backend_node **node)
{
    gh_device *device = call->function->device;
    void *addresses[GH_MAX_PARAMETERS];
    gh_function_launch launch = gh_function_prepare(call, addresses);
    bool is_traced = gh_recorder_is_capturing();
    gh_stack_id stack = is_traced && gh_work_needs_stack(device, work) ? gh_unwind() : work->stack;
    int64_t start_ns = is_traced ? gh_clock_ns() : 0;
    GH_TRY(device->backend->function_launch(device->state, device->stream->handle, &launch, node));
    if (!is_traced)
        return GH_OK;
    gh_record_work(device, work, start_ns, stack);
    int32_t line_count;
    const gh_line_counts *lines = gh_function_counts(call->function, &line_count);
    if (line_count > 0)
        gh_record_line_counts(lines, line_count);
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
    gh_ptx_memory tensors[GH_MAX_PARAMETERS];
    gh_bound_call bound = gh_function_bind(function, call, tensors);
    GH_TRY(device->capturing ? gh_graph_add_call(device->capturing, call, &bound, &work, source, number)
                             : gh_function_run(&bound, &work, NULL));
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
