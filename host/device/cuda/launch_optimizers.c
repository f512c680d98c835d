/* SGD and Adam. */
#include "device/cuda/launches.h"

#include <math.h>

gh_status gh_queue_optimizer(const gh_queue *queue, const gh_launch *launch)
{
    const gh_optimizer_attrs *attrs = &launch->attrs.optimizer;
    const gh_array arrays[] = {launch->outputs[0], launch->inputs[0], launch->outputs[1], launch->outputs[2]};
    gh_cuda_update p = {.rows = gh_rows_of(arrays),
                        .lr = launch->inputs[1].data,
                        .step = launch->inputs[2].data,
                        .beta1 = (float)attrs->beta1,
                        .rate1 = (float)(1 - attrs->beta1),
                        .rate2 = (float)(1 - attrs->beta2),
                        .log_beta1 = (float)log(attrs->beta1),
                        .log_beta2 = (float)log(attrs->beta2),
                        .eps = (float)attrs->eps,
                        .weight_decay = (float)attrs->weight_decay,
                        .nesterov = attrs->nesterov,
                        .decoupled = attrs->decoupled};
    for (int i = 0; i < 4; i++)
        p.operands[i] = gh_operand_of(&arrays[i]);
    gh_variant variant = gh_mixed_variant(arrays, 4);
    gh_grid grid = gh_grid_for_items(p.rows.count * gh_packs_in(variant, p.rows.length), 1);
    return GH_QUEUE_KERNEL(queue, optimizer, launch->kernel == GH_KERNEL_adam ? "adam" : "sgd", variant, grid,
                           p);
}
