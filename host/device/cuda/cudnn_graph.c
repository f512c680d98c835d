#include "device/cuda/cudnn_graph.h"

#include <assert.h>

enum { SCRATCH_ALIGNMENT_BYTES = 256, MAX_ENGINE_CONFIGS = 16 };

static const cudnnDataType_t accumulator_type = CUDNN_DATA_FLOAT;

void gh_cudnn_graph_init(gh_cudnn_graph *graph, const gh_cudnn_target *target)
{
    *graph = (gh_cudnn_graph){.target = *target, .pool.cudnn = target->cudnn};
}

void gh_cudnn_graph_release(gh_cudnn_graph *graph)
{
    gh_cudnn_release(&graph->pool, 0);
}

gh_cudnn_layout gh_cudnn_row_major(cudnnDataType_t type, int64_t batch, int64_t heads, int64_t rows,
                                   int64_t columns)
{
    return (gh_cudnn_layout){
        type, {batch, heads, rows, columns}, {heads * rows * columns, rows * columns, columns, 1}};
}

gh_cudnn_layout gh_cudnn_transposed(gh_cudnn_layout layout)
{
    const int64_t *shape = layout.shape, *stride = layout.stride;
    return (gh_cudnn_layout){
        layout.type, {shape[0], shape[1], shape[3], shape[2]}, {stride[0], stride[1], stride[3], stride[2]}};
}

/* A tensor with no binding is virtual. */
static gh_cudnn_tensor add_tensor(gh_cudnn_graph *graph, gh_cudnn_layout layout,
                                  const gh_cudnn_binding *binding, bool by_value)
{
    int64_t id = ++graph->tensor_count, alignment_bytes = GH_CUDNN_ALIGNMENT_BYTES;
    bool is_virtual = !binding;
    if (binding) {
        assert(graph->binding_count < GH_CUDNN_MAX_BINDINGS);
        graph->bound_ids[graph->binding_count] = id;
        graph->bindings[graph->binding_count++] = *binding;
    }
    cudnnBackendDescriptor_t descriptor =
        GH_CUDNN_MAKE(&graph->pool, CUDNN_BACKEND_TENSOR_DESCRIPTOR,
                      {CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &layout.type},
                      {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, GH_CUDNN_RANK, layout.shape},
                      {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, GH_CUDNN_RANK, layout.stride},
                      {CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1, &id},
                      {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, 1, &alignment_bytes},
                      {CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual, &is_virtual},
                      {CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, by_value, &by_value});
    return (gh_cudnn_tensor){.descriptor = descriptor, .layout = layout};
}

static gh_cudnn_tensor add_scalar(gh_cudnn_graph *graph, cudnnDataType_t type,
                                  const gh_cudnn_binding *binding)
{
    return add_tensor(graph, gh_cudnn_row_major(type, 1, 1, 1, 1), binding, true);
}

gh_cudnn_tensor gh_cudnn_argument(gh_cudnn_graph *graph, int32_t slot, gh_cudnn_layout layout)
{
    return add_tensor(graph, layout, &(gh_cudnn_binding){GH_CUDNN_IN_ARGUMENT, .slot = slot}, false);
}

gh_cudnn_tensor gh_cudnn_float_argument(gh_cudnn_graph *graph, int32_t slot)
{
    return add_scalar(graph, CUDNN_DATA_FLOAT, &(gh_cudnn_binding){GH_CUDNN_IN_ARGUMENT, .slot = slot});
}

gh_cudnn_tensor gh_cudnn_float_constant(gh_cudnn_graph *graph, float value)
{
    return add_scalar(graph, CUDNN_DATA_FLOAT, &(gh_cudnn_binding){GH_CUDNN_IN_CONSTANT, .real = value});
}

gh_cudnn_tensor gh_cudnn_int_constant(gh_cudnn_graph *graph, int32_t value)
{
    return add_scalar(graph, CUDNN_DATA_INT32, &(gh_cudnn_binding){GH_CUDNN_IN_CONSTANT, .integer = value});
}

gh_cudnn_tensor gh_cudnn_scratch(gh_cudnn_graph *graph, const int64_t shape[GH_CUDNN_RANK])
{
    gh_cudnn_layout layout = gh_cudnn_row_major(CUDNN_DATA_FLOAT, shape[0], shape[1], shape[2], shape[3]);
    gh_cudnn_binding binding = {GH_CUDNN_IN_SCRATCH, .offset_bytes = graph->scratch_tensor_bytes};
    int64_t size_bytes = shape[0] * layout.stride[0] * (int64_t)sizeof(float);
    graph->scratch_tensor_bytes +=
        (size_bytes + SCRATCH_ALIGNMENT_BYTES - 1) / SCRATCH_ALIGNMENT_BYTES * SCRATCH_ALIGNMENT_BYTES;
    return add_tensor(graph, layout, &binding, false);
}

gh_cudnn_tensor gh_cudnn_virtual(gh_cudnn_graph *graph, gh_cudnn_layout layout)
{
    return add_tensor(graph, layout, NULL, false);
}

static void add_operation(gh_cudnn_graph *graph, cudnnBackendDescriptor_t operation)
{
    assert(graph->operation_count < GH_CUDNN_MAX_OPERATIONS);
    graph->operations[graph->operation_count++] = operation;
}

gh_cudnn_tensor gh_cudnn_pointwise(gh_cudnn_graph *graph, gh_cudnn_formula formula, gh_cudnn_tensor result)
{
    bool has_axis = formula.mode == CUDNN_POINTWISE_GEN_INDEX;
    float factor = 1;
    cudnnBackendDescriptor_t settings =
        GH_CUDNN_MAKE(&graph->pool, CUDNN_BACKEND_POINTWISE_DESCRIPTOR,
                      {CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, 1, &formula.mode},
                      {CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, 1, &formula.math_type},
                      {CUDNN_ATTR_POINTWISE_AXIS, CUDNN_TYPE_INT64, has_axis, &formula.axis});
    add_operation(graph,
                  GH_CUDNN_MAKE(&graph->pool, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR,
                                gh_cudnn_link(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, &settings),
                                gh_cudnn_link(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, &formula.x.descriptor),
                                gh_cudnn_link(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, &result.descriptor),
                                gh_cudnn_link(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, &formula.b.descriptor),
                                gh_cudnn_link(CUDNN_ATTR_OPERATION_POINTWISE_TDESC, &formula.t.descriptor),
                                {CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, CUDNN_TYPE_FLOAT, 1, &factor},
                                {CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, CUDNN_TYPE_FLOAT, 1, &factor}));
    return result;
}

gh_cudnn_tensor gh_cudnn_matmul(gh_cudnn_graph *graph, gh_cudnn_tensor a, gh_cudnn_tensor b,
                                gh_cudnn_tensor result)
{
    cudnnBackendDescriptor_t settings =
        GH_CUDNN_MAKE(&graph->pool, CUDNN_BACKEND_MATMUL_DESCRIPTOR,
                      {CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &accumulator_type});
    add_operation(
        graph, GH_CUDNN_MAKE(&graph->pool, CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR,
                             gh_cudnn_link(CUDNN_ATTR_OPERATION_MATMUL_ADESC, &a.descriptor),
                             gh_cudnn_link(CUDNN_ATTR_OPERATION_MATMUL_BDESC, &b.descriptor),
                             gh_cudnn_link(CUDNN_ATTR_OPERATION_MATMUL_CDESC, &result.descriptor),
                             gh_cudnn_link(CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC, &a.used_rows),
                             gh_cudnn_link(CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC, &b.used_columns),
                             gh_cudnn_link(CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC, &a.used_columns),
                             gh_cudnn_link(CUDNN_ATTR_OPERATION_MATMUL_DESC, &settings)));
    result.used_rows = a.used_rows;
    result.used_columns = b.used_columns;
    return result;
}

gh_cudnn_tensor gh_cudnn_reduce(gh_cudnn_graph *graph, cudnnReduceTensorOp_t reduction, gh_cudnn_tensor x,
                                gh_cudnn_tensor result)
{
    cudnnBackendDescriptor_t settings =
        GH_CUDNN_MAKE(&graph->pool, CUDNN_BACKEND_REDUCTION_DESCRIPTOR,
                      {CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &accumulator_type},
                      {CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, 1, &reduction});
    add_operation(graph,
                  GH_CUDNN_MAKE(&graph->pool, CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR,
                                gh_cudnn_link(CUDNN_ATTR_OPERATION_REDUCTION_DESC, &settings),
                                gh_cudnn_link(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, &x.descriptor),
                                gh_cudnn_link(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, &result.descriptor)));
    return result;
}

gh_cudnn_tensor gh_cudnn_reshape(gh_cudnn_graph *graph, gh_cudnn_tensor x, gh_cudnn_tensor result)
{
    add_operation(graph,
                  GH_CUDNN_MAKE(&graph->pool, CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR,
                                gh_cudnn_link(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, &x.descriptor),
                                gh_cudnn_link(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, &result.descriptor)));
    return result;
}

/* Fills `configs`, best first, and returns their number. With none, the pool has failed. */
static int64_t propose_engines(gh_cudnn_graph *graph, cudnnBackendDescriptor_t configs[MAX_ENGINE_CONFIGS])
{
    gh_cudnn_pool *pool = &graph->pool;
    const gh_cudnn_target *target = &graph->target;
    cudnnBackendHeurMode_t mode = CUDNN_HEUR_MODE_A;
    cudnnBackendDescriptor_t operations = GH_CUDNN_MAKE(
        pool, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
        {CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, graph->operation_count,
         graph->operations},
        {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, target->handle != NULL, &target->handle});
    cudnnBackendDescriptor_t heuristics =
        GH_CUDNN_MAKE(pool, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
                      gh_cudnn_link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, &operations),
                      {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode},
                      gh_cudnn_link(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, &target->device_properties));

    const char *subject = "CUDNN_ATTR_ENGINEHEUR_RESULTS";
    int64_t capacity = gh_cudnn_get(pool, heuristics, subject, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                    CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, NULL);
    if (capacity > MAX_ENGINE_CONFIGS)
        capacity = MAX_ENGINE_CONFIGS;
    for (int64_t i = 0; i < capacity; i++)
        configs[i] =
            gh_cudnn_create(pool, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, "CUDNN_BACKEND_ENGINECFG_DESCRIPTOR");
    int64_t count = 0;
    if (capacity > 0)
        count = gh_cudnn_get(pool, heuristics, subject, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                             CUDNN_TYPE_BACKEND_DESCRIPTOR, capacity, configs);
    if (count == 0)
        gh_cudnn_check(pool, CUDNN_STATUS_NOT_SUPPORTED, "cudnnBackendGetAttribute", subject);
    return count < capacity ? count : capacity;
}

gh_status gh_cudnn_graph_plan(gh_cudnn_graph *graph)
{
    gh_cudnn_pool *pool = &graph->pool;
    cudnnBackendDescriptor_t configs[MAX_ENGINE_CONFIGS] = {0};
    int64_t count = propose_engines(graph, configs);
    int32_t kept = pool->count;
    for (int64_t i = 0; i < count && !graph->plan; i++) {
        gh_cudnn_release(pool, kept);
        pool->status = GH_OK; /* Only the last engine's refusal is reported. */
        graph->plan = GH_CUDNN_MAKE(
            pool, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
            gh_cudnn_link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, &configs[i]),
            gh_cudnn_link(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, &graph->target.device_properties));
    }
    gh_cudnn_get(pool, graph->plan, "CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE",
                 CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &graph->workspace_bytes);
    return pool->status;
}

static const void *address_of(const gh_cudnn_binding *binding, void *const *arguments, const char *scratch)
{
    switch (binding->place) {
    case GH_CUDNN_IN_ARGUMENT:
        return arguments[binding->slot];
    case GH_CUDNN_IN_SCRATCH:
        return scratch + binding->offset_bytes;
    default:
        return &binding->real;
    }
}

gh_status gh_cudnn_graph_run(const gh_cudnn_graph *graph, void *const *arguments, void *scratch)
{
    const void *addresses[GH_CUDNN_MAX_BINDINGS];
    for (int64_t i = 0; i < graph->binding_count; i++)
        addresses[i] = address_of(&graph->bindings[i], arguments, scratch);
    void *workspace = scratch ? (char *)scratch + graph->scratch_tensor_bytes : NULL;

    gh_cudnn_pool pool = {.cudnn = graph->target.cudnn};
    cudnnBackendDescriptor_t pack = GH_CUDNN_MAKE(
        &pool, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
        {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &workspace},
        {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, graph->binding_count, addresses},
        {CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, graph->binding_count, graph->bound_ids});
    if (pool.status == GH_OK)
        gh_cudnn_check(&pool, pool.cudnn->cudnnBackendExecute(graph->target.handle, graph->plan, pack),
                       "cudnnBackendExecute", "CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR");
    gh_cudnn_release(&pool, 0);
    return pool.status;
}
