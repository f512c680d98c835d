/* Rules for the fused optimizer updates. The caller supplies every output. */
#include "tensor/plan.h"

/* What is updated in place is read and written. */
static void count_cost(gh_plan *plan, int32_t flops_per_element)
{
    const gh_launch *launch = &plan->launch;
    plan->dtype = launch->outputs[0].dtype;
    plan->cost.flops = flops_per_element * gh_array_numel(&launch->inputs[0]);
    plan->cost.bytes = gh_array_bytes(&launch->inputs[0]);
    for (int i = 0; i < GH_MAX_OUTPUTS; i++)
        plan->cost.bytes += 2 * gh_array_bytes(&launch->outputs[i]);
}

gh_status gh_rule_optimizer(gh_plan *plan)
{
    gh_launch *launch = &plan->launch;
    const gh_array *parameter = &launch->outputs[0];
    bool is_adam = launch->kernel == GH_KERNEL_adam;
    GH_TRY(gh_require_float(parameter, "the parameter"));
    GH_TRY(gh_require_float_of_shape(&launch->inputs[0], "the gradient", parameter->rank, parameter->shape));
    GH_TRY(gh_require_dense(&launch->inputs[1], "the learning rate", GH_F32, 1));
    if (is_adam)
        GH_TRY(gh_require_dense(&launch->inputs[2], "the step count", GH_I64, 1));
    for (int i = 1; i <= 2; i++)
        if (is_adam || launch->outputs[i].data)
            GH_TRY(gh_require_float_of_shape(&launch->outputs[i], "the state", parameter->rank,
                                             parameter->shape));
    count_cost(plan, is_adam ? 14 : launch->outputs[1].data ? 6 : 4);
    gh_plan_flatten(plan, 1);
    return GH_OK;
}

gh_status gh_rule_muon_momentum(gh_plan *plan)
{
    const gh_array *grad = &plan->launch.inputs[0], *outputs = plan->launch.outputs;
    GH_TRY(gh_require_float(grad, "the gradient"));
    GH_TRY(gh_require_rank(grad, "the gradient", 2, 2));
    GH_TRY(gh_require_float_of_shape(&outputs[0], "the momentum", 2, grad->shape));
    GH_TRY(gh_require_float_of_shape(&outputs[1], "the direction", 2, grad->shape));
    count_cost(plan, 9);
    plan->cost.bytes -= gh_array_bytes(&outputs[1]);
    return GH_OK;
}

gh_status gh_rule_muon_update(gh_plan *plan)
{
    const gh_array *inputs = plan->launch.inputs, *parameter = &plan->launch.outputs[0];
    GH_TRY(gh_require_rank(parameter, "the parameter", 2, 2));
    GH_TRY(gh_require_float(parameter, "the parameter"));
    GH_TRY(gh_require_float_of_shape(&inputs[0], "the direction", 2, parameter->shape));
    GH_TRY(gh_require_dense(&inputs[1], "the learning rate", GH_F32, 1));
    int64_t lines = parameter->shape[parameter->shape[0] >= parameter->shape[1] ? 0 : 1];
    GH_TRY(gh_require_dense(&plan->launch.outputs[1], "the second moment", GH_F32, lines));
    count_cost(plan, 8);
    return GH_OK;
}
