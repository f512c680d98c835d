#include "tensor/run_launch.h"

#include "base/status.h"
#include "tensor/allocator.h"
#include "trace/recorder.h"
#include "trace/unwind.h"

enum { MAX_SCRATCH_BLOCKS = 32 };

typedef struct launch_scratch {
    gh_scratch interface;
    gh_device *device;
    int count;
    gh_block *blocks[MAX_SCRATCH_BLOCKS];
} launch_scratch;

static void *take_by(gh_status get(gh_device *, int64_t, gh_block **), gh_scratch *interface,
                     int64_t size_bytes)
{
    launch_scratch *scratch = (launch_scratch *)interface;
    if (scratch->count == MAX_SCRATCH_BLOCKS) {
        gh_set_error("a kernel asked for more than %d scratch buffers", MAX_SCRATCH_BLOCKS);
        return NULL;
    }
    if (get(scratch->device, size_bytes, &scratch->blocks[scratch->count]) != GH_OK)
        return NULL;
    return scratch->blocks[scratch->count++]->memory;
}

static void *take_scratch(gh_scratch *interface, int64_t size_bytes)
{
    return take_by(gh_block_allocate, interface, size_bytes);
}

static void *take_for_library(gh_scratch *interface, int64_t size_bytes)
{
    return take_by(gh_block_reserve, interface, size_bytes);
}

static void give_back_scratch(gh_scratch *interface)
{
    launch_scratch *scratch = (launch_scratch *)interface;
    gh_block_free(scratch->device, scratch->blocks[--scratch->count]);
}

static void make_room(gh_scratch *interface)
{
    gh_allocator_trim(((launch_scratch *)interface)->device);
}

void gh_record_work(const gh_device *device, const gh_work *work, int64_t start_ns, gh_stack_id stack)
{
    if (device->backend->runs_on_host)
        gh_record(&(gh_event){.time_ns = start_ns,
                              .kind = GH_EVENT_KERNEL,
                              .stack = stack,
                              .name = work->kernel_name,
                              .kernel = {device->backend->is_dry ? 0 : gh_clock_ns(), work->cost,
                                         device->stream->number, work->graph_node}});
    else
        gh_record(&(gh_event){.time_ns = start_ns, .kind = GH_EVENT_COST, .cost = work->cost});
}

gh_status gh_run_launch(gh_device *device, const gh_work *work)
{
    /* A dry GPU's launch comes here when it is captured, for its scratch memory, and again in each replay. */
    bool only_takes = device->backend->is_dry_gpu && device->capturing;
    bool only_records = device->backend->is_dry_gpu && work->graph_node;
    bool is_traced = gh_recorder_is_capturing() && !only_takes;
    bool is_on_host = device->backend->runs_on_host && !only_takes;
    launch_scratch scratch;
    scratch.interface =
        (gh_scratch){take_scratch, take_for_library, give_back_scratch, make_room, gh_op_set_aside};
    scratch.device = device;
    scratch.count = 0;

    gh_stack_id stack = is_traced && gh_work_needs_stack(device, work) ? gh_unwind() : work->stack;
    int64_t start_ns = is_traced ? gh_clock_ns() : 0;
    gh_status status = only_records && !only_takes
                           ? GH_OK
                           : device->backend->launch(device->state, device->stream->handle, work->launch,
                                                     &scratch.interface);
    if (status == GH_OK && is_traced)
        gh_record_work(device, work, start_ns, stack);
    while (scratch.count > 0)
        give_back_scratch(&scratch.interface);
    return status == GH_OK && is_on_host ? gh_stream_synchronize(device->stream) : status;
}
