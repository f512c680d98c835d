/* Pooling and batch norm. They are kernels of our own, since cuDNN 9 deprecates its plain calls for them, and
 * its graphs for them take only some layouts, types and numbers of channels. */
#include "device/cuda/kernels/image_parameters.h"
#include "device/cuda/launches.h"
#include "device/images.h"

static gh_variant variant_for(const gh_array *arrays, int32_t count)
{
    gh_variant variant = gh_packed_variant(arrays[0].dtype);
    for (int32_t i = 0; i < count; i++)
        variant = gh_variant_with(variant, &arrays[i]);
    return variant;
}

/* The arrays have their channels last, and `written` is one of them. */
static gh_cuda_pool pool_of(const gh_pool_attrs *attrs, const gh_array *image, const gh_array *pooled,
                            const gh_array *written)
{
    gh_cuda_pool p = {.image = gh_operand_of(image),
                      .pooled = gh_operand_of(pooled),
                      .images = image->shape[0],
                      .channels = image->shape[3],
                      .by_channels = written->stride[3] == 1};
    for (int i = 0; i < 2; i++) {
        p.image_extent[i] = image->shape[1 + i];
        p.pooled_extent[i] = pooled->shape[1 + i];
        p.size[i] = attrs->size[i];
        p.stride[i] = attrs->stride[i];
        p.padding[i] = attrs->padding[i];
    }
    return p;
}

static int64_t packs_of(const gh_array *pixels, gh_variant variant)
{
    return gh_array_count(pixels, 0, 3) * gh_packs_in(variant, pixels->shape[3]);
}

gh_status gh_queue_pool2d(const gh_queue *queue, const gh_launch *launch)
{
    const gh_array arrays[] = {gh_array_by_pixels(&launch->inputs[0]),
                               gh_array_by_pixels(&launch->outputs[0])};
    gh_cuda_pool p = pool_of(&launch->attrs.pool, &arrays[0], &arrays[1], &arrays[1]);
    gh_variant variant = variant_for(arrays, 2);
    return GH_QUEUE_KERNEL(queue, pool, launch->kernel == GH_KERNEL_max_pool2d ? "max_pool2d" : "avg_pool2d",
                           variant, gh_grid_for_items(packs_of(&arrays[1], variant), 1), p);
}

gh_status gh_queue_pool2d_backward(const gh_queue *queue, const gh_launch *launch)
{
    bool is_max = launch->kernel == GH_KERNEL_max_pool2d_backward;
    const gh_array arrays[] = {gh_array_by_pixels(&launch->outputs[0]),
                               gh_array_by_pixels(&launch->inputs[0]),
                               is_max ? gh_array_by_pixels(&launch->inputs[1]) : (gh_array){0}};
    gh_cuda_pool p = pool_of(&launch->attrs.pool, &arrays[0], &arrays[1], &arrays[0]);
    gh_variant variant = variant_for(arrays, 3);
    if (is_max) {
        if ((int64_t)p.size[0] * p.size[1] > UINT16_MAX) /* Beside 16-bit values, a winner has 16 bits. */
            variant = GH_VARIANT_ANY;
        int64_t packs = packs_of(&arrays[1], variant);
        int64_t width = variant == GH_VARIANT_ANY ? 1 : GH_CUDA_PACK_BYTES / sizeof(int32_t);
        gh_array winners;
        GH_TRY(gh_scratch_array(queue, GH_I32, 2, (int64_t[]){packs, width}, &winners));
        p.winners = winners.data;
        gh_cuda_pool search = p;
        search.image = gh_operand_of(&arrays[2]);
        search.pooled.data = NULL;
        GH_TRY(GH_QUEUE_KERNEL(queue, pool, "max_pool2d", variant, gh_grid_for_items(packs, 1), search));
    }
    return GH_QUEUE_KERNEL(queue, pool, is_max ? "max_pool2d_backward" : "avg_pool2d_backward", variant,
                           gh_grid_for_items(packs_of(&arrays[0], variant), 1), p);
}

typedef struct norm_work {
    gh_cuda_batch_norm p;
    gh_variant variant;
    gh_grid grid;
} norm_work;

/* The arrays are x, the incoming gradient and what is written, as far as they are present. */
static norm_work norm_work_of(const gh_launch *launch, const gh_array arrays[3])
{
    enum { LEAST_THREAD_PIXELS = 8, WANTED_BLOCKS = 1024 };
    norm_work work = {.p = {.rows = gh_rows_of(arrays), .attrs = launch->attrs.batch_norm},
                      .variant = variant_for(arrays, 3)};
    gh_cuda_batch_norm *p = &work.p;
    for (int i = 0; i < 3; i++)
        p->operands[i] = gh_operand_of(&arrays[i]);
    int64_t packs = gh_packs_in(work.variant, p->rows.length);
    bool by_channels = arrays->stride[arrays->rank - 1] <= arrays->stride[arrays->rank - 2];
    work.grid = gh_grid_for_columns(p->rows.count, packs, by_channels ? GH_CUDA_CHANNEL_THREADS : 1, 0);
    int64_t most_parts = gh_divide_up(WANTED_BLOCKS, work.grid.blocks > 0 ? work.grid.blocks : 1);
    p->parts = p->rows.count / work.grid.threads_y / LEAST_THREAD_PIXELS + 1;
    p->parts = p->parts < most_parts ? p->parts : most_parts;
    work.grid.blocks *= p->parts;
    return work;
}

/* Queues a kernel that makes partial sums, and the one that finishes them. */
static gh_status queue_sums(const gh_queue *queue, norm_work *work, const char *name, const char *finisher)
{
    gh_array partials;
    GH_TRY(gh_scratch_array(queue, GH_I64, 3, (int64_t[]){work->p.parts, work->p.rows.length, 2}, &partials));
    work->p.partials = partials.data;
    GH_TRY(GH_QUEUE_KERNEL(queue, batch_norm, name, work->variant, work->grid, work->p));
    enum { FINISHED_CHANNELS = 8 }; /* by one block */
    gh_grid grid = gh_grid_for_columns(work->p.parts, work->p.rows.length, FINISHED_CHANNELS, 1);
    return GH_QUEUE_KERNEL(queue, batch_norm, finisher, GH_VARIANT_NONE, grid, work->p);
}

gh_status gh_queue_batch_norm_moments(const gh_queue *queue, const gh_launch *launch)
{
    norm_work work = norm_work_of(launch, (gh_array[3]){launch->inputs[0]});
    work.p.statistics = launch->outputs[0].data;
    work.p.mean = gh_operand_of(&launch->outputs[1]);
    work.p.variance = gh_operand_of(&launch->outputs[2]);
    return queue_sums(queue, &work, "batch_norm_moments", "batch_norm_moments_finish");
}

gh_status gh_queue_batch_norm(const gh_queue *queue, const gh_launch *launch)
{
    norm_work work = norm_work_of(launch, (gh_array[3]){launch->inputs[0], {0}, launch->outputs[0]});
    work.p.mean = gh_operand_of(&launch->inputs[1]);
    work.p.variance = gh_operand_of(&launch->inputs[2]);
    work.p.weight = gh_operand_of(&launch->inputs[3]);
    work.p.bias = gh_operand_of(&launch->inputs[4]);
    work.p.statistics = launch->outputs[1].data;
    return GH_QUEUE_KERNEL(queue, batch_norm, "batch_norm", work.variant, work.grid, work.p);
}

gh_status gh_queue_batch_norm_backward(const gh_queue *queue, const gh_launch *launch)
{
    norm_work work =
        norm_work_of(launch, (gh_array[3]){launch->inputs[1], launch->inputs[0], launch->outputs[0]});
    work.p.statistics = launch->inputs[2].data;
    work.p.weight = gh_operand_of(&launch->inputs[3]);
    work.p.weight_grad = launch->outputs[1].data;
    work.p.bias_grad = launch->outputs[2].data;
    GH_TRY(queue_sums(queue, &work, "batch_norm_backward_sums", "batch_norm_backward_finish"));
    return GH_QUEUE_KERNEL(queue, batch_norm, "batch_norm_backward", work.variant, work.grid, work.p);
}
