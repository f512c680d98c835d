/* API calls and graph nodes, as they happen. */
#include "base/intern.h"
#include "trace/cupti/collector.h"
#include "trace/cupti/parts.h"
#include "trace/recorder.h"
#include "trace/unwind.h"

#include <pthread.h>

typedef enum call_kind { CALL_OTHER, CALL_KERNEL, CALL_TRANSFER, CALL_GRAPH } call_kind;

/* A runtime call and the driver call inside it share a correlation id, and count as one. */
static _Thread_local struct {
    uint32_t announced, settled; /* the latest ids that have their API_CALL and LAUNCHED */
    gh_stack_id stack;           /* of the announced call */
    bool has_made_node;          /* the current call is being captured, not run */
    bool numbers_nodes;
    int32_t node_count;
    int32_t graph_activities;
    bool knows_graph;
} own;

typedef struct node_note {
    int32_t order;
    gh_name ranges;
} node_note;

static const node_note no_note = {GH_UNKNOWN, 0};

static struct {
    pthread_mutex_t lock;
    gh_intern_table ids;
    GH_LIST(node_note) notes; /* by the id's number */
} nodes = {.lock = PTHREAD_MUTEX_INITIALIZER};

gh_call_watcher gh_cupti_watcher;

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static const char *bare_name(const CUpti_CallbackData *call)
{
    const char *name = call->functionName ? call->functionName : "";
    name += strspn(name, "_"); /* There is __cudaLaunchKernel. */
    return name + (starts_with(name, "cuda") ? 4 : starts_with(name, "cu") ? 2 : 0);
}

static bool has_failed(const CUpti_CallbackData *call)
{
    return call->functionReturnValue && *(const int *)call->functionReturnValue != 0;
}

/* By name, since ids differ between releases and the two APIs. Batched copies give any number of records. */
static call_kind classify(const char *name)
{
    if (starts_with(name, "LaunchKernel") || starts_with(name, "LaunchCooperativeKernel"))
        return CALL_KERNEL;
    if ((starts_with(name, "Memcpy") || starts_with(name, "Memset")) && !strstr(name, "Batch") &&
        !strstr(name, "Peer"))
        return CALL_TRANSFER;
    return starts_with(name, "GraphLaunch") ? CALL_GRAPH : CALL_OTHER;
}

static void on_call(CUpti_CallbackDomain domain, CUpti_CallbackId id, const CUpti_CallbackData *call,
                    const void *into_cupti)
{
    gh_event event = {.call = {.correlation = call->correlationId}};
    if (call->callbackSite == CUPTI_API_ENTER) {
        if (call->correlationId == own.announced)
            return;
        own.announced = call->correlationId;
        own.has_made_node = false;
        own.stack = gh_unwind_beyond(into_cupti);
        event.kind = GH_EVENT_API_CALL;
        event.call.is_graph = own.knows_graph;
    } else {
        call_kind kind = classify(bare_name(call));
        if (kind == CALL_OTHER || has_failed(call) || own.has_made_node ||
            call->correlationId == own.settled ||
            (kind == CALL_GRAPH && !own.knows_graph && !gh_cupti_watcher.on_call) ||
            (kind == CALL_TRANSFER && gh_cupti_is_empty_copy(domain, id, call->functionParams)))
            return;
        own.settled = call->correlationId;
        event.kind = GH_EVENT_LAUNCHED;
        /* Of another program's graph, all that is known is that it has some work. */
        event.call.activities = kind == CALL_GRAPH && own.knows_graph ? own.graph_activities : 1;
        event.call.is_kernel = kind == CALL_KERNEL;
    }
    event.stack = own.stack;
    event.time_ns = gh_clock_ns();
    gh_record(&event);
}

/* The slot for what is known of a node, which starts as nothing; NULL without host memory. Needs the lock.
 */
static node_note *note_slot(uint64_t node_id)
{
    uint32_t number = GH_LIST_GROW(nodes.notes) ? gh_intern(&nodes.ids, &node_id, sizeof node_id) : 0;
    if (number > nodes.notes.count)
        nodes.notes.items[nodes.notes.count++] = no_note;
    return number ? &nodes.notes.items[number - 1] : NULL;
}

static node_note note_of(uint64_t node_id)
{
    pthread_mutex_lock(&nodes.lock);
    const node_note *slot = note_slot(node_id);
    node_note found = slot ? *slot : no_note;
    pthread_mutex_unlock(&nodes.lock);
    return found;
}

void gh_cupti_describe_node(gh_activity *activity)
{
    node_note note = activity->graph_node ? note_of((uint64_t)activity->graph_node) : no_note;
    activity->node_order = note.order;
    activity->node_ranges = note.ranges;
    if (activity->graph_node && !note.ranges && gh_cupti_watcher.ranges_of_node)
        activity->node_ranges = gh_name_intern("");
}

static void keep_note(CUgraphNode node, node_note note)
{
    uint64_t id;
    if ((note.order == GH_UNKNOWN && !note.ranges) ||
        gh_cupti.cuptiGetGraphNodeId(node, &id) != CUPTI_SUCCESS)
        return;
    pthread_mutex_lock(&nodes.lock);
    node_note *slot = note_slot(id);
    if (slot)
        *slot = note;
    pthread_mutex_unlock(&nodes.lock);
}

/* Instantiating gives every node a new id, and tells of it as a clone. It also reports nodes as created, but
 * the capture is over by then. */
static void on_node(CUpti_CallbackId id, const CUpti_GraphData *graph)
{
    uint64_t original;
    if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED) {
        own.has_made_node = true;
        gh_name ranges = gh_cupti_watcher.ranges_of_node ? gh_cupti_watcher.ranges_of_node() : 0;
        keep_note(graph->node, (node_note){own.numbers_nodes ? own.node_count++ : GH_UNKNOWN, ranges});
    } else if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED &&
               gh_cupti.cuptiGetGraphNodeId(graph->originalNode, &original) == CUPTI_SUCCESS) {
        keep_note(graph->node, note_of(original));
    }
}

static bool is_reset(CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    return domain == CUPTI_CB_DOMAIN_RUNTIME_API ? id == CUPTI_RUNTIME_TRACE_CBID_cudaDeviceReset_v3020
                                                 : id == CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxReset_v2;
}

void CUPTIAPI gh_cupti_callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                const void *data)
{
    if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
        on_node(id, ((const CUpti_ResourceData *)data)->resourceDescriptor);
        return;
    }
    if (domain == CUPTI_CB_DOMAIN_STATE && id == CUPTI_CBID_STATE_FATAL_ERROR)
        gh_cupti_note_failure(data);
    if (domain != CUPTI_CB_DOMAIN_DRIVER_API && domain != CUPTI_CB_DOMAIN_RUNTIME_API)
        return;
    const CUpti_CallbackData *call = data;
    bool is_entry = call->callbackSite == CUPTI_API_ENTER;
    if (is_entry && is_reset(domain, id)) /* The device's records would go with its context. */
        gh_cupti.cuptiActivityFlushAll(0);
    if (gh_cupti_watcher.on_call && (is_entry || !has_failed(call)))
        gh_cupti_watcher.on_call(bare_name(call), is_entry, call->correlationId);
    if (gh_recorder_is_capturing())
        on_call(domain, id, call, __builtin_return_address(0));
}

void gh_collector_number_nodes(bool is_on)
{
    own.numbers_nodes = is_on;
    own.node_count = 0;
}

int32_t gh_collector_node_count(void)
{
    return own.node_count;
}

void gh_collector_expect_graph(int32_t activities)
{
    own.graph_activities = activities;
    own.knows_graph = activities != GH_UNKNOWN;
}
