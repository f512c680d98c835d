/* The last step of a dispatch or of a replay on the host: a launch record goes to the back end. */
#pragma once
#include "base/event.h"
#include "tensor/device.h"

/* A launch, with what a trace says of it. */
typedef struct gh_work {
    const gh_launch *launch;
    gh_cost cost;
    gh_name kernel_name;
    int32_t graph_node; /* counted from 1; 0 outside graphs */
    gh_stack_id stack;  /* in a graph, that of its capture */
} gh_work;

/* Queues the work on the current stream, with scratch from the current pool. On a device that runs on the
 * host, it also reports a bad index. */
gh_status gh_run_launch(gh_device *device, const gh_work *work);

/* Whether traced work needs its stack taken now. A GPU's collector takes it inside the API call. */
static inline bool gh_work_needs_stack(const gh_device *device, const gh_work *work)
{
    return device->backend->runs_on_host && !work->graph_node;
}

/* Tells the recorder of work that has just been queued, or on the host has just run. */
void gh_record_work(const gh_device *device, const gh_work *work, int64_t start_ns, gh_stack_id stack);
