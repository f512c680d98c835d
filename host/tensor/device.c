#include "tensor/device.h"

#include "base/status.h"
#include "device/dry/dry.h"
#include "tensor/allocator.h"
#include "tensor/function.h"
#include "trace/recorder.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

gh_status gh_device_create(const gh_backend *backend, int32_t index, int32_t threads, gh_device **out)
{
    *out = NULL;
    gh_device *device = calloc(1, sizeof *device);
    if (!device)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a device");
    device->backend = backend;
    device->references = 1;
    device->stream = &device->streams[0];
    device->pool = &device->stream->pool;
    device->info.index = index;
    const char *poison = getenv("GPUHOST_POISON_MEMORY");
    device->poisons_memory = backend->runs_on_host && !backend->is_dry && poison && poison[0];
    snprintf(device->info.kind, sizeof device->info.kind, "%s", backend->kind);
    char name[32];
    snprintf(name, sizeof name, strcmp(backend->kind, "cpu") == 0 ? "%s" : "%s:%d", backend->kind, index);
    device->name = gh_name_intern(name);

    gh_status status = backend->open(index, threads, &device->info, &device->state);
    if (status == GH_OK) {
        status = gh_device_add_stream(device);
        if (status != GH_OK)
            backend->close(device->state);
    }
    if (status != GH_OK) {
        free(device);
        return status;
    }
    if (gh_recorder_is_capturing())
        gh_device_trace_begin(device);
    *out = device;
    return GH_OK;
}

gh_status gh_device_add_stream(gh_device *device)
{
    gh_stream *stream = &device->streams[device->stream_count];
    GH_TRY(device->backend->stream_create(device->state, &stream->handle));
    stream->device = device;
    stream->number = device->stream_count++;
    stream->pool.stream = stream;
    return GH_OK;
}

gh_status gh_device_open(const char *kind, int32_t index, int32_t threads, gh_device **out)
{
    *out = NULL;
    const gh_backend *backend = gh_backend_find(kind);
    if (!backend)
        return gh_fail(GH_ERR_DEVICE, "this build has no %s device; gpuhost doctor says how to get one",
                       kind);
    return gh_device_create(backend, index, threads, out);
}

gh_status gh_device_open_dry(const gh_device_info *like, int32_t threads, gh_device **out)
{
    *out = NULL;
    const gh_backend *backend = gh_dry_backend(like->kind);
    if (!backend)
        return gh_fail(GH_ERR_DEVICE, "a dry run has no %s device", like->kind);
    GH_TRY(gh_device_create(backend, like->index, threads, out));
    if (strcmp(like->kind, "cpu") != 0)
        (*out)->info = *like;
    return GH_OK;
}

gh_device *gh_device_retain(gh_device *device)
{
    device->references++;
    return device;
}

static void destroy_dead_graphs(gh_device *device)
{
    while (device->dead_graphs.count > 0)
        device->backend->graph_destroy(device->state, device->dead_graphs.items[--device->dead_graphs.count]);
}

void gh_device_release(gh_device *device)
{
    if (!device || --device->references > 0)
        return;
    gh_allocator_trim(device);
    gh_device_trace_end(device);
    destroy_dead_graphs(device);
    gh_functions_unload(device);
    const gh_backend *backend = device->backend;
    for (size_t i = 0; i < device->spare_events.count; i++)
        backend->event_destroy(device->state, device->spare_events.items[i]);
    for (int32_t i = 0; i < device->stream_count; i++) {
        backend->event_destroy(device->state, device->streams[i].fence);
        backend->stream_destroy(device->state, device->streams[i].handle);
    }
    backend->close(device->state);
    free(device->spare_events.items);
    free(device->dead_graphs.items);
    free(device);
}

const gh_device_info *gh_device_describe(const gh_device *device)
{
    return &device->info;
}

const gh_memory_stats *gh_device_memory(const gh_device *device)
{
    return &device->memory;
}

void gh_device_reset_peak(gh_device *device)
{
    device->memory.peak_bytes = device->memory.allocated_bytes;
}

void gh_device_keep_tally(gh_device *device, gh_tally *tally)
{
    device->tally = tally;
}

static void add_known(int64_t *sum, int64_t part)
{
    *sum = *sum < 0 || part < 0 ? GH_UNKNOWN : *sum + part;
}

void gh_device_add_to_tally(const gh_device *device, gh_cost cost, bool is_product)
{
    gh_tally *tally = device->tally;
    if (!tally)
        return;
    tally->launches++;
    add_known(is_product ? &tally->product_flops : &tally->other_flops, cost.flops);
    add_known(&tally->bytes, cost.bytes);
}

void gh_device_set_modes(gh_device *device, const gh_device_modes *modes)
{
    device->modes = *modes;
}

void gh_device_trace_begin(gh_device *device)
{
    gh_allocator_record_live(device);
    if (!device->is_traced && !device->backend->runs_on_host)
        device->backend->trace_begin(device->state);
    device->is_traced = true;
}

void gh_device_trace_end(gh_device *device)
{
    if (device->is_traced && !device->backend->runs_on_host)
        device->backend->trace_end(device->state);
    device->is_traced = false;
}

gh_status gh_device_require_no_capture(const gh_device *device, const char *action)
{
    if (device->capturing)
        return gh_fail(GH_ERR_STATE,
                       "cannot %s while a graph is being captured; do that before or after gh.graph", action);
    return GH_OK;
}

gh_status gh_device_wait(gh_device *device, gh_stream *stream)
{
    GH_TRY(gh_device_require_no_capture(device, "wait for the device"));
    gh_fault fault = {0};
    GH_TRY(device->backend->stream_synchronize(device->state, stream ? stream->handle : NULL, &fault));
    if (!device->fault.occurred)
        device->fault = fault;
    if (!stream) {
        gh_allocator_note_idle(device);
        destroy_dead_graphs(device);
    }
    return GH_OK;
}

gh_status gh_device_synchronize(gh_device *device)
{
    GH_TRY(gh_device_wait(device, NULL));
    return gh_device_report_fault(device);
}

gh_status gh_device_report_fault(gh_device *device)
{
    gh_fault fault = device->fault;
    if (!fault.occurred)
        return GH_OK;
    device->fault.occurred = false;
    if (fault.limit == GH_FAULT_ZERO_DIVISOR)
        gh_set_error("integer division by zero");
    else if (fault.limit == GH_FAULT_BAD_WEIGHT)
        gh_set_error("row %" PRId64 " of the weights has one that is negative, infinite or NaN", fault.index);
    else if (fault.limit == GH_FAULT_KEY_LENGTH)
        gh_set_error("key_lengths has %" PRId64 ", which is not from 0 to the number of keys", fault.index);
    else if (fault.limit == GH_FAULT_NO_WEIGHT)
        gh_set_error("the weights in row %" PRId64 " are all zero", fault.index);
    else
        gh_set_error("index %" PRId64 " is out of range [0, %" PRId64 ")", fault.index, fault.limit);
    /* A device that runs on the host reports from inside the guilty call, which names itself. */
    if (!device->backend->runs_on_host)
        gh_set_error("%s, in %s at %s", gh_last_error(), gh_name_text(fault.origin.op),
                     gh_name_text(fault.origin.source));
    return GH_ERR_ARGUMENT;
}
