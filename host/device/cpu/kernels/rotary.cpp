/* Rotary position embedding: channel i turns with channel i + length / 2. */
#include "device/cpu/kernels/kernel.hpp"

namespace GH_ISA {

gh_status run_rotary(const gh_launch &launch, const Context &context)
{
    const gh_array &input = launch.inputs[0];
    int64_t length = row_length(input), half = length / 2;
    float direction = launch.attrs.rotary.inverse ? -1 : 1;
    return each_row(context, row_count(input), length, 3, [&](int64_t row, Buffers buffers) {
        const float *x = row_of(input, row).read(length, buffers[0]);
        const float *cosines = row_of(launch.inputs[1], row).read(half, buffers[1]);
        const float *sines = row_of(launch.inputs[2], row).read(half, buffers[2]);
        Line line = row_of(launch.outputs[0], row);
        float *result = line.target(buffers[0]);
        each_vector(half, [=](auto at) {
            Vec low = at.get(x), high = at.get(x + half), cos = at.get(cosines),
                sin = direction * at.get(sines);
            at.put(result, low * cos - high * sin);
            at.put(result + half, high * cos + low * sin);
        });
        line.write(length, result);
    });
}

} // namespace GH_ISA
