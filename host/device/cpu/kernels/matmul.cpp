/* Batched matrix products: brings the operands into a form that oneDNN takes, and shares out the work. */
#include "device/cpu/kernels/matmul_few.hpp"

extern "C" {
#include "device/cpu/gemm.h"
}

namespace GH_ISA {
namespace {

/* A result as wide as a vocabulary is cut into strips, which threads take as they come free. */
constexpr int64_t strip_columns = 1024, wide_columns = 8 * strip_columns;
constexpr int64_t symmetric_band_rows = 48;

void swap_matrix_axes(gh_array &array)
{
    gh_array before = array;
    for (int32_t i = 1; i <= 2; i++) {
        array.shape[array.rank - i] = before.shape[array.rank - 3 + i];
        array.stride[array.rank - i] = before.stride[array.rank - 3 + i];
    }
}

/* Whether the matrices are row-major or column-major. The stride of an axis of size 1 is free to set. */
bool settle_strides(gh_array &array)
{
    int64_t rows = array.shape[array.rank - 2], columns = array.shape[array.rank - 1];
    int64_t &row_stride = array.stride[array.rank - 2], &column_stride = array.stride[array.rank - 1];
    if (columns == 1)
        column_stride = 1;
    if (rows == 1)
        row_stride = column_stride == 1 ? columns : 1;
    return (column_stride == 1 && row_stride >= columns) || (row_stride == 1 && column_stride >= rows);
}

/* Replaces the array by an uninitialised row-major one in scratch memory. */
bool move_to_scratch(gh_array &array, gh_dtype dtype, const Context &context)
{
    int64_t count = 1;
    for (int32_t axis = array.rank - 1; axis >= 0; axis--) {
        array.stride[axis] = count;
        count *= array.shape[axis];
    }
    array.dtype = dtype;
    array.data = take_scratch<char>(context, count * size_of(dtype));
    return array.data;
}

/* Copies an operand that oneDNN cannot read as it is; a broadcast matrix is copied once. */
bool make_readable(gh_array &operand, gh_dtype dtype, const Context &context)
{
    if (settle_strides(operand) && operand.dtype == dtype)
        return true;
    gh_array source = operand;
    for (int32_t axis = 0; axis < operand.rank - 2; axis++)
        if (operand.stride[axis] == 0)
            source.shape[axis] = 1;
    bool is_by_columns = source.stride[source.rank - 2] == 1 && source.stride[source.rank - 1] > 1;
    if (is_by_columns)
        swap_matrix_axes(source);
    gh_array packed = source;
    if (!move_to_scratch(packed, dtype, context))
        return false;
    copy_floats(packed, source, context);
    if (is_by_columns)
        swap_matrix_axes(packed);
    for (int32_t axis = 0; axis < operand.rank - 2; axis++) {
        packed.shape[axis] = operand.shape[axis];
        packed.stride[axis] = operand.stride[axis] == 0 ? 0 : packed.stride[axis];
    }
    operand = packed;
    return settle_strides(operand);
}

void add_bias(const gh_array &to, const gh_array &from, const Line &bias, const Context &context)
{
    each_piece_of(to, context, [&](int64_t row, int64_t column, int64_t count) {
        float buffers[2][chunk];
        const float *x = row_of(from, row).from(column).read(count, buffers[0]);
        const float *shift = bias.from(column).read(count, buffers[1]);
        Line line = row_of(to, row).from(column);
        float *sum = line.target(buffers[0]);
        each_vector(count, [=](auto at) { at.put(sum, at.get(x) + at.get(shift)); });
        line.write(count, sum);
    });
}

struct Product {
    gh_array a, b, addend, bias, c;
    float alpha, beta;
    int64_t m = c.shape[c.rank - 2], n = c.shape[c.rank - 1], k = a.shape[a.rank - 1];

    static gh_matrix part(const gh_array &array, int64_t batch, int64_t row, int64_t column)
    {
        int64_t row_stride = array.stride[array.rank - 2], column_stride = array.stride[array.rank - 1];
        int64_t offset =
            offset_of(array, 0, array.rank - 2, batch) + row * row_stride + column * column_stride;
        return {line_at(array, offset, 1).data, row_stride, column_stride};
    }

    /* Puts a block of the addend where oneDNN will add to it: just before, so that it is still cached. */
    void seed(int64_t batch, int64_t row, int64_t rows, int64_t column, int64_t columns,
              int32_t threads) const
    {
        auto block = [&](const gh_array &array) {
            gh_matrix matrix = part(array, batch, row, column);
            return gh_array{
                matrix.data, array.dtype, 2, {rows, columns}, {matrix.row_stride, matrix.column_stride}};
        };
        Context context{};
        context.threads = threads;
        if (bias.data)
            add_bias(block(c), block(addend), row_of(bias, 0).from(column), context);
        else if (addend.data && addend.data != c.data)
            copy_floats(block(c), block(addend), context);
    }

    gh_status run_block(gh_gemm_cache **cache, int64_t batch, int64_t row, int64_t rows, int64_t column,
                        int64_t columns) const
    {
        seed(batch, row, rows, column, columns, omp_get_max_threads());
        gh_gemm gemm{a.dtype,
                     rows,
                     columns,
                     k,
                     part(a, batch, row, 0),
                     part(b, batch, 0, column),
                     part(c, batch, row, column),
                     alpha,
                     beta,
                     c.dtype != a.dtype};
        return gh_gemm_run(cache, &gemm);
    }

    /* Copies what a band has left of the diagonal to above it. */
    template <class Element>
    void mirror(int64_t batch, int64_t first_row, int64_t end_row) const
    {
        auto *elements = static_cast<Element *>(part(c, batch, 0, 0).data);
        int64_t row = first_row;
        if constexpr (sizeof(Element) == sizeof(float)) {
            static_assert(symmetric_band_rows % 4 == 0);
            for (; row + 4 <= end_row; row += 4) {
                for (int64_t column = 0; column < first_row; column += 4) {
                    __m128 lines[4];
                    for (int i = 0; i < 4; i++)
                        lines[i] = _mm_loadu_ps(&elements[(row + i) * n + column]);
                    _MM_TRANSPOSE4_PS(lines[0], lines[1], lines[2], lines[3]);
                    for (int i = 0; i < 4; i++)
                        _mm_storeu_ps(&elements[(column + i) * n + row], lines[i]);
                }
            }
        }
        for (; row < end_row; row++)
            for (int64_t column = 0; column < first_row; column++)
                elements[column * n + row] = elements[row * n + column];
    }

    /* Computes bands of rows up to the diagonal, and mirrors them. */
    gh_status run_symmetric(gh_gemm_cache **cache, int64_t batch) const
    {
        for (int64_t row = 0; row < m; row += symmetric_band_rows) {
            int64_t end = smaller(row + symmetric_band_rows, m);
            GH_TRY(run_block(cache, batch, row, end - row, 0, end));
            if (c.dtype == GH_F32)
                mirror<float>(batch, row, end);
            else
                mirror<uint16_t>(batch, row, end);
        }
        return GH_OK;
    }

    /* oneDNN reads a few elements from each of many rows at a time, which thrashes the cache when the rows
     * are as far apart as those of the logits' gradient. So each block of `a` is first copied together. The
     * block's sizes are measured, and deliberately no powers of two. */
    gh_status run_gathered(const Context &context) const
    {
        bool is_by_rows = a.stride[1] == 1;
        int64_t block_rows = smaller<int64_t>(1008, divide_up(m, context.threads));
        int64_t block_depth = is_by_rows ? 720 : 256, line_stride = a.stride[is_by_rows ? 0 : 1];
        float *memory = take_scratch<float>(context, context.threads * block_rows * block_depth);
        if (!memory || context.is_dry)
            return memory ? GH_OK : GH_ERR_DEVICE_MEMORY;
        return run_tasks(context.threads, divide_up(m, block_rows), [&](int64_t task, int32_t thread) {
            float *block = memory + thread * block_rows * block_depth;
            int64_t row = task * block_rows, rows = smaller(block_rows, m - row);
            seed(0, row, rows, 0, n, 1);
            for (int64_t first = 0; first < k; first += block_depth) {
                int64_t depth = smaller(block_depth, k - first), length = is_by_rows ? depth : rows;
                const auto *source = static_cast<const float *>(part(a, 0, row, first).data);
                for (int64_t line = 0; line < (is_by_rows ? rows : depth); line++)
                    memcpy(block + line * length, source + line * line_stride, length * sizeof(float));
                gh_matrix gathered = is_by_rows ? gh_matrix{block, length, 1} : gh_matrix{block, 1, length};
                gh_gemm gemm{GH_F32,
                             rows,
                             n,
                             depth,
                             gathered,
                             part(b, 0, first, 0),
                             part(c, 0, row, 0),
                             alpha,
                             first == 0 ? beta : 1,
                             false};
                GH_TRY(gh_gemm_run(&context.gemm_caches[thread], &gemm));
            }
            return gh_status{GH_OK};
        });
    }

    /* Threads that have a matrix or a strip each beat threads that share one. */
    gh_status run(bool is_symmetric, const Context &context) const
    {
        if (a.dtype == GH_F32 && c.rank == 2 && larger(a.stride[0], a.stride[1]) >= wide_columns && n >= 64 &&
            k >= 64 && m >= 128 * int64_t{context.threads})
            return run_gathered(context);
        if (context.is_dry)
            return GH_OK;
        int64_t batches = gh_array_count(&c, 0, c.rank - 2);
        int64_t width = n >= wide_columns && m >= 64 && !is_symmetric ? strip_columns : n;
        int64_t strips = divide_up(n, width), tasks = batches * strips;
        int32_t threads = threads_for(context, tasks * context.threads, m * width * k / 16 / context.threads);
        if (tasks < threads || (tasks % threads != 0 && tasks < 4 * int64_t{threads})) {
            for (int64_t batch = 0; batch < batches; batch++)
                GH_TRY(run_block(context.gemm_caches, batch, 0, m, 0, n));
            return GH_OK;
        }
        return run_tasks(threads, tasks, [&](int64_t task, int32_t thread) {
            gh_gemm_cache **cache = &context.gemm_caches[thread];
            int64_t batch = task / strips, column = task % strips * width;
            return is_symmetric ? run_symmetric(cache, batch)
                                : run_block(cache, batch, 0, m, column, smaller(width, n - column));
        });
    }
};

} // namespace

gh_status run_matmul(const gh_launch &launch, const Context &context)
{
    if (has_few_rows(launch))
        return multiply_few_rows(launch, context);
    const gh_array &addend = launch.inputs[2], &result = launch.outputs[0];
    gh_dtype dtype = launch.inputs[0].dtype == GH_BF16 && context.has_bf16_gemm ? GH_BF16 : GH_F32;
    bool needs_rounding = dtype == GH_F32 && result.dtype != GH_F32;
    Product product{launch.inputs[0],
                    launch.inputs[1],
                    addend,
                    launch.inputs[3],
                    result,
                    float(launch.attrs.matmul.alpha),
                    addend.data ? float(launch.attrs.matmul.beta) : 0};
    if (product.k == 0) { /* A sum of nothing. Such a product's beta is 1. */
        if (product.bias.data && !context.is_dry)
            add_bias(result, addend, row_of(product.bias, 0), context);
        else
            copy_floats(result, addend, context);
        return GH_OK;
    }
    if (!make_readable(product.a, dtype, context) || !make_readable(product.b, dtype, context) ||
        (needs_rounding && !move_to_scratch(product.c, dtype, context)))
        return GH_ERR_DEVICE_MEMORY;
    settle_strides(product.c);

    GH_TRY(product.run(launch.attrs.matmul.symmetric, context));
    if (needs_rounding)
        copy_floats(result, product.c, context);
    return GH_OK;
}

} // namespace GH_ISA
