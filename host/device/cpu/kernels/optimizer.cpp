/* SGD, Adam and AdamW, each in one pass over its tensors. */
#include "device/cpu/kernels/kernel.hpp"

namespace GH_ISA {
namespace {

/* Calls update(grad, parameter and state, count) on pieces, and writes the parameter and state back. */
template <class Update>
void update_pieces(const gh_launch &launch, const Context &context, Update update)
{
    each_piece_of(launch.outputs[0], context, [&](int64_t row, int64_t column, int64_t count) {
        alignas(64) float buffers[GH_MAX_OUTPUTS + 1][chunk];
        float *values[GH_MAX_OUTPUTS] = {};
        for (int i = 0; i < GH_MAX_OUTPUTS && launch.outputs[i].data; i++)
            values[i] = row_of(launch.outputs[i], row).from(column).read(count, buffers[i]);
        update(row_of(launch.inputs[0], row).from(column).read(count, buffers[GH_MAX_OUTPUTS]), values,
               count);
        for (int i = 0; i < GH_MAX_OUTPUTS && values[i]; i++)
            row_of(launch.outputs[i], row).from(column).write(count, values[i]);
    });
}

void sgd(const gh_launch &launch, float lr, const Context &context)
{
    auto momentum = float(launch.attrs.optimizer.beta1), decay = float(launch.attrs.optimizer.weight_decay);
    bool nesterov = launch.attrs.optimizer.nesterov;
    update_pieces(launch, context, [=](const float *grads, float *const *values, int64_t count) {
        float *parameters = values[0], *velocities = values[1];
        each_vector(count, [=](auto at) {
            Vec parameter = at.get(parameters), step = at.get(grads);
            if (decay != 0)
                step += decay * parameter;
            if (velocities) {
                Vec velocity = momentum * at.get(velocities) + step;
                at.put(velocities, velocity);
                step = nesterov ? step + momentum * velocity : velocity;
            }
            at.put(parameters, parameter - lr * step);
        });
    });
}

void adam(const gh_launch &launch, double lr, const Context &context)
{
    const gh_optimizer_attrs &attrs = launch.attrs.optimizer;
    auto steps = double(*static_cast<const int64_t *>(launch.inputs[2].data));
    auto step_size = float(lr / (1 - __builtin_pow(attrs.beta1, steps)));
    auto unbias = float(1 / __builtin_sqrt(1 - __builtin_pow(attrs.beta2, steps)));
    auto kept = float(attrs.decoupled ? 1 - lr * attrs.weight_decay : 1);
    auto penalty = float(attrs.decoupled ? 0 : attrs.weight_decay), eps = float(attrs.eps);
    auto rate1 = float(1 - attrs.beta1), rate2 = float(1 - attrs.beta2);
    update_pieces(launch, context, [=](const float *grads, float *const *values, int64_t count) {
        float *parameters = values[0], *means = values[1], *squares = values[2];
        each_vector(count, [=](auto at) {
            Vec parameter = at.get(parameters), mean = at.get(means), square = at.get(squares);
            Vec grad = penalty != 0 ? at.get(grads) + penalty * parameter : at.get(grads);
            mean += rate1 * (grad - mean);
            square += rate2 * (grad * grad - square);
            at.put(means, mean);
            at.put(squares, square);
            at.put(parameters, parameter * kept - step_size * mean / (math_sqrt(square) * unbias + eps));
        });
    });
}

} // namespace

gh_status run_optimizer(const gh_launch &launch, const Context &context)
{
    float lr = *static_cast<const float *>(launch.inputs[1].data);
    if (launch.kernel == GH_KERNEL_adam)
        adam(launch, lr, context);
    else
        sgd(launch, lr, context);
    return GH_OK;
}

} // namespace GH_ISA
