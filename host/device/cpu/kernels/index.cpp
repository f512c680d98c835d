/* index_select and index_add. A slice is everything under one position of the first axis. */
#include "device/cpu/kernels/kernel.hpp"

namespace GH_ISA {
namespace {

/* Calls body(slice, row in the slice, column, count) for pieces that cover the result. */
template <class Body>
void each_slice_piece(const gh_array &result, const Context &context, Body body)
{
    int64_t rows_per_slice = gh_array_count(&result, 1, result.rank - 1);
    each_piece_of(result, context, [&](int64_t row, int64_t column, int64_t count) {
        body(row / rows_per_slice, row % rows_per_slice, column, count);
    });
}

Line slice_row(const gh_array &array, int64_t slice, int64_t row)
{
    return line_at(array, slice * array.stride[0] + offset_of(array, 1, array.rank - 1, row),
                   array.stride[array.rank - 1]);
}

template <class T>
void select_slices(const gh_launch &launch, const Context &context)
{
    const gh_array &x = launch.inputs[0], &result = launch.outputs[0];
    each_slice_piece(result, context, [&](int64_t slice, int64_t row, int64_t column, int64_t count) {
        int64_t index = index_at(launch.inputs[1], slice);
        T buffer[chunk];
        if (index >= 0 && index < x.shape[0])
            slice_row(result, slice, row)
                .from(column)
                .write(count, slice_row(x, index, row).from(column).read(count, buffer));
    });
}

/* Each slice of the result is written once, from a list of its sources in their order. So no two threads
 * meet, the sum is repeatable, and a 16-bit result is rounded only once. */
template <class T>
void add_slices(const gh_launch &launch, const int64_t *first_source, const int64_t *next_source,
                const Context &context)
{
    const gh_array &base = launch.inputs[0], &source = launch.inputs[2], &result = launch.outputs[0];
    each_slice_piece(result, context, [&](int64_t slice, int64_t row, int64_t column, int64_t count) {
        T sum_buffer[chunk], buffer[chunk];
        Line line = slice_row(result, slice, row).from(column);
        T *sum = line.target(sum_buffer);
        if (base.data)
            slice_row(base, slice, row).from(column).load(count, sum);
        else
            fill(sum, count, T(0));
        for (int64_t from = first_source[slice]; from >= 0; from = next_source[from]) {
            const T *values = slice_row(source, from, row).from(column).read(count, buffer);
            for (int64_t i = 0; i < count; i++)
                sum[i] += values[i];
        }
        line.write(count, sum);
    });
}

void check_indices(const gh_launch &launch, int64_t limit, const Context &context)
{
    int64_t count = gh_array_numel(&launch.inputs[1]);
    for (int64_t i = 0; i < count; i++)
        check_index(index_at(launch.inputs[1], i), limit, launch, context);
}

} // namespace

gh_status run_index_select(const gh_launch &launch, const Context &context)
{
    check_indices(launch, launch.inputs[0].shape[0], context);
    (launch.on_integers ? select_slices<int64_t> : select_slices<float>)(launch, context);
    return GH_OK;
}

gh_status run_index_add(const gh_launch &launch, const Context &context)
{
    int64_t slices = launch.outputs[0].shape[0], sources = launch.inputs[2].shape[0];
    int64_t *first_source = take_scratch<int64_t>(context, slices + sources);
    if (!first_source || context.is_dry)
        return first_source ? GH_OK : GH_ERR_DEVICE_MEMORY;
    int64_t *next_source = first_source + slices;

    check_indices(launch, slices, context);
    fill(first_source, slices, int64_t{-1});
    for (int64_t source = sources - 1; source >= 0; source--) {
        int64_t index = index_at(launch.inputs[1], source);
        if (index >= 0 && index < slices) {
            next_source[source] = first_source[index];
            first_source[index] = source;
        }
    }
    (launch.on_integers ? add_slices<int64_t> : add_slices<float>)(launch, first_source, next_source,
                                                                   context);
    return GH_OK;
}

} // namespace GH_ISA
