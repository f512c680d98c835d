// What the fake driver tells the fake CUPTI, in place of NVIDIA's private tables.
#pragma once
#include <cstdint>
#include <ctime>
#include <cuda.h>
#include <memory>
#include <string>

namespace fake {

inline uint64_t realtime_ns()
{
    timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return uint64_t(now.tv_sec) * 1000000000 + now.tv_nsec;
}

enum class Layer { driver, runtime };

struct ApiCall {
    Layer layer;
    uint32_t callback_id;
    const char *name;
    const void *parameters;
    const char *kernel_name = nullptr;
    bool is_inside_runtime = false;
    CUcontext context = nullptr;
    uint32_t context_id = 0, correlation_id = 0;
    CUresult result = CUDA_SUCCESS;
    uint64_t start_ns = 0, correlation_data = 0; // the tool's, from entry to exit
};

enum class MemoryKind { pageable, pinned, device };

struct WorkDescription {
    CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
    std::string kernel_name;
    unsigned grid[3] = {}, block[3] = {};
    unsigned registers = 0, static_shared_bytes = 0, dynamic_shared_bytes = 0, local_bytes = 0;
    size_t size_bytes = 0;
    MemoryKind source = MemoryKind::device, destination = MemoryKind::device;
    uint32_t fill_value = 0;
    bool is_async = true;
};

struct WorkOrigin {
    uint32_t device, context_id, stream_id, correlation_id;
    uint64_t node_id; // 0 outside graphs; its high half is the graph's id
};

// `entered` and `exited` are called without the driver's lock, and the others with it.
struct Tool {
    void (*entered)(ApiCall &call);
    void (*exited)(ApiCall &call);
    // The result, unless it is empty, goes to `work_finished` if the work ever ends.
    std::shared_ptr<void> (*work_queued)(const WorkDescription &work, const WorkOrigin &origin);
    void (*work_finished)(void *ticket, uint64_t start_ns, uint64_t end_ns);
    void (*function_loaded)(uint32_t correlation_id, uint64_t start_ns, uint64_t end_ns);
    void (*node_created)(CUcontext context, CUgraph graph, CUgraphNode node, CUgraphNodeType type);
    void (*node_cloned)(CUcontext context, CUgraph graph, CUgraphNode node, CUgraphNodeType type,
                        CUgraph original_graph, CUgraphNode original_node);
};

// A node's handle holds its id, disguised so that neither passes for the other.
inline CUgraphNode node_handle(uint64_t id)
{
    return reinterpret_cast<CUgraphNode>(~id); // NOLINT(performance-no-int-to-ptr)
}

inline uint64_t node_id(CUgraphNode node)
{
    return ~reinterpret_cast<uint64_t>(node);
}

} // namespace fake

extern "C" {
void fake_attach_tool(const fake::Tool *tool);

// These give 0 for a handle that is not alive.
uint32_t fake_graph_id(CUgraph graph);
uint32_t fake_graph_exec_id(CUgraphExec exec);
uint32_t fake_stream_id(CUstream stream);
}
