/* cumsum. Floats are added in f64, and each sum is rounded once. */
#include "device/cpu/kernels/kernel.hpp"

namespace GH_ISA {
namespace {

/* Gives the new total. Each addition to it must wait for the last, so it takes the elements in pairs. */
template <class T, class Total>
Total scan_run(Total total, const T *values, T *sums, int64_t count)
{
    for (int64_t i = 0; i + 1 < count; i += 2) {
        Total first = values[i], both = first + values[i + 1];
        sums[i] = T(total + first);
        sums[i + 1] = T(total += both);
    }
    if (count % 2)
        sums[count - 1] = T(total += values[count - 1]);
    return total;
}

/* For rows whose elements lie close together: one row after another. */
template <class T, class Total>
void scan_along(const gh_array &x, const gh_array &result, const Context &context)
{
    const int64_t rows = row_count(x), length = row_length(x);
    share_out(threads_for(context, rows, length), rows, [&](int64_t begin, int64_t end, int32_t) {
        T buffer[chunk];
        for (int64_t row = begin; row < end; row++) {
            Total total = 0;
            for (int64_t first = 0; first < length; first += chunk) {
                int64_t count = smaller(chunk, length - first);
                const T *values = row_of(x, row).from(first).read(count, buffer);
                Line line = row_of(result, row).from(first);
                T *sums = line.target(buffer);
                total = scan_run(total, values, sums, count);
                line.write(count, sums);
            }
        }
    });
}

/* For rows that lie side by side: a strip of neighbours at a time. */
template <class T, class Total>
void scan_across(const gh_array &x, const gh_array &result, const Context &context)
{
    constexpr int64_t strip = 256;
    const int32_t across = x.rank - 2;
    const int64_t width = x.shape[across], strips = divide_up(width, strip), length = row_length(x);
    const int64_t tasks = gh_array_count(&x, 0, across) * strips;
    auto strip_at = [&](const gh_array &array, int64_t task, int64_t position) {
        int64_t offset = offset_of(array, 0, across, task / strips) + position * array.stride[across + 1];
        return line_at(array, offset, array.stride[across]).from(task % strips * strip);
    };
    const int32_t threads = threads_for(context, tasks, length * width / strips);
    share_out(threads, tasks, [&](int64_t begin, int64_t end, int32_t) {
        for (int64_t task = begin; task < end; task++) {
            int64_t count = smaller(strip, width - task % strips * strip);
            Total totals[strip] = {};
            T buffer[strip];
            for (int64_t position = 0; position < length; position++) {
                const T *values = strip_at(x, task, position).read(count, buffer);
                Line line = strip_at(result, task, position);
                T *sums = line.target(buffer);
                for (int64_t i = 0; i < count; i++)
                    sums[i] = T(totals[i] += values[i]);
                line.write(count, sums);
            }
        }
    });
}

gh_array with_rows_reversed(gh_array array)
{
    array.data = row_of(array, 0).from(row_length(array) - 1).data;
    array.stride[array.rank - 1] *= -1;
    return array;
}

template <class T, class Total>
void scan(const gh_launch &launch, const Context &context)
{
    const gh_array &x = launch.inputs[0], &result = launch.outputs[0];
    bool is_across = x.rank > 1 && x.shape[x.rank - 2] >= 8 && result.stride[x.rank - 2] == 1;
    auto walk = is_across ? scan_across<T, Total> : scan_along<T, Total>;
    if (launch.attrs.scan.backwards)
        walk(with_rows_reversed(x), with_rows_reversed(result), context);
    else
        walk(x, result, context);
}

} // namespace

gh_status run_cumsum(const gh_launch &launch, const Context &context)
{
    (launch.on_integers ? scan<int64_t, int64_t> : scan<float, double>)(launch, context);
    return GH_OK;
}

} // namespace GH_ISA
