/* Softmax and the norms. */
#include "device/cuda/launches.h"

enum { WARP_THREADS = 32 };

static const gh_array absent = {0};

static gh_status queue_row_work(const gh_queue *queue, const gh_launch *launch, const char *name,
                                const gh_array *x, const gh_array *other, const gh_array *weight,
                                const gh_array *bias)
{
    gh_array arrays[] = {launch->outputs[0], *x, *other, launch->inputs[3], *weight, *bias};
    gh_coalesce_rows(arrays, 4);
    gh_cuda_row_work p = {.rows = gh_rows_of(&arrays[0]),
                          .weight = gh_operand_of(weight),
                          .bias = gh_operand_of(bias),
                          .eps = (float)launch->attrs.norm.eps};
    for (int i = 0; i < 4; i++)
        p.operands[i] = gh_operand_of(&arrays[i]);
    gh_variant variant = gh_mixed_variant(arrays, 6);
    int64_t packs = gh_packs_in(variant, p.rows.length);
    /* With one input, a thread holds two batches of these packs. A row of up to a warp's batch needs no
     * barrier anyway. */
    if (variant == GH_VARIANT_VEC4 && !other->data && packs > (int64_t)WARP_THREADS * GH_CUDA_ROW_BATCH)
        packs = gh_divide_up(packs, 2);
    return GH_QUEUE_KERNEL(queue, rows, name, variant, gh_grid_for_teams(p.rows.count, packs), p);
}

gh_status gh_queue_softmax(const gh_queue *queue, const gh_launch *launch)
{
    const gh_array *inputs = launch->inputs;
    if (launch->kernel == GH_KERNEL_softmax_backward)
        return queue_row_work(queue, launch, "softmax_backward", &inputs[0], &inputs[1], &absent, &absent);
    const char *name = launch->kernel == GH_KERNEL_softmax ? "softmax" : "log_softmax";
    return queue_row_work(queue, launch, name, &inputs[0], &absent, &absent, &absent);
}

gh_status gh_queue_norm(const gh_queue *queue, const gh_launch *launch)
{
    const char *name = launch->kernel == GH_KERNEL_layer_norm ? "layer_norm" : "rms_norm";
    return queue_row_work(queue, launch, name, &launch->inputs[0], &absent, &launch->inputs[1],
                          &launch->inputs[2]);
}

gh_status gh_queue_norm_backward(const gh_queue *queue, const gh_launch *launch)
{
    const char *name =
        launch->kernel == GH_KERNEL_layer_norm_backward ? "layer_norm_backward" : "rms_norm_backward";
    return queue_row_work(queue, launch, name, &launch->inputs[1], &launch->inputs[0], &launch->inputs[2],
                          &absent);
}
