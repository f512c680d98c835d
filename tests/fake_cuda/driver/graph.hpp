// Graphs, as capture builds them.
#pragma once
#include "event.hpp"

namespace fake {

struct Node {
    CUgraphNodeType type;
    WorkPointer work;             // with its arguments frozen
    std::shared_ptr<Event> event; // instead, for an external record or wait
    std::vector<CUgraphNode> dependencies;
};

uint32_t next_graph_id();

struct Graph : Resource {
    uint32_t id = next_graph_id();
    CUgraph handle = nullptr;
    bool is_in_capture = false;
    std::vector<Node> nodes; // each after its dependencies

    CUgraphNode node(size_t index) const { return node_handle(uint64_t(id) << 32 | index); }
    static uint32_t index_of(CUgraphNode node) { return uint32_t(node_id(node)); }
};

std::shared_ptr<Graph> create_graph();
void destroy_graph(const Graph &graph);

// For later launches. The node is one of the graph that was instantiated, which must still be alive.
void replace_work(CUgraphExec exec, CUgraphNode node, WorkPointer work);

} // namespace fake
