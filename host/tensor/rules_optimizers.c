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

/* `matrix` stands for the list of first outputs, and `other_list` is in use too. */
static gh_status check_stack(const gh_plan *plan, const gh_array *directions, const gh_array *matrix,
                             int other_list)
{
    const gh_listed *listed = &plan->launch.listed;
    if (listed->count == 0 || !listed->data[GH_LIST_OUTPUT_0][0] || !listed->data[other_list][0])
        return gh_fail(GH_ERR_ARGUMENT, "Muon's kernels take lists of tensors");
    GH_TRY(gh_require_rank(matrix, "the parameter", 2, 2));
    GH_TRY(gh_require_float(matrix, "the parameter"));
    return gh_require_float_of_shape(directions, "the directions", 3,
                                     (int64_t[]){listed->count, matrix->shape[0], matrix->shape[1]});
}

gh_status gh_rule_muon_momentum(gh_plan *plan)
{
    const gh_launch *launch = &plan->launch;
    const gh_array *grad = &launch->inputs[0], *momentum = &launch->outputs[0], *directions = momentum + 1;
    GH_TRY(check_stack(plan, directions, momentum, GH_LIST_INPUT_0));
    GH_TRY(gh_require_float_of_shape(grad, "the gradient", 2, momentum->shape));
    plan->dtype = momentum->dtype;
    plan->cost.flops = 9 * gh_array_numel(directions);
    plan->cost.bytes = launch->listed.count * (gh_array_bytes(grad) + 2 * gh_array_bytes(momentum)) +
                       gh_array_bytes(directions);
    return GH_OK;
}

gh_status gh_rule_muon_update(gh_plan *plan)
{
    const gh_launch *launch = &plan->launch;
    const gh_array *directions = &launch->inputs[0], *parameter = &launch->outputs[0],
                   *moment = parameter + 1;
    GH_TRY(check_stack(plan, directions, parameter, GH_LIST_OUTPUT_1));
    GH_TRY(gh_require_dense(&launch->inputs[1], "the learning rate", GH_F32, 1));
    int64_t lines = parameter->shape[parameter->shape[0] >= parameter->shape[1] ? 0 : 1];
    GH_TRY(gh_require_dense(moment, "the second moment", GH_F32, lines));
    plan->dtype = parameter->dtype;
    plan->cost.flops = 8 * gh_array_numel(directions);
    plan->cost.bytes = launch->listed.count * (2 * (gh_array_bytes(parameter) + gh_array_bytes(moment))) +
                       gh_array_bytes(directions);
    return GH_OK;
}
