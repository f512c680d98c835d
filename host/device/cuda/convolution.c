/* Brings a convolution's operands into one layout, and keeps cuDNN's plans. */
#include "device/cuda/convolution.h"

#include "device/cuda/cudnn_convolution.h"
#include "device/cuda/launches.h"

#include <stdio.h>

/* A workspace may take this part of the GPU's memory. The free memory plays no part, so that every run
 * chooses alike. */
enum { WORKSPACE_DIVISOR = 16 };

static void destroy_plan(void *plan)
{
    gh_cudnn_graph_release(plan);
    free(plan);
}

void gh_convolution_close(gh_gpu *gpu)
{
    gh_cache_clear(&gpu->convolution_plans, destroy_plan);
}

static gh_status start_cudnn(gh_gpu *gpu)
{
    GH_TRY(gh_cudnn_load());
    (void)gh_nvrtc_load(); /* Without it, cuDNN still has its compiled engines. */
    cudnnHandle_t handle = gpu->cudnn;
    cudnnStatus_t result = handle ? CUDNN_STATUS_SUCCESS : gh_dnn.cudnnCreate(&handle);
    if (result != CUDNN_STATUS_SUCCESS)
        return gh_fail(GH_ERR_DEVICE, "convolutions need cuDNN, which does not start: %s; run gpuhost doctor",
                       gh_dnn.cudnnGetErrorString(result));
    gpu->cudnn = handle;
    return gh_gpu_read_traits(gpu);
}

static gh_status make_plan(const gh_queue *queue, const gh_convolution *convolution, void **out)
{
    gh_gpu *gpu = queue->gpu;
    GH_TRY(start_cudnn(gpu));
    gh_cudnn_graph *plan = malloc(sizeof *plan);
    if (!plan)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a convolution's plan");
    gh_cudnn_graph_init(plan, &(gh_cudnn_target){.cudnn = &gh_dnn, .handle = gpu->cudnn});
    gh_cudnn_convolution_build(plan, convolution);

    const gh_array *input = &convolution->arrays[GH_CONVOLUTION_INPUT];
    const gh_array *weight = &convolution->arrays[GH_CONVOLUTION_WEIGHT];
    gh_cudnn_demands demands = {queue->modes.tf32, (int64_t)(gpu->total_bytes / WORKSPACE_DIVISOR)};
    bool repeats = true;
    if (gh_cudnn_convolution_plan(plan, input->dtype, demands, &repeats) != GH_OK) {
        gh_set_error("cuDNN has no plan for a convolution of %s %s with %s: %s", gh_dtype_name(input->dtype),
                     gh_shape_text(input).text, gh_shape_text(weight).text, gh_last_error());
        destroy_plan(plan);
        return GH_ERR_DEVICE;
    }
    if (!repeats && !gpu->info->nondeterministic[0])
        snprintf(gpu->info->nondeterministic, sizeof gpu->info->nondeterministic,
                 "cuDNN's convolution with a weight of %.100s (it has no repeatable engine)",
                 gh_shape_text(weight).text);
    *out = plan;
    return GH_OK;
}

static gh_status run_dense(const gh_queue *queue, const gh_cudnn_graph *plan, const gh_convolution *dense,
                           void *workspace)
{
    void *arguments[GH_CONVOLUTION_ROLES];
    for (int role = 0; role < GH_CONVOLUTION_ROLES; role++)
        arguments[role] = dense->arrays[role].data;
    cudnnStatus_t result = gh_dnn.cudnnSetStream(queue->gpu->cudnn, queue->stream);
    if (result != CUDNN_STATUS_SUCCESS)
        return gh_fail(GH_ERR_DEVICE, "cuDNN cannot use the stream: %s", gh_dnn.cudnnGetErrorString(result));
    return gh_cudnn_graph_run(plan, arguments, workspace);
}

static gh_status queue_dense(const gh_queue *queue, const gh_convolution *dense, bool by_pixels)
{
    gh_gpu *gpu = queue->gpu;
    gh_convolution_key key = gh_convolution_key_of(dense, by_pixels + 2 * queue->modes.tf32);
    void **plan = gh_cache_slot(&gpu->convolution_plans, &key, sizeof key);
    if (!plan)
        return GH_ERR_HOST_MEMORY;
    CUstreamCaptureMode mode = gh_gpu_begin_setup(gpu);
    gh_status status = *plan ? GH_OK : make_plan(queue, dense, plan);
    gh_gpu_end_setup(gpu, mode);
    GH_TRY(status);

    const gh_cudnn_graph *graph = *plan;
    void *workspace = queue->scratch->take_for_library(queue->scratch, graph->workspace_bytes);
    if (!workspace)
        return gpu->death[0] ? GH_ERR_DEVICE : GH_ERR_DEVICE_MEMORY;
    mode = gh_gpu_begin_setup(gpu); /* cuDNN may set a new stream up, or load a kernel. */
    status = run_dense(queue, graph, dense, workspace);
    gh_gpu_end_setup(gpu, mode);
    return status == GH_OK ? GH_OK : gh_gpu_library_failed(gpu);
}

static gh_status copy_images(const gh_queue *queue, gh_array to, gh_array from)
{
    gh_arrays_flatten((gh_array *[]){&to, &from}, 2);
    return gh_queue_copy(queue, &to, &from);
}

static gh_status add_bias(const gh_queue *queue, const gh_array *result, const gh_array *bias)
{
    gh_launch add = {.kernel = GH_KERNEL_add, .inputs = {*result, *result}, .outputs = {*result}};
    gh_array *arrays[] = {&add.outputs[0], &add.inputs[0], &add.inputs[1]}, *spread = arrays[2];
    memset(spread->stride, 0, sizeof spread->stride);
    spread->data = bias->data;
    spread->stride[GH_IMAGE_CHANNEL] = bias->stride[0];
    gh_arrays_flatten(arrays, 3);
    return gh_queue_formula(queue, &add);
}

gh_status gh_queue_conv2d(const gh_queue *queue, const gh_launch *launch)
{
    const gh_array *output = &launch->outputs[0], *bias = &launch->inputs[2];
    if (launch->inputs[0].shape[GH_IMAGE_BATCH] == 0) /* The weight's gradient is then an empty sum. */
        return gh_queue_copy(queue, output, NULL);
    const gh_convolution given = gh_convolution_of(launch);
    gh_convolution dense = gh_convolution_for_cudnn(&given);
    for (gh_convolution_role role = 0; role < GH_CONVOLUTION_ROLES; role++) {
        gh_array *array = &dense.arrays[role], room;
        if (array->data)
            continue;
        GH_TRY(gh_scratch_array(queue, array->dtype, GH_IMAGE_RANK, array->shape, &room));
        array->data = room.data;
        if (role != given.written)
            GH_TRY(copy_images(queue, *array, given.arrays[role]));
    }
    GH_TRY(queue_dense(queue, &dense, gh_convolution_is_channels_last(&given)));
    if (dense.arrays[given.written].data != output->data)
        GH_TRY(copy_images(queue, *output, dense.arrays[given.written]));
    return bias->data ? add_bias(queue, output, bias) : GH_OK;
}
