#include "tensor/device.h"

#include "base/status.h"
#include "tensor/allocator.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

gh_status gh_device_create(const gh_backend *backend, int32_t index, int32_t threads, gh_device **out)
{
    *out = NULL;
    gh_device *device = calloc(1, sizeof *device);
    if (!device)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a device");
    device->backend = backend;
    device->references = 1;
    device->stream = &device->default_stream;
    device->info.index = index;
    snprintf(device->info.kind, sizeof device->info.kind, "%s", backend->kind);
    char name[32];
    snprintf(name, sizeof name, backend->runs_on_host ? "%s" : "%s:%d", backend->kind, index);
    device->name = gh_name_intern(name);

    gh_status status = backend->open(index, threads, &device->info, &device->state);
    if (status == GH_OK) {
        status = backend->stream_create(device->state, &device->stream->handle);
        if (status != GH_OK)
            backend->close(device->state);
    }
    if (status == GH_OK)
        *out = device;
    else
        free(device);
    return status;
}

gh_status gh_device_open(const char *kind, int32_t index, int32_t threads, gh_device **out)
{
    *out = NULL;
    const gh_backend *backend = gh_backend_find(kind);
    if (!backend)
        return gh_fail(GH_ERR_DEVICE, "this build has no %s device", kind);
    return gh_device_create(backend, index, threads, out);
}

gh_device *gh_device_retain(gh_device *device)
{
    device->references++;
    return device;
}

void gh_device_release(gh_device *device)
{
    if (!device || --device->references > 0)
        return;
    gh_allocator_trim(device);
    device->backend->stream_destroy(device->state, device->default_stream.handle);
    device->backend->close(device->state);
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

gh_status gh_device_wait(gh_device *device)
{
    gh_fault fault = {0};
    GH_TRY(device->backend->stream_synchronize(device->state, device->stream->handle, &fault));
    if (!device->fault.occurred)
        device->fault = fault;
    return GH_OK;
}

gh_status gh_device_synchronize(gh_device *device)
{
    GH_TRY(gh_device_wait(device));
    gh_fault fault = device->fault;
    if (!fault.occurred)
        return GH_OK;
    device->fault.occurred = false;
    gh_set_error("index %" PRId64 " is out of range [0, %" PRId64 ")", fault.index, fault.limit);
    /* A device that runs on the host reports from inside the guilty call, which names itself. */
    if (!device->backend->runs_on_host)
        gh_set_error("%s, in %s at %s", gh_last_error(), gh_name_text(fault.origin.op),
                     gh_name_text(fault.origin.source));
    return GH_ERR_ARGUMENT;
}
