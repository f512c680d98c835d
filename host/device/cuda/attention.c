/* Chooses the path for each launch, and keeps the fused plans. */
#include "device/cuda/attention.h"

#include <stdio.h>

enum { OPERANDS = GH_MAX_INPUTS + GH_MAX_OUTPUTS, CHANNEL_GROUP = 8 };

/* A repeatable gradient's workspace may take this part of the GPU's memory, and no more than the bytes that
 * 32 bits can count. The free memory plays no part, so that every run chooses alike. */
enum { WORKSPACE_DIVISOR = 32 };
static const int64_t most_workspace_bytes = INT64_C(1) << 31;

/* All fields have 64 bits, so that the key has no padding. */
typedef struct problem {
    int64_t kernel, dtype, causal, window, bias_dtype, has_lengths;
    int64_t shapes[OPERANDS][4], strides[OPERANDS][4];
} problem;

typedef struct verdict {
    gh_cudnn_attention *plan; /* NULL: refused */
    char reason[];            /* for the refusal, or why the plan is one that does not repeat; else "" */
} verdict;

static void destroy_verdict(void *value)
{
    gh_cudnn_attention_destroy(((verdict *)value)->plan);
    free(value);
}

void gh_attention_close(gh_gpu *gpu)
{
    gh_cache_clear(&gpu->attention_plans, destroy_verdict);
    if (gpu->cudnn)
        gh_dnn.cudnnDestroy(gpu->cudnn);
}

gh_status gh_queue_fused_attention(const gh_queue *queue, const gh_cudnn_attention *plan,
                                   const gh_launch *launch)
{
    gh_array scratch;
    GH_TRY(
        gh_scratch_array(queue, GH_BOOL, 1, (int64_t[]){gh_cudnn_attention_scratch_bytes(plan)}, &scratch));
    CUstreamCaptureMode mode = gh_gpu_begin_setup(queue->gpu); /* cuDNN may set a new stream up. */
    cudnnStatus_t result = gh_dnn.cudnnSetStream(queue->gpu->cudnn, queue->stream);
    gh_status status =
        result == CUDNN_STATUS_SUCCESS
            ? gh_cudnn_attention_run(plan, launch, scratch.data)
            : gh_fail(GH_ERR_DEVICE, "cuDNN cannot use the stream: %s", gh_dnn.cudnnGetErrorString(result));
    gh_gpu_end_setup(queue->gpu, mode);
    return status == GH_OK ? GH_OK : gh_gpu_library_failed(queue->gpu);
}

static gh_status start_cudnn(gh_gpu *gpu, const gh_launch *launch)
{
    GH_TRY(gh_cudnn_load());
    GH_TRY(gh_nvrtc_load());
    const char *obstacle = gh_cudnn_attention_version_obstacle(&gh_dnn, launch);
    if (obstacle) {
        gh_set_error("%s, and %s is %s", obstacle, gh_cudnn_library.path,
                     gh_library_version_text(gh_dnn.cudnnGetVersion()).text);
        return gh_library_advise("--upgrade nvidia-cudnn", gh_library_major_for(gh_cu.cuda_version));
    }
    cudnnStatus_t result = gpu->cudnn ? CUDNN_STATUS_SUCCESS : gh_dnn.cudnnCreate(&gpu->cudnn);
    if (result != CUDNN_STATUS_SUCCESS) {
        gpu->cudnn = NULL;
        return gh_fail(GH_ERR_DEVICE,
                       "cuDNN does not start: %s; gpuhost doctor checks that it fits the driver",
                       gh_dnn.cudnnGetErrorString(result));
    }
    return GH_OK;
}

/* Plans the launch, and keeps the plan only if it agrees with the second path. */
static gh_status make_plan(const gh_queue *queue, const gh_launch *launch, bool repeats,
                           gh_cudnn_attention **plan)
{
    gh_gpu *gpu = queue->gpu;
    const gh_cudnn_target target = {.cudnn = &gh_dnn, .handle = gpu->cudnn};
    int64_t share_bytes = (int64_t)(gpu->total_bytes / WORKSPACE_DIVISOR);
    int64_t most_bytes = share_bytes < most_workspace_bytes ? share_bytes : most_workspace_bytes;
    gh_status status = repeats ? gh_cudnn_attention_plan_repeatable(&target, launch, most_bytes, plan)
                               : gh_cudnn_attention_plan(&target, launch, plan);
    if (status != GH_OK)
        return repeats ? status : gh_fail(GH_ERR_DEVICE, "cuDNN has no plan for it: %s", gh_last_error());
    bool agrees = false;
    status = gh_attention_compare_paths(queue, *plan, launch, &agrees);
    if (status == GH_OK && agrees)
        return GH_OK;
    gh_cudnn_attention_destroy(*plan);
    *plan = NULL;
    return status == GH_OK ? GH_ERR_DEVICE : status;
}

/* Whether the second path could not run either. */
static bool is_fatal(const gh_gpu *gpu, gh_status status)
{
    return status == GH_ERR_HOST_MEMORY || gpu->death[0];
}

/* Prefers a plan whose results repeat. If it settles for another, it says why in `drawback`. */
static gh_status choose_plan(const gh_queue *queue, const gh_launch *launch, gh_cudnn_attention **plan,
                             char drawback[GH_MESSAGE_BYTES])
{
    GH_TRY(start_cudnn(queue->gpu, launch));
    if (launch->kernel == GH_KERNEL_attention_backward) {
        /* Elsewhere cuDNN proposes its Ampere kernels for it, which NVIDIA measured 5 to 22 times as slow on
         * Blackwell. */
        gh_status status = queue->gpu->is_hopper ? make_plan(queue, launch, true, plan)
                                                 : gh_fail(GH_ERR_DEVICE, "the GPU is not a Hopper");
        if (status == GH_OK || is_fatal(queue->gpu, status))
            return status;
        snprintf(drawback, GH_MESSAGE_BYTES, "%s", gh_last_error());
    }
    return make_plan(queue, launch, false, plan);
}

/* A refusal is a verdict too. */
static gh_status judge(const gh_queue *queue, const gh_launch *launch, verdict **out)
{
    gh_cudnn_attention *plan = NULL;
    char drawback[GH_MESSAGE_BYTES] = "";
    queue->scratch->set_aside("(attention check)");
    CUstreamCaptureMode mode = gh_gpu_begin_setup(queue->gpu);
    gh_status status = choose_plan(queue, launch, &plan, drawback);
    gh_gpu_end_setup(queue->gpu, mode);
    queue->scratch->set_aside(NULL);
    if (status != GH_OK && is_fatal(queue->gpu, status))
        return status;

    const char *reason = plan ? drawback : gh_last_error();
    *out = malloc(sizeof **out + strlen(reason) + 1);
    if (!*out) {
        gh_cudnn_attention_destroy(plan);
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for an attention plan");
    }
    (*out)->plan = plan;
    memcpy((*out)->reason, reason, strlen(reason) + 1);
    return GH_OK;
}

static gh_status find_verdict(const gh_queue *queue, const gh_launch *launch, const verdict **out)
{
    const gh_array *bias = &launch->inputs[GH_ATTENTION_MASK];
    problem key = {.kernel = launch->kernel,
                   .dtype = launch->outputs[0].dtype,
                   .causal = gh_cudnn_attention_is_masked(launch),
                   .window = gh_cudnn_attention_has_window(launch) ? launch->attrs.attention.window : -1,
                   .bias_dtype = bias->data ? (int64_t)bias->dtype : -1,
                   .has_lengths = launch->inputs[GH_ATTENTION_LENGTHS].data != NULL};
    for (int i = 0; i < OPERANDS; i++) {
        const gh_array *array = i < GH_MAX_INPUTS ? &launch->inputs[i] : &launch->outputs[i - GH_MAX_INPUTS];
        if (array->data && array->rank == 4) {
            memcpy(key.shapes[i], array->shape, sizeof key.shapes[i]);
            memcpy(key.strides[i], array->stride, sizeof key.strides[i]);
        }
    }
    void **slot = gh_cache_slot(&queue->gpu->attention_plans, &key, sizeof key);
    if (!slot)
        return GH_ERR_HOST_MEMORY;
    verdict *made = *slot;
    if (!made)
        GH_TRY(judge(queue, launch, &made));
    *out = *slot = made;
    return GH_OK;
}

static int input_count(const gh_launch *launch)
{
    return launch->kernel == GH_KERNEL_attention ? 3 : 5;
}

static int output_count(const gh_launch *launch)
{
    return launch->kernel == GH_KERNEL_attention ? 1 : 3;
}

/* cuDNN needs whole groups of channels. Zeros after the last change no score and no result. */
static gh_launch with_padded_shapes(const gh_launch *launch)
{
    gh_launch padded = *launch;
    for (int i = 0; i < input_count(launch) + output_count(launch); i++) {
        gh_array *array =
            i < input_count(launch) ? &padded.inputs[i] : &padded.outputs[i - input_count(launch)];
        array->shape[GH_CHANNEL] = gh_divide_up(array->shape[GH_CHANNEL], CHANNEL_GROUP) * CHANNEL_GROUP;
    }
    gh_attention_shape_extras(launch, &padded);
    return padded;
}

static gh_array without_padding(const gh_array *padded, const gh_array *original)
{
    gh_array part = *padded;
    part.shape[GH_CHANNEL] = original->shape[GH_CHANNEL];
    return part;
}

/* Moves an operand to scratch memory, if it must move or cuDNN cannot use it where it lies. */
static gh_status stand_in(const gh_queue *queue, const gh_array *original, bool is_input, bool must_move,
                          gh_array *padded)
{
    bool has_padding = padded->shape[GH_CHANNEL] != original->shape[GH_CHANNEL];
    if (!must_move && !has_padding && gh_cudnn_attention_takes(original))
        return GH_OK;
    const gh_array wanted = *padded;
    GH_TRY(gh_scratch_array(queue, wanted.dtype, wanted.rank, wanted.shape, padded));
    if (is_input && has_padding)
        GH_TRY(gh_queue_copy(queue, padded, NULL));
    gh_array part = without_padding(padded, original);
    return is_input ? gh_queue_copy(queue, &part, original) : GH_OK;
}

/* Succeeds with a reason, and without results, if cuDNN turns out not to serve. */
static gh_status try_fused(const gh_queue *queue, const gh_launch *launch, gh_launch *padded,
                           const char **reason)
{
    for (int i = 0; i < input_count(launch); i++) {
        /* cuDNN reads whole tiles, and what lies past a length may be NaN. */
        const gh_array *q = gh_attention_q(launch), *input = &launch->inputs[i];
        bool is_cut = launch->inputs[GH_ATTENTION_LENGTHS].data && (input == q + 1 || input == q + 2);
        GH_TRY(stand_in(queue, input, true, is_cut, &padded->inputs[i]));
        if (is_cut)
            GH_TRY(gh_queue_clear_keys(queue, launch, &padded->inputs[i]));
    }
    for (int i = 0; i < output_count(launch); i++)
        GH_TRY(stand_in(queue, &launch->outputs[i], false, false, &padded->outputs[i]));
    gh_array shares;
    GH_TRY(gh_queue_attention_extras(queue, launch, padded, &shares));
    const verdict *found;
    GH_TRY(find_verdict(queue, padded, &found));
    if (!found->plan) {
        *reason = found->reason;
        return GH_OK;
    }
    gh_device_info *info = queue->gpu->info;
    info->ran_fused_attention = true;
    if (found->reason[0] && !info->nondeterministic[0])
        snprintf(info->nondeterministic, sizeof info->nondeterministic,
                 "cuDNN's fused attention_backward (no repeatable plan: %.440s)", found->reason);
    GH_TRY(gh_queue_fused_attention(queue, found->plan, padded));
    for (int i = 0; i < output_count(launch); i++) {
        gh_array part = without_padding(&padded->outputs[i], &launch->outputs[i]);
        if (part.data != launch->outputs[i].data)
            GH_TRY(gh_queue_copy(queue, &launch->outputs[i], &part));
    }
    return gh_queue_attention_gaps(queue, launch, &shares);
}

gh_status gh_queue_attention(const gh_queue *queue, const gh_launch *launch)
{
    gh_device_info *info = queue->gpu->info;
    if (queue->modes.attention != GH_ATTENTION_MATMUL && gh_attention_has_few_queries(launch)) {
        info->ran_fused_attention = true;
        return gh_queue_few_queries(queue, launch);
    }
    if (queue->modes.attention != GH_ATTENTION_MATMUL) {
        gh_launch padded = with_padded_shapes(launch);
        GH_TRY(gh_gpu_read_traits(queue->gpu));
        const char *reason = gh_cudnn_attention_obstacle(&padded);
        if (!reason && queue->gpu->is_hopper)
            reason = gh_cudnn_attention_hopper_obstacle(&padded);
        bool is_suspect = !reason;
        if (!reason)
            GH_TRY(try_fused(queue, launch, &padded, &reason));
        if (!reason)
            return GH_OK;
        if (queue->modes.attention == GH_ATTENTION_FUSED)
            return gh_fail(
                GH_ERR_DEVICE,
                "--attention fused cannot run this, which --attention auto would leave to matmul: %s",
                reason);
        if (!info->attention_reason[0] || (is_suspect && !info->attention_is_suspect)) {
            snprintf(info->attention_reason, sizeof info->attention_reason, "%s", reason);
            info->attention_is_suspect = is_suspect;
        }
    }
    info->ran_matmul_attention = true;
    return gh_queue_attention_by_products(queue, launch);
}
