/* What cuDNN's attention can be given. It plans some graphs that it then computes wrongly, so a successful
 * plan is no substitute for these checks. */
#include "device/cuda/cudnn_attention.h"
#include "device/cuda/cudnn_graph.h"

#include <math.h>

enum { BATCH, HEAD, POSITION, CHANNEL };

enum {
    ALIGNMENT_ELEMENTS = GH_CUDNN_ALIGNMENT_BYTES / sizeof(uint16_t),
    MAX_CHANNELS = 256,
    MAX_GRID_AXIS = 65535,
    MAX_POSITIONS = 1 << 24, /* the window's mask compares positions as floats */
    OLDEST_VERSION = 91002,
    LAST_VERSION_NEEDING_WHOLE_TILES = 91500,
    KEYS_PER_TILE = 128,
};

static bool is_backward(const gh_launch *launch)
{
    return launch->kernel == GH_KERNEL_attention_backward;
}

/* k and v follow. */
static const gh_array *q_of(const gh_launch *launch)
{
    return &launch->inputs[is_backward(launch) ? 1 : 0];
}

static bool is_aligned(const void *address)
{
    return (uintptr_t)address % GH_CUDNN_ALIGNMENT_BYTES == 0;
}

static const char *operands_obstacle(const gh_array *operands, int32_t count, gh_dtype dtype)
{
    for (int32_t i = 0; i < count; i++) {
        int64_t numel = gh_array_numel(&operands[i]);
        if (operands[i].dtype != dtype)
            return "cuDNN's attention needs operands of one type";
        if (numel == 0)
            return "cuDNN has no attention over empty tensors";
        if (numel > INT32_MAX)
            return "cuDNN's attention needs operands of fewer than 2^31 elements";
    }
    return NULL;
}

static const char *shape_obstacle(const gh_launch *launch)
{
    const gh_array *q = q_of(launch), *v = q + 2;
    if (q->shape[CHANNEL] % ALIGNMENT_ELEMENTS != 0 || v->shape[CHANNEL] % ALIGNMENT_ELEMENTS != 0)
        return "cuDNN's attention needs a multiple of 8 channels";
    if (q->shape[CHANNEL] > MAX_CHANNELS || v->shape[CHANNEL] > MAX_CHANNELS)
        return "cuDNN's attention takes at most 256 channels";
    if (q->shape[BATCH] > MAX_GRID_AXIS || q->shape[HEAD] > MAX_GRID_AXIS)
        return "cuDNN's attention takes at most 65535 sequences or heads";
    if (v->shape[POSITION] > MAX_POSITIONS)
        return "cuDNN's attention takes at most 2^24 keys";
    if (v->shape[POSITION] == 1)
        return "cuDNN has no attention over a single key";
    return NULL;
}

const char *gh_cudnn_attention_obstacle(const gh_launch *launch)
{
    bool backward = is_backward(launch);
    gh_dtype dtype = q_of(launch)->dtype;
    if (dtype != GH_BF16 && dtype != GH_F16)
        return "cuDNN has no f32 attention";
    if (launch->attrs.attention.dropout != 0)
        return "cuDNN's dropout would not draw gpuhost's random numbers";
    if (launch->attrs.attention.wants_mask_grad)
        return "the gradient of a mask needs every score in memory";
    const gh_array *bias = &launch->inputs[GH_ATTENTION_MASK];
    if (bias->data && gh_array_numel(bias) > INT32_MAX / 2)
        return "cuDNN's attention needs a mask of fewer than 2^30 elements";
    /* A kernel may mask the scores, and find their maximum, before it scales them. */
    float scale = (float)launch->attrs.attention.scale;
    if (!isnormal(scale) || scale < 0)
        return "cuDNN's attention needs a positive, finite scale";
    if (!is_aligned(backward ? launch->inputs[5].data : launch->outputs[1].data))
        return "cuDNN's attention needs a logsumexp aligned to 16 bytes";

    const char *obstacle = operands_obstacle(launch->inputs, backward ? 5 : 3, dtype);
    if (!obstacle)
        obstacle = operands_obstacle(launch->outputs, backward ? 3 : 1, dtype);
    return obstacle ? obstacle : shape_obstacle(launch);
}

const char *gh_cudnn_attention_version_obstacle(const gh_cudnn *cudnn, const gh_launch *launch)
{
    size_t version = cudnn->cudnnGetVersion();
    const gh_array *k = q_of(launch) + 1;
    if (version < OLDEST_VERSION)
        return "cuDNN's attention has known faults before 9.10.2";
    if (version <= LAST_VERSION_NEEDING_WHOLE_TILES && is_backward(launch) &&
        k->shape[POSITION] % KEYS_PER_TILE != 0)
        return "before 9.15.1, cuDNN's attention gradient needs a multiple of 128 keys";
    return NULL;
}

bool gh_cudnn_attention_has_window(const gh_launch *launch)
{
    const gh_attention_attrs *attrs = &launch->attrs.attention;
    return attrs->has_window && attrs->window < q_of(launch)[1].shape[POSITION] - 1;
}

bool gh_cudnn_attention_is_masked(const gh_launch *launch)
{
    return gh_cudnn_attention_has_window(launch) ||
           (launch->attrs.attention.causal && q_of(launch)->shape[POSITION] > 1);
}

/* A tile's padding has scores of 0, whose weight exp(0 - logsumexp) overflows below a logsumexp of -88.7, and
 * then turns gradients into NaN. The check on random operands never comes near that. NVIDIA's reports of
 * these two cases leave open which releases are free of them, so none is trusted. */
const char *gh_cudnn_attention_hopper_obstacle(const gh_launch *launch)
{
    if (!is_backward(launch))
        return NULL;
    const gh_array *q = q_of(launch), *k = q + 1;
    if (q->shape[POSITION] == 1)
        return "on Hopper, cuDNN's attention gradient can be NaN for a single query";
    if (k->shape[POSITION] % KEYS_PER_TILE == KEYS_PER_TILE / 2 && !gh_cudnn_attention_is_masked(launch))
        return "on Hopper, cuDNN's attention gradient can be NaN for an odd multiple of 64 keys with no mask";
    return NULL;
}

bool gh_cudnn_attention_takes(const gh_array *operand)
{
    if (!is_aligned(operand->data) || operand->stride[CHANNEL] != 1)
        return false;
    int64_t extent = operand->shape[CHANNEL];
    for (int32_t axis = BATCH; axis < CHANNEL; axis++) {
        if (operand->shape[axis] == 1)
            continue;
        if (operand->stride[axis] < operand->shape[CHANNEL] ||
            operand->stride[axis] % ALIGNMENT_ELEMENTS != 0)
            return false;
        extent += (operand->shape[axis] - 1) * operand->stride[axis];
    }
    return extent <= INT32_MAX;
}
