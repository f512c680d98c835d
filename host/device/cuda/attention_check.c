/* Compares a new fused plan with the second path.
 *
 * The operands are random, since real ones can hide a fault: at a model's first step many gradients are zero.
 * The plan runs at its full size, and the second path checks the batch's last sequence. The memory comes
 * straight from the driver, so that the run's own figures and a graph's pool know nothing of it. */
#include "device/cuda/attention.h"
#include "device/cuda/transfers.h"

#include <math.h>

/* Both paths round weights and results to 8 bits at worst, which leaves errors near 0.4%. The logsumexp is
 * f32 throughout, and it is what shows one key too many or too few among a thousand. */
static const double most_relative_error = 1.5e-2, most_logsumexp_error = 1e-3;

enum { NAN_BYTE = 0xff }; /* repeated, it is a NaN of every float type */

typedef struct own_scratch {
    gh_scratch interface;
    gh_gpu *gpu;
    gh_scratch *outer;
} own_scratch;

static void *take(gh_scratch *interface, int64_t size_bytes)
{
    const own_scratch *scratch = (own_scratch *)interface;
    gh_gpu *gpu = scratch->gpu;
    CUdeviceptr address;
    if (!GH_LIST_GROW(gpu->own_blocks)) {
        gh_set_error("no host memory for the attention check");
        return NULL;
    }
    size_t padded_bytes = (size_t)size_bytes + GH_CUDA_PACK_BYTES;
    CUresult result = gh_cu.allocate(&address, padded_bytes);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
        scratch->outer->make_room(scratch->outer);
        result = gh_cu.allocate(&address, padded_bytes);
    }
    if (gh_gpu_check(gpu, result, "allocate for the check of fused attention") != GH_OK)
        return NULL;
    gpu->own_blocks.items[gpu->own_blocks.count++] = address;
    /* New memory tends to be zero and a pool's is not, so a plan that counted on zeros would pass. */
    result = gh_cu.set_bytes(address, NAN_BYTE, padded_bytes, gpu->own_stream);
    return gh_gpu_check(gpu, result, "set memory") == GH_OK ? gh_pointer_of(address) : NULL;
}

/* During a capture it has to stay until the end. */
static void give_back(gh_scratch *interface)
{
    gh_gpu *gpu = ((own_scratch *)interface)->gpu;
    if (!gpu->is_capturing && gh_cu.stream_synchronize(gpu->own_stream) == CUDA_SUCCESS)
        gh_cu.deallocate(gpu->own_blocks.items[--gpu->own_blocks.count]);
}

/* That of q and k at which scores have a deviation of 1, whatever the scale. */
static double deviation_for(const gh_launch *launch, const gh_array *q)
{
    return 1 / sqrt(launch->attrs.attention.scale * sqrt((double)q->shape[GH_CHANNEL]));
}

/* Moves the array to new memory, with the same strides, and fills that with the normal values of a draw. */
static gh_status make_up(const gh_queue *queue, int64_t number, double deviation, gh_array *array)
{
    int64_t extent = 1;
    for (int32_t axis = 0; axis < array->rank; axis++)
        extent += (array->shape[axis] - 1) * array->stride[axis];
    gh_launch draw = {.kernel = GH_KERNEL_normal, .attrs.generate = {.alpha = deviation, .draw = number}};
    GH_TRY(gh_scratch_array(queue, array->dtype, 1, &extent, &draw.outputs[0]));
    array->data = draw.outputs[0].data;
    return gh_queue_generate(queue, &draw);
}

/* Moves the lengths to new memory, and draws them from `least` up to `most`. */
static gh_status make_up_lengths(const gh_queue *queue, int64_t least, int64_t most, gh_array *lengths)
{
    gh_launch draw = {.kernel = GH_KERNEL_randint,
                      .on_integers = true,
                      .attrs.generate = {.alpha = (double)(most - least + 1), .beta = (double)least}};
    GH_TRY(gh_scratch_array(queue, GH_I32, 1, lengths->shape, &draw.outputs[0]));
    *lengths = draw.outputs[0];
    return gh_queue_generate(queue, &draw);
}

static gh_status make_up_operands(const gh_queue *queue, gh_launch *launch)
{
    int q = launch->kernel == GH_KERNEL_attention ? 0 : 1;
    double deviation = deviation_for(launch, &launch->inputs[q]);
    for (int i = 0; i <= GH_ATTENTION_MASK; i++)
        if (launch->inputs[i].data)
            GH_TRY(make_up(queue, i, i == q || i == q + 1 ? deviation : 1, &launch->inputs[i]));
    for (int i = 0; i < GH_MAX_OUTPUTS; i++)
        if (launch->outputs[i].data)
            GH_TRY(make_up(queue, GH_ATTENTION_MASK + i, 1, &launch->outputs[i]));
    if (!launch->inputs[GH_ATTENTION_LENGTHS].data)
        return GH_OK;
    /* Every query sees a key and, if it can be, some keys are left out. */
    int64_t queries = launch->inputs[q].shape[GH_POSITION], keys = launch->inputs[q + 1].shape[GH_POSITION];
    int64_t least = launch->attrs.attention.causal && queries > keys / 2 ? queries : (keys + 1) / 2;
    GH_TRY(
        make_up_lengths(queue, least, least < keys ? keys - 1 : keys, &launch->inputs[GH_ATTENTION_LENGTHS]));
    return make_up_lengths(queue, queries, queries, &launch->inputs[GH_CUDNN_QUERY_LENGTHS]);
}

static gh_launch last_sequence(const gh_launch *whole)
{
    gh_launch part = *whole;
    int64_t last = whole->outputs[0].shape[GH_BATCH] - 1;
    for (int i = 0; i < GH_MAX_INPUTS + GH_MAX_OUTPUTS; i++) {
        gh_array *array = i < GH_MAX_INPUTS ? &part.inputs[i] : &part.outputs[i - GH_MAX_INPUTS];
        if (array->data) {
            array->data = (char *)array->data + last * array->stride[GH_BATCH] * gh_dtype_size(array->dtype);
            array->shape[GH_BATCH] = 1;
        }
    }
    return part;
}

/* The caller frees *values. */
static gh_status fetch(const gh_queue *queue, const gh_array *array, float **values)
{
    gh_array wide;
    GH_TRY(gh_queue_pack(queue, array, GH_F32, &wide));
    size_t size_bytes = (size_t)gh_array_numel(array) * sizeof **values;
    *values = malloc(size_bytes);
    if (!*values)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for the attention check");
    return gh_transfer_down(queue->gpu, queue->stream, *values, wide.data, size_bytes);
}

/* The gradients of q and k are differences, and where there are only a few rows they can cancel by chance and
 * leave rounding alone. So they are measured against at least the energy that two rows have on average. */
static double least_energy(const gh_launch *launch, int output)
{
    if (launch->kernel == GH_KERNEL_attention || output == 2)
        return 0;
    const gh_array *q = &launch->inputs[1], *v = q + 2;
    double keys = (double)v->shape[GH_POSITION], deviation = deviation_for(launch, q);
    if (launch->attrs.attention.has_window)
        keys = fmin(keys, (double)launch->attrs.attention.window + 1);
    return 2 * (double)v->shape[GH_CHANNEL] / (deviation * deviation * keys);
}

/* The relative error in the Euclidean norm or, for the logsumexp, the largest difference. NaN if any is. */
static gh_status measure(const gh_queue *queue, const gh_array *fused, const gh_array *expected, double least,
                         double *error)
{
    float *a = NULL, *b = NULL;
    gh_status status = fetch(queue, fused, &a);
    if (status == GH_OK)
        status = fetch(queue, expected, &b);
    double differences = 0, energy = 0, largest = 0;
    int64_t count = status == GH_OK ? gh_array_numel(fused) : 0;
    for (int64_t i = 0; i < count; i++) {
        double difference = fabs((double)a[i] - b[i]);
        differences += difference * difference;
        energy += (double)b[i] * b[i];
        largest = difference > largest || isnan(difference) ? difference : largest;
    }
    *error = fused->rank == 4 ? sqrt(differences / fmax(energy, least)) : largest;
    free(a);
    free(b);
    return status;
}

static gh_status compare(const gh_queue *queue, const gh_cudnn_attention *plan, gh_launch launch,
                         bool *agrees)
{
    static const char *const names[][3] = {{"result", "logsumexp"},
                                           {"gradient of q", "gradient of k", "gradient of v"}};
    bool is_backward = launch.kernel == GH_KERNEL_attention_backward;
    GH_TRY(make_up_operands(queue, &launch));
    gh_launch fused = last_sequence(&launch), expected = fused;
    if (is_backward) {
        const gh_array *inputs = fused.inputs;
        gh_launch forward = {.kernel = GH_KERNEL_attention,
                             .inputs = {inputs[1], inputs[2], inputs[3]},
                             .outputs = {inputs[4], inputs[5]},
                             .attrs = launch.attrs};
        forward.inputs[GH_ATTENTION_MASK] = inputs[GH_ATTENTION_MASK];
        forward.inputs[GH_ATTENTION_LENGTHS] = inputs[GH_ATTENTION_LENGTHS];
        GH_TRY(gh_queue_attention_by_products(queue, &forward));
    }
    for (int i = 0; i < 2 + is_backward; i++)
        GH_TRY(gh_scratch_array(queue, fused.outputs[i].dtype, fused.outputs[i].rank, fused.outputs[i].shape,
                                &expected.outputs[i]));
    GH_TRY(gh_queue_attention_by_products(queue, &expected));
    GH_TRY(gh_queue_fused_attention(queue, plan, &launch));
    GH_TRY(gh_queue_attention_gaps(queue, &launch, &(gh_array){0}));

    for (int i = 0; i < 2 + is_backward; i++) {
        double error, limit = fused.outputs[i].rank == 4 ? most_relative_error : most_logsumexp_error;
        GH_TRY(measure(queue, &fused.outputs[i], &expected.outputs[i], least_energy(&launch, i), &error));
        if (!(error <= limit)) {
            gh_set_error("cuDNN %s disagrees with the matmul path on the %s for q of shape %s, by %.2g where "
                         "%.2g is allowed; try another release of cuDNN",
                         gh_library_version_text(gh_dnn.cudnnGetVersion()).text, names[is_backward][i],
                         gh_shape_text(&launch.inputs[is_backward]).text, error, limit);
            return GH_OK;
        }
    }
    *agrees = true;
    return GH_OK;
}

gh_status gh_attention_compare_paths(const gh_queue *queue, const gh_cudnn_attention *plan,
                                     const gh_launch *launch, bool *agrees)
{
    gh_gpu *gpu = queue->gpu;
    own_scratch scratch = {
        {.take = take, .take_for_library = take, .give_back = give_back}, gpu, queue->scratch};
    *agrees = gh_cu.checker && gh_cu.checker->samples_blocks(); /* There would be nothing to compare. */
    if (*agrees)
        return GH_OK;
    /* cuDNN's handle and plans must not be in use on two streams at once. A capture has begun idle. */
    if (!gpu->is_capturing)
        GH_TRY(gh_gpu_check(gpu, gh_cu.stream_synchronize(queue->stream), "wait"));
    gh_status status =
        compare(&(gh_queue){.gpu = gpu, .stream = gpu->own_stream, .scratch = &scratch.interface}, plan,
                *launch, agrees);
    CUresult result = gh_cu.stream_synchronize(gpu->own_stream);
    while (!gpu->is_capturing && gpu->own_blocks.count > 0) /* Freeing waits for the whole GPU. */
        gh_cu.deallocate(gpu->own_blocks.items[--gpu->own_blocks.count]);
    return status == GH_OK ? gh_gpu_check(gpu, result, "wait") : status;
}
