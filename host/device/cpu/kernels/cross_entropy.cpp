/* Cross-entropy with an optional soft cap. The capped logits exist one row at a time, and the forward pass
 * leaves only each row's logsumexp, so the gradient's work is all in the backward pass. */
#include "device/cpu/kernels/kernel.hpp"

namespace GH_ISA {
namespace {

/* Several times as fast as libmvec's. */
Vec tanh_near_zero(Vec x)
{
    Vec x2 = x * x;
    return x * GH_TANH_NUMERATOR(x2) / GH_TANH_DENOMINATOR(x2);
}

/* A row's logits after the cap; they are in `buffer` unless they needed no change. */
const float *capped_row(const gh_array &logits, int64_t row, float cap, float *buffer)
{
    int64_t length = row_length(logits);
    const float *raw = row_of(logits, row).read(length, buffer);
    if (cap == 0)
        return raw;
    float inverse = 1 / cap;
    each_vector(length, [=](auto at) {
        Vec x = at.get(raw) * inverse;
        at.put(buffer, cap * (any_above(x * x, GH_TANH_SQUARE_LIMIT) ? math_tanh(x) : tanh_near_zero(x)));
    });
    return buffer;
}

bool takes_part(int64_t target, int64_t classes, const gh_loss_attrs &attrs)
{
    return target != attrs.ignore_index && target >= 0 && target < classes;
}

float *floats_of(const gh_array &array)
{
    return static_cast<float *>(array.data);
}

} // namespace

gh_status run_cross_entropy(const gh_launch &launch, const Context &context)
{
    const gh_array &logits = launch.inputs[0], &targets = launch.inputs[1];
    const gh_loss_attrs &attrs = launch.attrs.loss;
    int64_t rows = row_count(logits), classes = row_length(logits), counted = 0;
    bool is_reduced = attrs.reduction != GH_REDUCE_NONE;
    float *losses = is_reduced ? take_scratch<float>(context, rows) : floats_of(launch.outputs[0]);
    float *log_sums = floats_of(launch.outputs[1]);
    if (!losses)
        return GH_ERR_DEVICE_MEMORY;
    GH_TRY(each_row(context, rows, classes, 1, [&](int64_t row, Buffers buffers) {
        int64_t target = index_at(targets, row);
        losses[row] = log_sums[row] = 0;
        if (!takes_part(target, classes, attrs))
            return;
        const float *z = capped_row(logits, row, float(attrs.softcap), buffers[0]);
        float highest = max_of(z, classes);
        double log_sum =
            __builtin_log(sum_over(classes, [=](auto at) { return exp_weight(at.get(z) - highest); }));
        log_sums[row] = float(highest + log_sum);
        losses[row] = float(double(highest) - z[target] + log_sum);
    }));
    if (context.is_dry)
        return GH_OK;

    for (int64_t row = 0; row < rows; row++)
        counted += index_at(targets, row) != attrs.ignore_index &&
                   check_index(index_at(targets, row), classes, launch, context);
    double total = 0, divisor = attrs.reduction == GH_REDUCE_MEAN ? double(counted) : 1;
    for (int64_t row = 0; row < rows; row++)
        total += losses[row];
    if (is_reduced)
        *floats_of(launch.outputs[0]) = float(total / divisor);
    *floats_of(launch.outputs[2]) = float(divisor);
    return GH_OK;
}

gh_status run_cross_entropy_backward(const gh_launch &launch, const Context &context)
{
    const gh_array &logits = launch.inputs[1];
    const gh_loss_attrs &attrs = launch.attrs.loss;
    int64_t classes = row_length(logits);
    float cap = float(attrs.softcap), inverse_cap = cap == 0 ? 0 : 1 / cap;
    return each_row(context, row_count(logits), classes, 1, [&](int64_t row, Buffers buffers) {
        int64_t target = index_at(launch.inputs[2], row);
        Line line = row_of(launch.outputs[0], row);
        float *result = line.target(buffers[0]);
        if (takes_part(target, classes, attrs)) {
            float grad = floats_of(launch.inputs[0])[attrs.reduction == GH_REDUCE_NONE ? row : 0] /
                         *floats_of(launch.inputs[4]);
            float log_sum = floats_of(launch.inputs[3])[row];
            auto through_cap = [=](auto z) { return grad * (1.0f - (z * inverse_cap) * (z * inverse_cap)); };
            const float *z = capped_row(logits, row, cap, buffers[0]);
            float at_target = cap == 0 ? grad : through_cap(z[target]);
            each_vector(classes, [=](auto at) {
                Vec logit = at.get(z), probability = exp_weight(logit - log_sum);
                at.put(result, probability * (cap == 0 ? splat(grad) : through_cap(logit)));
            });
            result[target] -= at_target;
        } else {
            fill(result, classes, 0.0f);
        }
        line.write(classes, result);
    });
}

} // namespace GH_ISA
