#include "device/cuda/launches.h"

#define gh_queue_attention_backward gh_queue_attention
#define FORMULA_LAUNCHER(...) gh_queue_formula,
#define KERNEL_LAUNCHER(name, rule, ...) gh_queue_##rule,
static gh_launcher *const launchers[GH_KERNEL_COUNT] = {GH_FORMULAS(FORMULA_LAUNCHER)
                                                            GH_KERNELS(KERNEL_LAUNCHER)};

gh_status gh_queue_launch(const gh_queue *queue, const gh_launch *launch)
{
    return launchers[launch->kernel](queue, launch);
}
