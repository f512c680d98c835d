/* A product of a few rows with a matrix that lies by columns, as a linear layer's weight does. Such a product
 * waits for memory, so the weights are read once, in their own type, and never packed. */
#include "device/cpu/kernels/matmul_few.hpp"

#include "device/cpu/kernels/widening.hpp"

namespace GH_ISA {
namespace {

constexpr int64_t most_rows = 16, block_rows = lanes == 16 ? 4 : 2;
/* A thread reads its columns as four long streams, and prefetches this far ahead in each. Measured: that is a
 * tenth faster than reading four neighbouring columns at a time. */
constexpr int64_t streams = 4, prefetch_bytes = 1024;
constexpr int64_t run_columns = 128; /* of a stream, between writes of the result */

using Sums = float[most_rows][streams][run_columns];

struct FewRows {
    const gh_launch &launch;
    const gh_array &a = launch.inputs[0], &b = launch.inputs[1], &addend = launch.inputs[2],
                   &c = launch.outputs[0];
    int64_t m = c.shape[0], n = c.shape[1], k = a.shape[1], pitch = divide_up(k, 16) * 16;
    float *wide = nullptr; /* a's rows as floats, followed by zeros up to the pitch */

    /* Multiplies some rows by one column of each stream. */
    template <class Type, int64_t rows>
    void multiply_block(int64_t first_row, const char *const *columns, Sums &sums, int64_t place) const
    {
        constexpr int64_t step = 64 / Type::size;
        const float *x = wide + first_row * pitch;
        Vec totals[rows][streams] = {};
        auto add = [&](int64_t at, auto load) {
#pragma GCC unroll 4
            for (int64_t j = 0; j < streams; j++) {
                Vec weights = load(columns[j] + at * Type::size);
#pragma GCC unroll 4
                for (int64_t i = 0; i < rows; i++)
                    totals[i][j] += WholeVector{at}.get(x + i * pitch) * weights;
            }
        };
        int64_t at = 0;
        for (; at + step <= k; at += step) {
#pragma GCC unroll 4
            for (int64_t j = 0; j < streams; j++)
                __builtin_prefetch(columns[j] + at * Type::size + prefetch_bytes);
#pragma GCC unroll 8
            for (int64_t within = 0; within < step; within += lanes)
                add(at + within, [](const char *from) { return Type::load(from); });
        }
        for (; at < k; at += lanes)
            add(at, [&](const char *from) { return Type::load(from, smaller(lanes, k - at)); });
#pragma GCC unroll 4
        for (int64_t i = 0; i < rows; i++) {
            __m128 four = lane_sums(totals[i][0], totals[i][1], totals[i][2], totals[i][3]);
            for (int64_t j = 0; j < streams; j++)
                sums[first_row + i][j][place] = four[j];
        }
    }

    void write(int64_t row, int64_t column, int64_t count, float *sums) const
    {
        auto alpha = float(launch.attrs.matmul.alpha), beta = float(launch.attrs.matmul.beta);
        float buffer[run_columns];
        const float *added =
            addend.data && beta != 0 ? row_of(addend, row).from(column).read(count, buffer) : nullptr;
        if (added || alpha != 1)
            each_vector(count, [=](auto at) {
                at.put(sums, alpha * at.get(sums) + (added ? beta * at.get(added) : Vec{}));
            });
        if (launch.inputs[3].data) {
            const float *bias = row_of(launch.inputs[3], 0).from(column).read(count, buffer);
            each_vector(count, [=](auto at) { at.put(sums, at.get(sums) + at.get(bias)); });
        }
        row_of(c, row).from(column).store(count, sums);
    }

    template <class Type>
    void run(int64_t begin, int64_t end) const
    {
        alignas(64) Sums sums;
        int64_t length = divide_up(end - begin, streams);
        /* Another core has just written `wide`. Asking for all of it at once hides most of the latency. */
        for (int64_t at = 0; at < pitch; at += 16)
            __builtin_prefetch(wide + at);
        for (int64_t first = 0; first < length; first += run_columns) {
            int64_t count = smaller(run_columns, length - first);
            for (int64_t place = 0; place < count; place++) {
                const char *columns[streams];
                for (int64_t j = 0; j < streams; j++)
                    columns[j] =
                        static_cast<const char *>(b.data) +
                        smaller(begin + j * length + first + place, end - 1) * b.stride[1] * Type::size;
                int64_t row = 0;
                for (; row + block_rows <= m; row += block_rows)
                    multiply_block<Type, block_rows>(row, columns, sums, place);
                for (; row < m; row++)
                    multiply_block<Type, 1>(row, columns, sums, place);
            }
            for (int64_t j = 0, column = begin + first; j < streams && column < end; j++, column += length)
                for (int64_t row = 0; row < m; row++)
                    write(row, column, smaller(count, end - column), sums[row][j]);
        }
    }
};

} // namespace

bool has_few_rows(const gh_launch &launch)
{
    const gh_array &b = launch.inputs[1], &c = launch.outputs[0];
    return c.rank == 2 && c.shape[0] <= most_rows && b.stride[0] == 1 && b.shape[0] >= lanes;
}

gh_status multiply_few_rows(const gh_launch &launch, const Context &context)
{
    FewRows product{launch};
    product.wide = take_scratch<float>(context, product.m * product.pitch);
    if (!product.wide || context.is_dry)
        return product.wide ? GH_OK : GH_ERR_DEVICE_MEMORY;
    for (int64_t row = 0; row < product.m; row++) {
        float *values = product.wide + row * product.pitch;
        row_of(product.a, row).load(product.k, values);
        fill(values + product.k, product.pitch - product.k, 0.0f);
    }
    constexpr int64_t grain = 32; /* Threads do not write to one cache line. */
    int64_t grains = divide_up(product.n, grain);
    share_out(threads_for(context, grains, grain * product.k), grains,
              [&](int64_t begin, int64_t end, int32_t) {
                  with_stored(product.b.dtype, [&](auto type) {
                      product.run<decltype(type)>(begin * grain, smaller(end * grain, product.n));
                  });
              });
    return GH_OK;
}

} // namespace GH_ISA
