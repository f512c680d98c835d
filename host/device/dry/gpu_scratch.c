/* What the launches of device/cuda take as scratch memory, from their shapes alone. A build without CUDA
 * needs this too. Buffers of a few bytes for each block of threads are left out. */
#include "device/dry/dry.h"
#include "device/layout.h"

#include <string.h>

enum { BATCH, HEAD, POSITION, CHANNEL };

static int64_t parts_of(int64_t count, int64_t part)
{
    return (count + part - 1) / part;
}

static int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t bytes_of(const gh_array *array)
{
    return gh_array_numel(array) * gh_dtype_size(array->dtype);
}

/* An operand is packed unless one stride walks its batch, and a factor's matrices lie by rows or columns. */
static int64_t packing_bytes(const gh_array *array, bool is_factor)
{
    gh_array merged = *array;
    bool is_walked = !array->data || gh_arrays_coalesce((gh_array *[]){&merged}, 1, 0, array->rank - 2) <= 1;
    if (!is_walked || !is_factor)
        return is_walked ? 0 : bytes_of(array);
    const int64_t *size = array->shape + array->rank - 2, *stride = array->stride + array->rank - 2;
    for (int inner = 0, outer = 1; inner < 2; inner++, outer--)
        if ((stride[inner] == 1 || size[inner] == 1) && (stride[outer] >= size[inner] || size[outer] == 1))
            return 0;
    return bytes_of(array);
}

/* Packed copies of every operand, and a block of scores. `q` is followed by k and v. */
static int64_t attention_by_products_bytes(const gh_launch *launch, const gh_array *q, bool is_backward)
{
    enum { MOST_QUERIES = 256, LEAST_QUERIES = 8, MOST_SCORES = 1 << 26, KEY_GRAIN = 8 };
    int64_t heads = gh_array_count(q, BATCH, POSITION), keys = q[1].shape[POSITION], queries = MOST_QUERIES;
    while (queries > LEAST_QUERIES && heads * queries > MOST_SCORES / keys)
        queries /= 2;
    queries = smaller(queries, q->shape[POSITION]);
    if (launch->attrs.attention.has_window && !launch->inputs[GH_ATTENTION_LENGTHS].data &&
        launch->attrs.attention.window < keys - queries - KEY_GRAIN)
        keys = launch->attrs.attention.window + queries + KEY_GRAIN;
    int64_t scores = heads * queries * parts_of(keys, KEY_GRAIN) * KEY_GRAIN * (4 + gh_dtype_size(q->dtype));
    int64_t packed = bytes_of(q) + bytes_of(q + 1) + bytes_of(q + 2) + bytes_of(&launch->outputs[0]);
    int64_t gradients = bytes_of(&launch->inputs[0]) + 4 * (gh_array_numel(q + 1) + gh_array_numel(q + 2));
    return is_backward ? packed + 2 * scores + gradients : packed + scores;
}

/* On Hopper the gradient repeats, by keeping the scores' gradients of as many sequences as a limit allows.
 * Otherwise it adds up q's gradient in floats. */
static int64_t fused_gradient_bytes(const gh_device_info *gpu, const gh_array *q)
{
    enum {
        TILE_QUERIES = 64,
        TILE_KEYS = 128,
        TILE_BYTES = TILE_QUERIES * TILE_KEYS * 2,
        MEMORY_DIVISOR = 32
    };
    int64_t row_sums = 4 * gh_array_count(q, HEAD, CHANNEL), batch = q->shape[BATCH];
    int64_t each = q->shape[HEAD] * parts_of(q->shape[POSITION], TILE_QUERIES) *
                   parts_of(q[1].shape[POSITION], TILE_KEYS) * TILE_BYTES;
    int64_t most = smaller(gpu->capacity_bytes / MEMORY_DIVISOR, INT64_C(1) << 31);
    if (strncmp(gpu->details, "sm_9", 4) == 0 && each <= most)
        return parts_of(batch, parts_of(batch, most / each)) * (each + row_sums);
    return batch * row_sums + 8 * gh_array_numel(q);
}

/* cuDNN's bias for a mask, and its copies of k and v for key lengths. */
static int64_t extras_bytes(const gh_launch *launch, const gh_array *q)
{
    const gh_array *mask = &launch->inputs[GH_ATTENTION_MASK];
    bool has_lengths = launch->inputs[GH_ATTENTION_LENGTHS].data;
    int64_t total = has_lengths ? bytes_of(q + 1) + bytes_of(q + 2) : 0;
    if (!mask->data)
        return total;
    if (launch->kernel == GH_KERNEL_attention_backward && mask->dtype != GH_BOOL)
        total += bytes_of(&launch->inputs[0]);
    int64_t rows = (mask->stride[BATCH] || has_lengths ? mask->shape[BATCH] : 1) *
                   (mask->stride[HEAD] ? mask->shape[HEAD] : 1) * mask->shape[POSITION];
    return total + rows * mask->shape[CHANNEL] * (mask->dtype == GH_BOOL || mask->dtype == q->dtype ? 2 : 4);
}

static int64_t attention_bytes(const gh_device_info *gpu, const gh_launch *launch)
{
    enum { CHANNEL_GROUP = 8, MOST_CHANNELS = 256, FEW_QUERIES = 4, PART_KEYS = 128 };
    const gh_attention_attrs *attrs = &launch->attrs.attention;
    bool is_backward = launch->kernel == GH_KERNEL_attention_backward;
    const gh_array *q = &launch->inputs[is_backward];
    if (gh_array_numel(q) == 0 || gh_array_numel(q + 1) == 0)
        return 0;
    bool may_fuse =
        launch->modes.attention != GH_ATTENTION_MATMUL && attrs->dropout == 0 && !attrs->wants_mask_grad;
    if (may_fuse && !is_backward && q->shape[POSITION] <= FEW_QUERIES &&
        q->shape[CHANNEL] * gh_dtype_size(q->dtype) <= 2 * (int64_t)MOST_CHANNELS)
        return 4 * gh_array_count(q, BATCH, CHANNEL) * parts_of(q[1].shape[POSITION], PART_KEYS) *
               (q[2].shape[CHANNEL] + 2);
    if (!may_fuse || q->dtype == GH_F32 || q->shape[CHANNEL] > MOST_CHANNELS)
        return attention_by_products_bytes(launch, q, is_backward);

    int64_t total = extras_bytes(launch, q) + (is_backward ? fused_gradient_bytes(gpu, q) : 0);
    for (int i = 0; i < GH_MAX_INPUTS + GH_MAX_OUTPUTS; i++) {
        gh_array array = i < GH_MAX_INPUTS ? launch->inputs[i] : launch->outputs[i - GH_MAX_INPUTS];
        if (array.data && array.rank == 4 && i != GH_ATTENTION_MASK &&
            (array.shape[CHANNEL] % CHANNEL_GROUP || array.stride[CHANNEL] != 1)) {
            array.shape[CHANNEL] = parts_of(array.shape[CHANNEL], CHANNEL_GROUP) * CHANNEL_GROUP;
            total += bytes_of(&array);
        }
    }
    return total;
}

int64_t gh_dry_gpu_scratch_bytes(const gh_device_info *gpu, const gh_launch *launch)
{
    const gh_array *inputs = launch->inputs;
    switch (launch->kernel) {
    case GH_KERNEL_matmul:
        return packing_bytes(&inputs[0], true) + packing_bytes(&inputs[1], true) +
               packing_bytes(&inputs[2], false);
    case GH_KERNEL_attention:
    case GH_KERNEL_attention_backward:
        return attention_bytes(gpu, launch);
    case GH_KERNEL_cross_entropy:
        return launch->attrs.loss.reduction == GH_REDUCE_NONE ? 0 : 4 * gh_array_numel(&inputs[1]);
    case GH_KERNEL_index_add:
        return 4 * (3 * launch->outputs[0].shape[0] + 2 * gh_array_numel(&inputs[1]));
    default:
        return 0;
    }
}
