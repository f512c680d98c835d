#include "device/cuda/graphs.h"

#include "device/cuda/functions.h"
#include "trace/cupti/collector.h"

struct gh_backend_graph {
    CUgraph source;
    CUgraphExec instance;
    int32_t activity_count; /* how many records a launch should give */
};

gh_status gh_cuda_graph_begin(gh_gpu *gpu, gh_backend_stream *stream, bool numbers_nodes)
{
    GH_TRY(gh_gpu_enter(gpu));
    /* Why CUPTI cannot attach matters only to a trace, which will ask again. */
    bool is_numbered = numbers_nodes && gh_collector_attach(gh_cu.cuda_version) == GH_OK;
    GH_TRY(gh_gpu_check(gpu, gh_cu.capture_begin((CUstream)stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
                        "capture a graph"));
    gpu->is_capturing = true;
    gh_collector_number_nodes(is_numbered);
    return GH_OK;
}

int32_t gh_cuda_graph_node_count(gh_gpu *gpu)
{
    return gh_collector_node_count();
}

static gh_status count_activities(gh_gpu *gpu, gh_backend_graph *graph)
{
    size_t count = 0;
    GH_TRY(gh_gpu_check(gpu, gh_cu.graph_nodes(graph->source, NULL, &count), "list a graph's nodes"));
    if (count == 0)
        return GH_OK;
    CUgraphNode *nodes = calloc(count, sizeof(CUgraphNode));
    if (!nodes)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a graph");
    CUresult result = gh_cu.graph_nodes(graph->source, nodes, &count);
    for (size_t i = 0; i < count && result == CUDA_SUCCESS; i++) {
        CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
        result = gh_cu.node_type(nodes[i], &type);
        graph->activity_count += type == CU_GRAPH_NODE_TYPE_KERNEL || type == CU_GRAPH_NODE_TYPE_MEMCPY ||
                                 type == CU_GRAPH_NODE_TYPE_MEMSET;
    }
    free(nodes);
    return gh_gpu_check(gpu, result, "list a graph's nodes");
}

gh_status gh_cuda_graph_end(gh_gpu *gpu, gh_backend_stream *stream, gh_backend_graph **out)
{
    (void)gh_gpu_enter(gpu); /* Even a dead GPU's capture must end. */
    gh_collector_number_nodes(false);
    gh_backend_graph made = {0};
    gh_status status =
        gh_gpu_check(gpu, gh_cu.capture_end((CUstream)stream, &made.source), "capture a graph");
    gpu->is_capturing = false;
    while (gpu->own_blocks.count > 0)
        gh_cu.deallocate(gpu->own_blocks.items[--gpu->own_blocks.count]);

    if (out && status == GH_OK)
        status = count_activities(gpu, &made);
    if (out && status == GH_OK && !(*out = malloc(sizeof made)))
        status = gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a graph");
    if (out && status == GH_OK) {
        status = gh_gpu_check(gpu, gh_cu.instantiate(&made.instance, made.source, 0), "instantiate a graph");
        **out = made;
        return status;
    }
    if (made.source)
        gh_cu.graph_destroy(made.source);
    return out ? status : GH_OK;
}

gh_status gh_cuda_graph_launch(gh_gpu *gpu, gh_backend_stream *stream, gh_backend_graph *graph)
{
    GH_TRY(gh_gpu_enter(gpu));
    gh_collector_expect_graph(graph->activity_count);
    CUresult result = gh_cu.instance_launch(graph->instance, (CUstream)stream);
    gh_collector_expect_graph(GH_UNKNOWN);
    return gh_gpu_check(gpu, result, "replay a graph");
}

gh_status gh_cuda_graph_update(gh_gpu *gpu, gh_backend_graph *graph, gh_backend_node *node,
                               const gh_function_launch *launch)
{
    GH_TRY(gh_gpu_enter(gpu));
    return gh_cuda_function_update(gpu, graph->instance, (CUgraphNode)node, launch);
}

void gh_cuda_graph_destroy(gh_gpu *gpu, gh_backend_graph *graph)
{
    (void)gh_gpu_enter(gpu);
    if (graph->instance)
        gh_cu.instance_destroy(graph->instance);
    gh_cu.graph_destroy(graph->source);
    free(graph);
}
