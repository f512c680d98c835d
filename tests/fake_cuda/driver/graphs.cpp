// Instantiating, launching and looking into graphs.
#include "capture.hpp"

#include <queue>

namespace fake {
namespace {

// A copy of the graph under a new id, and so with new node ids.
struct GraphExec : Graph {
    std::vector<uint32_t> order;
    Mark last_launch;
    uint32_t source_id = 0;
};

Handles<CUgraph, Graph> graph_handles("graph");
Handles<CUgraphExec, GraphExec> exec_handles("executable graph");

// Of the nodes that may run, the last captured goes first: the order that a missing edge likes least.
std::vector<uint32_t> running_order(const std::vector<Node> &nodes)
{
    std::vector<std::vector<uint32_t>> dependants(nodes.size());
    std::vector<size_t> awaited(nodes.size());
    std::priority_queue<uint32_t> ready;
    for (uint32_t index = 0; index < nodes.size(); index++) {
        for (CUgraphNode dependency : nodes[index].dependencies)
            dependants[Graph::index_of(dependency)].push_back(index);
        awaited[index] = nodes[index].dependencies.size();
        if (awaited[index] == 0)
            ready.push(index);
    }
    std::vector<uint32_t> order;
    while (!ready.empty()) {
        order.push_back(ready.top());
        ready.pop();
        for (uint32_t dependant : dependants[order.back()])
            if (--awaited[dependant] == 0)
                ready.push(dependant);
    }
    return order;
}

std::shared_ptr<Graph> finished_graph(CUgraph handle)
{
    std::shared_ptr<Graph> graph = graph_handles.get(handle);
    if (graph->is_in_capture)
        refuse(CUDA_ERROR_ILLEGAL_STATE, "the graph is still being captured");
    return graph;
}

CUgraphExec instantiate(const Graph &graph)
{
    auto exec = std::make_shared<GraphExec>();
    exec->handle = reinterpret_cast<CUgraph>(next_handle_value()); // NOLINT(performance-no-int-to-ptr)
    exec->source_id = graph.id;
    exec->nodes = graph.nodes;
    exec->order = running_order(graph.nodes);
    if (const Tool *tool = attached_tool())
        for (size_t index = 0; index < graph.nodes.size(); index++) {
            CUcontext context = exec->context->handle();
            CUgraphNodeType type = graph.nodes[index].type;
            tool->node_created(context, exec->handle, exec->node(index), type);
            tool->node_cloned(context, exec->handle, exec->node(index), type, graph.handle,
                              graph.node(index));
        }
    return exec_handles.add(exec);
}

void launch_graph(GraphExec &exec, Stream &stream)
{
    forbid_capture_of(stream);
    enqueue(stream, nullptr, {exec.last_launch}); // Launches of one graph never overlap.
    for (uint32_t index : exec.order) {
        const Node &node = exec.nodes[index];
        if (node.type == CU_GRAPH_NODE_TYPE_EVENT_RECORD)
            enqueue_record(stream, *node.event);
        else if (node.type == CU_GRAPH_NODE_TYPE_WAIT_EVENT)
            enqueue(stream, nullptr, {node.event->latest.mark});
        else
            enqueue(stream, node.work, {}, node_id(exec.node(index)));
    }
    exec.last_launch = stream.end();
}

auto &graphs_by_id = *new std::map<uint32_t, CUgraph>;

} // namespace

uint32_t next_graph_id()
{
    static uint32_t last;
    return ++last;
}

std::shared_ptr<Graph> create_graph()
{
    auto graph = std::make_shared<Graph>();
    graphs_by_id[graph->id] = graph->handle = graph_handles.add(graph);
    return graph;
}

void destroy_graph(const Graph &graph)
{
    graphs_by_id.erase(graph.id);
    graph_handles.remove(graph.handle);
}

void replace_work(CUgraphExec handle, CUgraphNode node, WorkPointer work)
{
    std::shared_ptr<GraphExec> exec = exec_handles.get(handle);
    uint32_t index = Graph::index_of(node);
    if (node_id(node) >> 32 != exec->source_id || !graphs_by_id.count(exec->source_id) ||
        index >= exec->nodes.size() || exec->nodes[index].type != work->type)
        refuse(CUDA_ERROR_INVALID_VALUE, "%p is no such node of the live graph that was instantiated",
               static_cast<void *>(node));
    exec->nodes[index].work = std::move(work);
}

} // namespace fake

using namespace fake;

CUresult cuGraphDestroy(CUgraph handle)
{
    return CALL(cuGraphDestroy, handle)(Needs::driver, [&] { destroy_graph(*finished_graph(handle)); });
}

CUresult cuGraphGetNodes(CUgraph handle, CUgraphNode *nodes, size_t *count)
{
    return CALL(cuGraphGetNodes, handle, nodes, count)(Needs::driver, [&] {
        std::shared_ptr<Graph> graph = graph_handles.get(handle);
        size_t room = nodes ? output(count) : 0, size = graph->nodes.size();
        for (size_t index = 0; index < room; index++)
            nodes[index] = index < size ? graph->node(index) : nullptr;
        output(count) = nodes ? std::min(room, size) : size;
    });
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType *type)
{
    return CALL(cuGraphNodeGetType, node, type)(Needs::driver, [&] {
        auto found = graphs_by_id.find(node_id(node) >> 32);
        std::shared_ptr<Graph> graph =
            found == graphs_by_id.end() ? nullptr : graph_handles.find(found->second);
        if (!graph || Graph::index_of(node) >= graph->nodes.size())
            refuse(CUDA_ERROR_INVALID_VALUE, "%p is not a node of a live graph", static_cast<void *>(node));
        output(type) = graph->nodes[Graph::index_of(node)].type;
    });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *exec, CUgraph graph, unsigned long long flags)
{
    return CALL(cuGraphInstantiateWithFlags, exec, graph, flags)(Needs::context, [&] {
        // The upload flag belongs to cuGraphInstantiateWithParams alone.
        check_flags(flags, CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH |
                               CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY);
        forbid_unsafe_call();
        output(exec) = instantiate(*finished_graph(graph));
    });
}

CUresult cuGraphUpload(CUgraphExec exec, CUstream stream)
{
    return CALL(cuGraphUpload, exec, stream)(Needs::context, [&] {
        exec_handles.get(exec);
        forbid_capture_of(*stream_of(stream));
    });
}

CUresult cuGraphLaunch(CUgraphExec exec, CUstream stream)
{
    return CALL(cuGraphLaunch, exec,
                stream)(Needs::context, [&] { launch_graph(*exec_handles.get(exec), *stream_of(stream)); });
}

// Launches that are queued still run.
CUresult cuGraphExecDestroy(CUgraphExec exec)
{
    return CALL(cuGraphExecDestroy, exec)(Needs::driver, [&] {
        exec_handles.get(exec);
        forbid_unsafe_call();
        exec_handles.remove(exec);
    });
}

uint32_t fake_graph_id(CUgraph handle)
{
    std::lock_guard lock(driver_lock());
    std::shared_ptr<Graph> graph = graph_handles.find(handle);
    return graph ? graph->id : 0;
}

uint32_t fake_graph_exec_id(CUgraphExec handle)
{
    std::lock_guard lock(driver_lock());
    std::shared_ptr<GraphExec> exec = exec_handles.find(handle);
    return exec ? exec->id : 0;
}
