/* softmax, log_softmax and softmax's gradient. */
#include "device/cpu/kernels/kernel.hpp"

namespace GH_ISA {

gh_status run_softmax(const gh_launch &launch, const Context &context)
{
    const gh_array &input = launch.inputs[0];
    int64_t length = row_length(input);
    return each_row(context, row_count(input), length, 2, [&](int64_t row, Buffers buffers) {
        const float *x = row_of(input, row).read(length, buffers[0]);
        Line line = row_of(launch.outputs[0], row);
        float *result = line.target(buffers[1]);
        if (launch.kernel == GH_KERNEL_softmax_backward) {
            const float *grad = x, *y = row_of(launch.inputs[1], row).read(length, buffers[1]);
            auto expected = float(sum_over(length, [=](auto at) { return at.get(grad) * at.get(y); }));
            each_vector(length, [=](auto at) { at.put(result, at.get(y) * (at.get(grad) - expected)); });
        } else {
            float highest = max_of(x, length), sum = exp_into(result, x, length, highest);
            if (launch.kernel == GH_KERNEL_softmax) {
                scale_into(result, result, length, 1 / sum);
            } else {
                float log_sum = __builtin_logf(sum);
                each_vector(length, [=](auto at) { at.put(result, at.get(x) - highest - log_sum); });
            }
        }
        line.write(length, result);
    });
}

} // namespace GH_ISA
