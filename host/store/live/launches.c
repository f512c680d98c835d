#include "store/live/launches.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Calls and graph nodes are kept in rings, so memory is bounded. A launch whose slot is taken while its work
 * is still awaited, as by a loop that polls an event, moves to a second ring, where only another such launch
 * can displace it. An activity whose call or node is gone counts as unattributed. */
enum { CALLS = 1 << 18, NODES = 1 << 19 };

struct gh_launch_node {
    gh_owner owner;
    gh_cost cost;
};

struct gh_launch_call {
    gh_launch_node origin;
    int64_t id; /* 0: an empty slot */
    int64_t first_node;
    uint32_t correlation;
    int32_t node_count, awaited, received;
    bool has_row;
};

static const gh_launch_node no_origin = {{GH_NULL, GH_NULL, GH_NULL, GH_NULL}, {GH_UNKNOWN, GH_UNKNOWN}};

static gh_launch_call *find_in(gh_launch_call *ring, uint32_t correlation)
{
    gh_launch_call *call = ring ? &ring[correlation % CALLS] : NULL;
    return call && call->id && call->correlation == correlation ? call : NULL;
}

static gh_launch_call *find_call(const gh_launches *launches, uint32_t correlation)
{
    gh_launch_call *call = find_in(launches->calls, correlation);
    return call ? call : find_in(launches->overdue, correlation);
}

static bool add_call(gh_launches *launches, gh_launch_trail *trail, gh_owner owner, const gh_event *event)
{
    if (!launches->calls && !(launches->calls = calloc(CALLS, sizeof *launches->calls)))
        return false;
    if (find_call(launches, event->call.correlation)) /* An outer call goes on after an inner one. */
        return true;
    gh_launch_call *call = &launches->calls[event->call.correlation % CALLS];
    if (call->received < call->awaited) {
        if (!launches->overdue && !(launches->overdue = calloc(CALLS, sizeof *launches->overdue)))
            return false;
        launches->overdue[call->correlation % CALLS] = *call;
    }
    *call = (gh_launch_call){
        {owner, no_origin.cost}, ++launches->call_count, .correlation = event->call.correlation};
    if (event->call.is_graph) {
        call->first_node = trail->first_node;
        call->node_count = (int32_t)trail->node_count;
        trail->node_count = 0;
    }
    return true;
}

static bool add_node(gh_launches *launches, gh_launch_trail *trail, gh_owner owner, const gh_event *event)
{
    if (!launches->nodes && !(launches->nodes = calloc(NODES, sizeof *launches->nodes)))
        return false;
    if (trail->node_count++ == 0)
        trail->first_node = launches->node_count;
    launches->nodes[launches->node_count++ % NODES] = (gh_launch_node){owner, event->cost};
    return true;
}

/* An activity can overtake the end of its own call. */
static void await(gh_launches *launches, gh_launch_trail *trail, const gh_event *event)
{
    gh_launch_call *call = find_call(launches, event->call.correlation);
    if (!call)
        return;
    call->awaited = event->call.activities;
    launches->counts.launched += call->awaited;
    launches->counts.recorded += call->received < call->awaited ? call->received : call->awaited;
    if (event->call.is_kernel) {
        trail->last_kernel = call->correlation;
        trail->kernel_count++;
    }
}

bool gh_launches_add_event(gh_launches *launches, gh_launch_trail *trail, gh_owner owner,
                           const gh_event *event)
{
    if (event->kind == GH_EVENT_API_CALL)
        return add_call(launches, trail, owner, event);
    if (event->kind == GH_EVENT_GRAPH_NODE)
        return add_node(launches, trail, owner, event);
    if (event->kind == GH_EVENT_LAUNCHED) {
        await(launches, trail, event);
        return true;
    }
    /* How a cost divides among several kernels is not known. */
    gh_launch_call *only = trail->kernel_count == 1 ? find_call(launches, trail->last_kernel) : NULL;
    if (only)
        only->origin.cost = event->cost;
    trail->kernel_count = 0;
    return true;
}

static gh_launch_node origin_of(const gh_launches *launches, const gh_launch_call *call,
                                const gh_activity *activity)
{
    if (!call || (!activity->graph_node && call->node_count == 0))
        return call ? call->origin : no_origin;
    if (activity->node_ranges) {
        gh_launch_node origin = call->origin;
        origin.owner.site_id =
            gh_site_find_chain(launches->writer, origin.owner.site_id, activity->node_ranges);
        return origin;
    }
    int64_t node = call->first_node + activity->node_order;
    if (activity->node_order >= 0 && activity->node_order < call->node_count &&
        launches->node_count - node <= NODES)
        return launches->nodes[node % NODES];
    gh_launch_node unknown = no_origin;
    unknown.owner.range_id = call->origin.owner.range_id;
    unknown.owner.stack_id = call->origin.owner.stack_id;
    return unknown;
}

/* Such as "[64,1,1]". */
static gh_name dimensions_name(const int32_t *sizes)
{
    char text[48];
    snprintf(text, sizeof text, "[%d,%d,%d]", sizes[0], sizes[1], sizes[2]);
    return gh_name_intern(text);
}

static void add_gpu_work(gh_launches *launches, gh_launch_call *call, const gh_activity *activity)
{
    if (call)
        launches->counts.recorded += ++call->received <= call->awaited;
    if (activity->kind == GH_ACTIVITY_UNFINISHED) {
        char count[24];
        snprintf(count, sizeof count, "%" PRId64, ++launches->unfinished_count);
        gh_run_file_set(launches->writer->file, "unfinished_launches", count);
        return;
    }
    launches->counts.untimed += !activity->is_timed;
    if (!activity->is_timed)
        return;
    gh_launch_node origin = origin_of(launches, call, activity);
    bool is_kernel = activity->kind == GH_ACTIVITY_KERNEL;
    gh_kernel_row row = {.api_call_id = call ? call->id : GH_NULL,
                         .name_id = activity->name,
                         .process = launches->process,
                         .device = activity->device,
                         .stream = activity->stream,
                         .grid_id = is_kernel ? dimensions_name(activity->grid) : 0,
                         .block_id = is_kernel ? dimensions_name(activity->block) : 0,
                         .registers = activity->registers,
                         .shared_bytes = activity->amount,
                         .graph_node = activity->graph_node ? activity->graph_node : GH_NULL,
                         .flops = gh_known_or_null(origin.cost.flops),
                         .bytes = is_kernel ? gh_known_or_null(origin.cost.bytes) : activity->amount,
                         .start_ns = activity->start_ns - launches->origin_ns,
                         .end_ns = activity->end_ns - launches->origin_ns};
    gh_device_work_write(launches->writer, &origin.owner, row, is_kernel,
                         activity->is_pageable ? gh_name_intern("memory pageable") : 0);
    launches->last_kernel.id = is_kernel ? launches->writer->kernel_count : 0;
}

/* A driver call inside a runtime call may have a record of its own, and would count that time twice. */
static void add_host_work(gh_launches *launches, gh_launch_call *call, const gh_activity *activity)
{
    bool is_call = activity->kind == GH_ACTIVITY_API_CALL;
    if (!activity->is_timed || (is_call && call && call->has_row))
        return;
    if (is_call && call)
        call->has_row = true;
    gh_api_call_row row = {.id = GH_NULL,
                           .name_id = activity->name,
                           .process = launches->process,
                           .thread = activity->thread ? activity->thread : GH_NULL,
                           .start_ns = activity->start_ns - launches->origin_ns,
                           .end_ns = activity->end_ns - launches->origin_ns};
    if (is_call)
        row.id = call ? call->id : ++launches->call_count;
    gh_host_work_write(launches->writer->file, call ? &call->origin.owner : &gh_no_owner, row);
}

static void add_line(gh_launches *launches, const gh_activity *activity)
{
    const gh_access_counts *accesses = &activity->line.accesses;
    gh_line_count_row row = {.kernel_id = launches->last_kernel.id,
                             .position = launches->last_kernel.line_count++,
                             .file_id = activity->name,
                             .line = activity->line.number > 0 ? activity->line.number : GH_NULL,
                             .text_id = activity->line.text,
                             .instructions = activity->line.instructions,
                             .sectors = accesses->sectors,
                             .ideal_sectors = accesses->ideal_sectors,
                             .wavefronts = accesses->wavefronts,
                             .ideal_wavefronts = accesses->ideal_wavefronts,
                             .divergent_branches = activity->line.divergent_branches};
    gh_run_file_add_line_count(launches->writer->file, &row);
}

void gh_launches_add_activity(gh_launches *launches, const gh_activity *activity, int64_t capture_start_ns)
{
    if (activity->kind == GH_ACTIVITY_LINE) {
        if (launches->last_kernel.id)
            add_line(launches, activity);
        return;
    }
    launches->last_kernel.id = launches->last_kernel.line_count = 0;
    gh_launch_call *call = find_call(launches, activity->correlation);
    if (activity->kind == GH_ACTIVITY_DROPPED)
        launches->counts.dropped += activity->amount;
    else if (activity->kind == GH_ACTIVITY_CLOCK_STEP)
        launches->counts.clock_step_ns += llabs(activity->amount);
    else if (activity->kind == GH_ACTIVITY_FAILURE)
        gh_run_file_set(launches->writer->file, "tracing_failure", gh_name_text(activity->name));
    else if (!call && activity->is_timed && activity->start_ns < capture_start_ns)
        return;
    else if (activity->kind == GH_ACTIVITY_API_CALL || activity->kind == GH_ACTIVITY_OVERHEAD)
        add_host_work(launches, call, activity);
    else
        add_gpu_work(launches, call, activity);
}

void gh_launches_clear(gh_launches *launches)
{
    free(launches->calls);
    free(launches->overdue);
    free(launches->nodes);
}
