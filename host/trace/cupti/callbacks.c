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

static struct {
    pthread_mutex_t lock;
    gh_intern_table ids;
    GH_LIST(int32_t) orders; /* by the id's number */
} nodes = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* By name, since ids differ between releases and the two APIs. Batched copies give any number of records. */
static call_kind classify(const char *function)
{
    const char *name = function ? function + strspn(function, "_") : ""; /* There is __cudaLaunchKernel. */
    name += starts_with(name, "cuda") ? 4 : starts_with(name, "cu") ? 2 : 0;
    if (starts_with(name, "LaunchKernel") || starts_with(name, "LaunchCooperativeKernel"))
        return CALL_KERNEL;
    if ((starts_with(name, "Memcpy") || starts_with(name, "Memset")) && !strstr(name, "Batch") &&
        !strstr(name, "Peer"))
        return CALL_TRANSFER;
    return starts_with(name, "GraphLaunch") ? CALL_GRAPH : CALL_OTHER;
}

static void on_call(const CUpti_CallbackData *call, const void *into_cupti)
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
        call_kind kind = classify(call->functionName);
        bool has_failed = call->functionReturnValue && *(const int *)call->functionReturnValue != 0;
        if (kind == CALL_OTHER || has_failed || own.has_made_node || call->correlationId == own.settled ||
            (kind == CALL_GRAPH && !own.knows_graph))
            return;
        own.settled = call->correlationId;
        event.kind = GH_EVENT_LAUNCHED;
        event.call.activities = kind == CALL_GRAPH ? own.graph_activities : 1;
        event.call.is_kernel = kind == CALL_KERNEL;
    }
    event.stack = own.stack;
    event.time_ns = gh_clock_ns();
    gh_record(&event);
}

/* The place for a node's order, which starts unknown; NULL without host memory. Needs the lock. */
static int32_t *order_of(uint64_t node_id)
{
    uint32_t number = GH_LIST_GROW(nodes.orders) ? gh_intern(&nodes.ids, &node_id, sizeof node_id) : 0;
    if (number > nodes.orders.count)
        nodes.orders.items[nodes.orders.count++] = GH_UNKNOWN;
    return number ? &nodes.orders.items[number - 1] : NULL;
}

int32_t gh_cupti_node_order(uint64_t node_id)
{
    pthread_mutex_lock(&nodes.lock);
    const int32_t *order = order_of(node_id);
    int32_t found = order ? *order : GH_UNKNOWN;
    pthread_mutex_unlock(&nodes.lock);
    return found;
}

static void set_order(CUgraphNode node, int32_t order)
{
    uint64_t id;
    if (order == GH_UNKNOWN || gh_cupti.cuptiGetGraphNodeId(node, &id) != CUPTI_SUCCESS)
        return;
    pthread_mutex_lock(&nodes.lock);
    int32_t *place = order_of(id);
    if (place)
        *place = order;
    pthread_mutex_unlock(&nodes.lock);
}

/* Instantiating gives every node a new id, and tells of it as a clone. It also reports nodes as created, but
 * numbering is off by then. */
static void on_node(CUpti_CallbackId id, const CUpti_GraphData *graph)
{
    uint64_t original;
    if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED) {
        own.has_made_node = true;
        if (own.numbers_nodes)
            set_order(graph->node, own.node_count++);
    } else if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED &&
               gh_cupti.cuptiGetGraphNodeId(graph->originalNode, &original) == CUPTI_SUCCESS) {
        set_order(graph->node, gh_cupti_node_order(original));
    }
}

void CUPTIAPI gh_cupti_callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                const void *data)
{
    if (domain == CUPTI_CB_DOMAIN_RESOURCE)
        on_node(id, ((const CUpti_ResourceData *)data)->resourceDescriptor);
    else if (gh_recorder_is_capturing())
        on_call(data, __builtin_return_address(0));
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
