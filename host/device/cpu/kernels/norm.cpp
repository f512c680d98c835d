/* Layer norm and RMS norm, which is the same without centring. */
#include "device/cpu/kernels/kernel.hpp"
#include "device/cpu/kernels/moments.hpp"

namespace GH_ISA {
namespace {

/* Gives a weight or bias as floats, or NULL if it is absent. False when there is no room to convert it. */
bool read_gain(const gh_array &gain, const Context &context, const float **values)
{
    *values = nullptr;
    if (!gain.data)
        return true;
    float *buffer = take_scratch<float>(context, gain.shape[0]);
    if (buffer)
        *values = row_of(gain, 0).read(gain.shape[0], buffer);
    return buffer;
}

} // namespace

gh_status run_norm(const gh_launch &launch, const Context &context)
{
    const gh_array &input = launch.inputs[0];
    int64_t length = row_length(input);
    const float *weight, *bias;
    if (!read_gain(launch.inputs[1], context, &weight) || !read_gain(launch.inputs[2], context, &bias))
        return GH_ERR_DEVICE_MEMORY;
    return each_row(context, row_count(input), length, 1, [&](int64_t row, Buffers buffers) {
        const float *x = row_of(input, row).read(length, buffers[0]);
        Moments moments = moments_of(x, length, launch.kernel == GH_KERNEL_layer_norm, launch.attrs.norm.eps);
        Line line = row_of(launch.outputs[0], row);
        float *result = line.target(buffers[0]);
        each_vector(length, [=](auto at) {
            Vec y = (at.get(x) - moments.mean) * moments.inverse_deviation;
            if (weight)
                y *= at.get(weight);
            at.put(result, bias ? y + at.get(bias) : y);
        });
        line.write(length, result);
    });
}

/* The moments are computed again: the row is in the cache anyway, and the forward pass saves nothing. */
gh_status run_norm_backward(const gh_launch &launch, const Context &context)
{
    const gh_array &input = launch.inputs[1];
    int64_t length = row_length(input);
    bool is_centred = launch.kernel == GH_KERNEL_layer_norm_backward;
    const float *weight;
    if (!read_gain(launch.inputs[2], context, &weight))
        return GH_ERR_DEVICE_MEMORY;
    return each_row(context, row_count(input), length, 3, [&](int64_t row, Buffers buffers) {
        const float *incoming = row_of(launch.inputs[0], row).read(length, buffers[0]);
        const float *x = row_of(input, row).read(length, buffers[1]);
        Moments moments = moments_of(x, length, is_centred, launch.attrs.norm.eps);
        auto grad = [=](auto at) { return weight ? at.get(incoming) * at.get(weight) : at.get(incoming); };
        auto normalised = [=](auto at) { return (at.get(x) - moments.mean) * moments.inverse_deviation; };
        float shift = is_centred ? mean_over(length, grad) : 0;
        float slope = mean_over(length, [=](auto at) { return grad(at) * normalised(at); });

        Line line = row_of(launch.outputs[0], row);
        float *result = line.target(buffers[0]);
        const float *addend =
            launch.inputs[3].data ? row_of(launch.inputs[3], row).read(length, buffers[2]) : nullptr;
        each_vector(length, [=](auto at) {
            Vec own = (grad(at) - shift - normalised(at) * slope) * moments.inverse_deviation;
            at.put(result, addend ? own + at.get(addend) : own);
        });
        line.write(length, result);
    });
}

} // namespace GH_ISA
