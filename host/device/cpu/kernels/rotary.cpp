/* Rotary position embedding, alone or before an RMS norm. Channel i turns with channel i + length / 2. */
#include "device/cpu/kernels/kernel.hpp"
#include "device/cpu/kernels/moments.hpp"

namespace GH_ISA {

gh_status run_rotary(const gh_launch &launch, const Context &context)
{
    enum { X, COS, SIN, GRAD };
    const gh_rotary_attrs &attrs = launch.attrs.rotary;
    int64_t length = row_length(launch.inputs[X]), half = length / 2;
    float forwards = attrs.inverse ? -1 : 1, gain = float(attrs.gain);
    return each_row(context, row_count(launch.inputs[X]), length, 4, [&](int64_t row, Buffers buffers) {
        auto read = [&](int input, int64_t count) {
            return row_of(launch.inputs[input], row).read(count, buffers[input]);
        };
        const float *cosines = read(COS, half), *sines = read(SIN, half);
        Line line = row_of(launch.outputs[0], row);
        float *result = line.target(buffers[X]);
        auto turn = [=](const float *x, float direction) {
            each_vector(half, [=](auto at) {
                Vec low = at.get(x), high = at.get(x + half), cos = at.get(cosines),
                    sin = direction * at.get(sines);
                at.put(result, low * cos - high * sin);
                at.put(result + half, high * cos + low * sin);
            });
        };
        turn(read(X, length), forwards);
        if (launch.kernel == GH_KERNEL_rotary_rms_norm) {
            scale_into(result, result, length,
                       gain * moments_of(result, length, false, attrs.eps).inverse_deviation);
        } else if (launch.kernel == GH_KERNEL_rotary_rms_norm_backward) {
            rms_norm_gradient(result, read(GRAD, length), length, attrs.eps, gain);
            turn(result, -forwards);
        }
        line.write(length, result);
    });
}

} // namespace GH_ISA
