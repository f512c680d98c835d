/* a * x + b * y with a weight for each row, alone or with its RMS norm. */
#include "device/cpu/kernels/kernel.hpp"
#include "device/cpu/kernels/moments.hpp"

namespace GH_ISA {
namespace {

/* One row of each input. Input i passes through buffer i, if it needs one. */
struct Row {
    const gh_launch &launch;
    int64_t number, length;
    Buffers buffers;
    float weights[2] = {weight(0), weight(1)};
    const float *terms[2] = {read(GH_TERMS), read(GH_TERMS + 1)};

    float weight(int i) const
    {
        const gh_array &array = launch.inputs[GH_WEIGHTS + i];
        auto value = float(launch.attrs.weighted_sum.scalars[i]);
        return array.data ? *row_of(array, number).read(1, &value) : value;
    }

    /* NULL for an absent input. */
    const float *read(int input) const
    {
        const gh_array &array = launch.inputs[input];
        return array.data ? row_of(array, number).read(length, buffers[input]) : nullptr;
    }

    void add_up(float *sum) const
    {
        const float a = weights[0], b = weights[1], *x = terms[0], *y = terms[1];
        each_vector(length, [=](auto at) { at.put(sum, a * at.get(x) + b * at.get(y)); });
    }
};

/* The weights need no buffers, so theirs are free. */
enum { SUM_BUFFER = GH_WEIGHTS, RESULT_BUFFER };

/* The gradient of the sum, from its own and from its norm's. */
const float *whole_gradient(const Row &row)
{
    const float *direct = row.read(GH_SUM_GRAD), *of_norm = row.read(GH_NORM_GRAD);
    if (!of_norm)
        return direct;
    float *whole = row.buffers[SUM_BUFFER];
    row.add_up(whole);
    rms_norm_gradient(whole, of_norm, row.length, row.launch.attrs.weighted_sum.eps, 1);
    if (direct)
        each_vector(row.length, [=](auto at) { at.put(whole, at.get(whole) + at.get(direct)); });
    return whole;
}

} // namespace

gh_status run_weighted_sum(const gh_launch &launch, const Context &context)
{
    const gh_array &x = launch.inputs[GH_TERMS];
    int64_t length = row_length(x);
    return each_row(context, row_count(x), length, GH_TERMS + 2, [&](int64_t number, Buffers buffers) {
        Line line = row_of(launch.outputs[0], number);
        float *sum = line.target(buffers[SUM_BUFFER]);
        Row{launch, number, length, buffers}.add_up(sum);
        line.write(length, sum);
        if (launch.kernel != GH_KERNEL_weighted_sum_rms_norm)
            return;
        line = row_of(launch.outputs[1], number);
        float *norm = line.target(buffers[RESULT_BUFFER]);
        scale_into(norm, sum, length,
                   moments_of(sum, length, false, launch.attrs.weighted_sum.eps).inverse_deviation);
        line.write(length, norm);
    });
}

gh_status run_weighted_sum_backward(const gh_launch &launch, const Context &context)
{
    const gh_array &given = launch.inputs[launch.inputs[GH_SUM_GRAD].data ? GH_SUM_GRAD : GH_NORM_GRAD];
    int64_t length = row_length(given);
    return each_row(
        context, row_count(given), length, GH_WEIGHTED_INPUTS, [&](int64_t number, Buffers buffers) {
            Row row{launch, number, length, buffers};
            const float *grad = whole_gradient(row);
            for (int i = 0; i < 2; i++) {
                if (const gh_array &output = launch.outputs[GH_WEIGHT_GRADS + i]; output.data) {
                    const float *term = row.terms[i];
                    auto dot = float(sum_over(length, [=](auto at) { return at.get(grad) * at.get(term); }));
                    row_of(output, number).store(1, &dot);
                }
                if (const gh_array &output = launch.outputs[GH_TERM_GRADS + i]; output.data) {
                    const float weight = row.weights[i], *addend = row.read(GH_TERM_ADDENDS + i);
                    Line line = row_of(output, number);
                    float *result = line.target(buffers[RESULT_BUFFER]);
                    each_vector(length, [=](auto at) {
                        at.put(result,
                               addend ? weight * at.get(grad) + at.get(addend) : weight * at.get(grad));
                    });
                    line.write(length, result);
                }
            }
        });
}

} // namespace GH_ISA
