/* The two ends of a Muon update. The orthogonalisation between them is matrix products. */
#include "device/cpu/kernels/kernel.hpp"

extern "C" {
#include "device/layout.h"
}

namespace GH_ISA {
namespace {

float sum_of_squares(const float *values, int64_t count)
{
    return float(sum_over(count, [=](auto at) { return at.get(values) * at.get(values); }));
}

/* The sum of squares of each row or each column of a matrix. */
gh_status line_energies(const gh_array &x, bool by_rows, float *energies, const Context &context)
{
    int64_t rows = x.shape[0], columns = x.shape[1];
    if (by_rows)
        return each_row(context, rows, columns, 1, [&](int64_t row, Buffers buffers) {
            energies[row] = sum_of_squares(row_of(x, row).read(columns, buffers[0]), columns);
        });
    constexpr int64_t strip = 128;
    int64_t strips = divide_up(columns, strip);
    share_out(threads_for(context, strips, rows * strip), strips, [&](int64_t begin, int64_t end, int32_t) {
        for (int64_t first = begin * strip; first < end * strip; first += strip) {
            int64_t count = smaller(strip, columns - first);
            float buffer[strip], *sums = energies + first;
            fill(sums, count, 0.0f);
            for (int64_t row = 0; row < rows; row++) {
                const float *values = row_of(x, row).from(first).read(count, buffer);
                each_vector(count,
                            [=](auto at) { at.put(sums, at.get(sums) + at.get(values) * at.get(values)); });
            }
        }
    });
    return GH_OK;
}

/* Updates the lines' second moments, and replaces each energy by the factor that evens its line out while
 * the matrix keeps its norm. */
void even_out(float *energies, float *moments, int64_t lines, int64_t line_length, float beta2)
{
    double energy_before = 0, energy_after = 0;
    for (int64_t line = 0; line < lines; line++) {
        moments[line] += (1 - beta2) * (energies[line] / float(line_length) - moments[line]);
        float factor = 1 / __builtin_sqrtf(larger(moments[line], 1e-10f));
        energy_before += energies[line];
        energy_after += double(energies[line]) * factor * factor;
        energies[line] = factor;
    }
    scale_into(energies, energies, lines,
               float(__builtin_sqrt(energy_before) / larger(__builtin_sqrt(energy_after), 1e-10)));
}

gh_status add_momentum(const gh_launch &launch, int32_t matrix, const Context &context)
{
    const gh_array direction = gh_array_at(&launch.outputs[1], matrix),
                   grad = gh_listed_array(&launch, GH_LIST_INPUT_0, matrix),
                   buffer = gh_listed_array(&launch, GH_LIST_OUTPUT_0, matrix);
    int64_t rows = direction.shape[0], columns = direction.shape[1];
    auto momentum = float(launch.attrs.optimizer.beta1), rate = float(1 - launch.attrs.optimizer.beta1);
    float *energies = take_scratch<float>(context, rows);
    if (!energies)
        return GH_ERR_DEVICE_MEMORY;

    GH_TRY(each_row(context, rows, columns, 2, [&](int64_t row, Buffers buffers) {
        const float *grads = row_of(grad, row).read(columns, buffers[0]);
        Line state = row_of(buffer, row), line = row_of(direction, row);
        float *averages = state.read(columns, buffers[1]), *x = line.target(buffers[0]);
        each_vector(columns, [=](auto at) {
            Vec fresh = rate * at.get(grads), average = momentum * at.get(averages) + fresh;
            at.put(averages, average);
            at.put(x, fresh + momentum * average);
        });
        energies[row] = sum_of_squares(x, columns);
        state.write(columns, averages);
        line.write(columns, x);
    }));

    double energy = 0;
    for (int64_t row = 0; row < rows; row++)
        energy += energies[row];
    auto factor = float(1 / (1.01 * __builtin_sqrt(energy) + 1e-6));
    GH_TRY(each_row(context, rows, columns, 1, [&](int64_t row, Buffers buffers) {
        Line line = row_of(direction, row);
        float *x = line.read(columns, buffers[0]);
        scale_into(x, x, columns, factor);
        line.write(columns, x);
    }));
    context.scratch->give_back(context.scratch);
    return GH_OK;
}

gh_status update(const gh_launch &launch, int32_t matrix, const Context &context)
{
    const gh_array direction = gh_array_at(&launch.inputs[0], matrix),
                   parameter = gh_listed_array(&launch, GH_LIST_OUTPUT_0, matrix);
    int64_t rows = direction.shape[0], columns = direction.shape[1];
    bool by_rows = rows >= columns;
    int64_t lines = by_rows ? rows : columns;
    /* The constants that meet the direction have its precision. */
    auto rounded = [&](double value) { return gh_round_to_dtype(float(value), direction.dtype); };
    float lr = rounded(*static_cast<const float *>(launch.inputs[1].data) * launch.attrs.optimizer.lr_scale);
    float decay = rounded(launch.attrs.optimizer.weight_decay);

    float *factors = take_scratch<float>(context, lines);
    if (!factors)
        return GH_ERR_DEVICE_MEMORY;
    GH_TRY(line_energies(direction, by_rows, factors, context));
    even_out(factors, static_cast<float *>(launch.listed.data[GH_LIST_OUTPUT_1][matrix]), lines,
             by_rows ? columns : rows, rounded(launch.attrs.optimizer.beta2));

    GH_TRY(each_row(context, rows, columns, 2, [&](int64_t row, Buffers buffers) {
        const float *x = row_of(direction, row).read(columns, buffers[0]);
        Line line = row_of(parameter, row);
        float *weights = line.read(columns, buffers[1]);
        each_vector(columns, [=](auto at) {
            Vec weight = at.get(weights),
                step = at.get(x) * (by_rows ? splat(factors[row]) : at.get(factors));
            at.put(weights, weight - lr * (step + (step * weight >= Vec{} ? decay * weight : Vec{})));
        });
        line.write(columns, weights);
    }));
    context.scratch->give_back(context.scratch);
    return GH_OK;
}

} // namespace

gh_status run_muon_momentum(const gh_launch &launch, const Context &context)
{
    for (int32_t matrix = 0; matrix < launch.listed.count; matrix++)
        GH_TRY(add_momentum(launch, matrix, context));
    return GH_OK;
}

gh_status run_muon_update(const gh_launch &launch, const Context &context)
{
    for (int32_t matrix = 0; matrix < launch.listed.count; matrix++)
        GH_TRY(update(launch, matrix, context));
    return GH_OK;
}

} // namespace GH_ISA
