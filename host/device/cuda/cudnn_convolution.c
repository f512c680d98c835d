#include "device/cuda/cudnn_convolution.h"

#include <string.h>

enum { MAX_ENGINE_CONFIGS = 128 };

/* cuDNN names the same things differently in each of the three operations. */
typedef struct operation_names {
    cudnnBackendDescriptorType_t type;
    cudnnBackendAttributeName_t input, weight, result, settings, alpha, beta;
} operation_names;

#define NAMES(type, prefix, input, weight, result)                                                           \
    {                                                                                                        \
        CUDNN_BACKEND_OPERATION_CONVOLUTION_##type##_DESCRIPTOR, prefix##input, prefix##weight,              \
            prefix##result, prefix##CONV_DESC, prefix##ALPHA, prefix##BETA                                   \
    }
static const operation_names operations[GH_CONVOLUTION_ROLES] = {
    [GH_CONVOLUTION_RESULT] = NAMES(FORWARD, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_, X, W, Y),
    [GH_CONVOLUTION_INPUT] = NAMES(BACKWARD_DATA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_, DX, W, DY),
    [GH_CONVOLUTION_WEIGHT] = NAMES(BACKWARD_FILTER, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_, X, DW, DY),
};

/* cuDNN takes the number of groups from the channels of the input and of the weight. */
static cudnnBackendDescriptor_t make_settings(gh_cudnn_pool *pool, const gh_convolution_attrs *attrs)
{
    const cudnnDataType_t accumulator = CUDNN_DATA_FLOAT;
    const cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
    const int64_t axes = 2, stride[] = {attrs->stride[0], attrs->stride[1]};
    const int64_t padding[] = {attrs->padding[0], attrs->padding[1]};
    const int64_t dilation[] = {attrs->dilation[0], attrs->dilation[1]};
    return GH_CUDNN_MAKE(pool, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
                         {CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &accumulator},
                         {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1, &mode},
                         {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, 1, &axes},
                         {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, axes, padding},
                         {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, axes, padding},
                         {CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, axes, dilation},
                         {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, axes, stride});
}

void gh_cudnn_convolution_build(gh_cudnn_graph *graph, const gh_convolution *convolution)
{
    cudnnBackendDescriptor_t tensors[GH_CONVOLUTION_ROLES];
    for (int32_t role = 0; role < GH_CONVOLUTION_ROLES; role++) {
        const gh_array *array = &convolution->arrays[role];
        gh_cudnn_layout layout = {.type = array->dtype == GH_F32   ? CUDNN_DATA_FLOAT
                                          : array->dtype == GH_F16 ? CUDNN_DATA_HALF
                                                                   : CUDNN_DATA_BFLOAT16};
        memcpy(layout.shape, array->shape, sizeof layout.shape);
        memcpy(layout.stride, array->stride, sizeof layout.stride);
        tensors[role] = gh_cudnn_argument(graph, role, layout).descriptor;
    }
    const operation_names *names = &operations[convolution->written];
    cudnnBackendDescriptor_t settings = make_settings(&graph->pool, &convolution->attrs);
    const float alpha = 1, beta = 0;
    const gh_cudnn_attribute attributes[] = {gh_cudnn_link(names->input, &tensors[GH_CONVOLUTION_INPUT]),
                                             gh_cudnn_link(names->weight, &tensors[GH_CONVOLUTION_WEIGHT]),
                                             gh_cudnn_link(names->result, &tensors[GH_CONVOLUTION_RESULT]),
                                             gh_cudnn_link(names->settings, &settings),
                                             {names->alpha, CUDNN_TYPE_FLOAT, 1, &alpha},
                                             {names->beta, CUDNN_TYPE_FLOAT, 1, &beta}};
    graph->operations[graph->operation_count++] = gh_cudnn_make(
        &graph->pool, names->type, "a convolution", attributes, sizeof attributes / sizeof *attributes);
}

#define NOTE(name) (UINT64_C(1) << CUDNN_NUMERICAL_NOTE_##name)

/* One bit for each numerical note of a configuration's engine. */
static uint64_t notes_of(gh_cudnn_pool *pool, cudnnBackendDescriptor_t config)
{
    enum { MAX_NOTES = 64 };
    cudnnBackendNumericalNote_t notes[MAX_NOTES];
    cudnnBackendDescriptor_t engine = gh_cudnn_create(pool, CUDNN_BACKEND_ENGINE_DESCRIPTOR, "an engine");
    gh_cudnn_get(pool, config, "an engine", CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                 &engine);
    int64_t count = gh_cudnn_get(pool, engine, "an engine's notes", CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                 CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT, notes);
    uint64_t bits = 0;
    for (int64_t i = 0; i < count && i < CUDNN_NUMERICAL_NOTE_TYPE_COUNT; i++)
        bits |= UINT64_C(1) << notes[i] % MAX_NOTES;
    return bits;
}

typedef struct search {
    gh_cudnn_graph *graph;
    cudnnBackendDescriptor_t operations;
    uint64_t refused_notes, found_notes;
    int64_t most_workspace_bytes;
} search;

static bool try_config(search *state, cudnnBackendDescriptor_t config)
{
    gh_cudnn_graph *graph = state->graph;
    gh_cudnn_pool *pool = &graph->pool;
    state->found_notes = notes_of(pool, config);
    if (state->found_notes & state->refused_notes)
        return false;
    const gh_cudnn_target *target = &graph->target;
    graph->plan = GH_CUDNN_MAKE(
        pool, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
        gh_cudnn_link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, &config),
        {CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, target->handle != NULL, &target->handle},
        gh_cudnn_link(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, &target->device_properties));
    gh_cudnn_get(pool, graph->plan, "the workspace", CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                 CUDNN_TYPE_INT64, 1, &graph->workspace_bytes);
    return pool->status == GH_OK && graph->workspace_bytes <= state->most_workspace_bytes;
}

/* Drops what an attempt made. The message of its failure, if it had one, stays. */
static void back_out(gh_cudnn_pool *pool, int32_t kept)
{
    gh_cudnn_release(pool, kept);
    pool->status = GH_OK;
}

static bool try_heuristics(search *state, cudnnBackendHeurMode_t mode)
{
    gh_cudnn_pool *pool = &state->graph->pool;
    const int32_t before = pool->count;
    cudnnBackendDescriptor_t configs[MAX_ENGINE_CONFIGS];
    cudnnBackendDescriptor_t heuristics = GH_CUDNN_MAKE(
        pool, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
        {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode},
        gh_cudnn_link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, &state->operations),
        gh_cudnn_link(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, &state->graph->target.device_properties));
    int64_t room = gh_cudnn_get(pool, heuristics, "the engines", CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, NULL);
    room = room < MAX_ENGINE_CONFIGS ? room : MAX_ENGINE_CONFIGS;
    for (int64_t i = 0; i < room; i++)
        configs[i] = gh_cudnn_create(pool, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, "an engine");
    int64_t count = room == 0 ? 0
                              : gh_cudnn_get(pool, heuristics, "the engines", CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                             CUDNN_TYPE_BACKEND_DESCRIPTOR, room, configs);
    const int32_t with_configs = pool->count;
    for (int64_t i = 0; i < count && i < room; i++) {
        if (try_config(state, configs[i]))
            return true;
        back_out(pool, with_configs);
    }
    back_out(pool, before);
    return false;
}

gh_status gh_cudnn_convolution_plan(gh_cudnn_graph *graph, gh_dtype dtype, gh_cudnn_demands demands,
                                    bool *repeats)
{
    const gh_cudnn_target *target = &graph->target;
    search state = {.graph = graph, .most_workspace_bytes = demands.most_workspace_bytes};
    state.operations = GH_CUDNN_MAKE(
        &graph->pool, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
        {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, target->handle != NULL, &target->handle},
        {CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, graph->operations});
    GH_TRY(graph->pool.status);

    /* Tensor cores round f32 inputs to TF32. */
    const uint64_t rounds_inputs =
        NOTE(DOWN_CONVERT_INPUTS) | (dtype == GH_F32 && !demands.allows_tf32 ? NOTE(TENSOR_CORE) : 0);
    const uint64_t is_inexact = NOTE(REDUCED_PRECISION_REDUCTION) | NOTE(FFT) | NOTE(WINOGRAD);
    const uint64_t refusals[] = {rounds_inputs | is_inexact | NOTE(NONDETERMINISTIC),
                                 rounds_inputs | NOTE(NONDETERMINISTIC), rounds_inputs};
    gh_set_error("no engine has the precision and the workspace that are asked for");
    for (size_t i = 0; i < sizeof refusals / sizeof *refusals; i++) {
        state.refused_notes = refusals[i];
        if (try_heuristics(&state, CUDNN_HEUR_MODE_A) || try_heuristics(&state, CUDNN_HEUR_MODE_FALLBACK)) {
            *repeats = !(state.found_notes & NOTE(NONDETERMINISTIC));
            return GH_OK;
        }
    }
    return GH_ERR_DEVICE;
}
