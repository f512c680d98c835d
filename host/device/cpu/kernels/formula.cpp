/* The elementwise formulas of device/formulas.h. */
#include "device/cpu/kernels/kernel.hpp"

extern "C" {
#include "device/layout.h"
}

namespace GH_ISA {

static int64_t math_pow(int64_t base, int64_t exponent)
{
    return gh_integer_power(base, exponent);
}

static int64_t math_divide(int64_t dividend, int64_t divisor)
{
    return gh_integer_quotient(dividend, divisor);
}

static int64_t math_fmod(int64_t dividend, int64_t divisor)
{
    return gh_integer_rest(dividend, divisor);
}

static int64_t math_floor(int64_t x)
{
    return x;
}

static Vec math_divide(Vec dividend, Vec divisor)
{
    return dividend / divisor;
}

static Vec math_floor(Vec x)
{
    for (int64_t lane = 0; lane < lanes; lane++)
        x[lane] = __builtin_floorf(x[lane]);
    return x;
}

/* libmvec has no fmod. In f64 the plain formula is exact while the quotient is small. */
static Vec math_fmod(Vec dividend, Vec divisor)
{
    Vec rest, quotient = dividend / divisor;
    auto is_plain = (quotient * quotient < 0x1p48f) & (divisor < infinity) & (divisor > -infinity);
    if (any_above(is_plain ? Vec{} : splat(1), 0)) {
        for (int64_t lane = 0; lane < lanes; lane++)
            rest[lane] = __builtin_fmodf(dividend[lane], divisor[lane]);
        return rest;
    }
    for (int64_t lane = 0; lane < lanes; lane++) {
        double a = dividend[lane], b = divisor[lane];
        rest[lane] = __builtin_copysignf(float(a - double(int32_t(a / b)) * b), dividend[lane]);
    }
    return rest;
}

namespace {

template <class T>
using Loop = void(T *result, const T *a, const T *b, const T *c, int64_t count);

#define DEFINE_FORMULA(name, inputs, kind, flops, ...)                                                       \
    struct Formula_##name {                                                                                  \
        static constexpr bool takes_integers = GH_FORMULA_##kind != GH_FORMULA_FLOATING;                     \
        template <class T>                                                                                   \
        static T of(T a, T b, T c, T zero, T one)                                                            \
        {                                                                                                    \
            return __VA_ARGS__;                                                                              \
        }                                                                                                    \
    };
GH_FORMULAS(DEFINE_FORMULA)

template <class Formula>
void float_loop(float *result, const float *a, const float *b, const float *c, int64_t count)
{
    each_vector(count, [=](auto at) {
        at.put(result, Formula::of(at.get(a), at.get(b), at.get(c), Vec{}, splat(1)));
    });
}

template <class Formula>
void integer_loop(int64_t *result, const int64_t *a, const int64_t *b, const int64_t *c, int64_t count)
{
    if constexpr (Formula::takes_integers)
        for (int64_t i = 0; i < count; i++)
            result[i] = Formula::of(a[i], b[i], c[i], int64_t{0}, int64_t{1});
}

struct Loops {
    int32_t input_count;
    Loop<float> *on_floats;
    Loop<int64_t> *on_integers;
};

#define LOOPS(name, inputs, ...) {inputs, float_loop<Formula_##name>, integer_loop<Formula_##name>},
const Loops loops[] = {GH_FORMULAS(LOOPS)};

/* One formula on one set of operands. With no loop, it is a copy. */
template <class T>
struct Job {
    Loop<T> *loop;
    int32_t input_count;
    const double *scalars; /* stand for the inputs that have no data */

    /* input_line(i) is asked only for the inputs that have data. */
    template <class InputLine>
    [[gnu::always_inline]] void compute(const gh_array *inputs, InputLine input_line, Line output,
                                        int64_t count) const
    {
        alignas(64) T buffers[4][chunk];
        const T *values[3] = {buffers[0], buffers[0], buffers[0]};
        for (int32_t i = 0; i < input_count; i++) {
            if (!inputs[i].data)
                fill(buffers[i], count, T(scalars[i]));
            values[i] = inputs[i].data ? input_line(i).read(count, buffers[i]) : buffers[i];
        }
        if (loop) {
            T *result = output.target(buffers[3]);
            loop(result, values[0], values[1], values[2], count);
            values[0] = result;
        }
        output.write(count, values[0]);
    }
};

constexpr int64_t tile_side = 64, least_tiled_side = 16;

/* A long axis other than the last along which the elements are adjacent, if those of a row are not; or -1. */
int32_t crossing_axis(const gh_array &array)
{
    if (!array.data || array.stride[array.rank - 1] <= 1)
        return -1;
    for (int32_t axis = array.rank - 2; axis >= 0; axis--)
        if (array.stride[axis] == 1 && array.shape[axis] >= least_tiled_side)
            return axis;
    return -1;
}

/* Makes four columns of the square, from `left` on, out of four lines. */
void turn(const float (*lines)[tile_side], int64_t rows, int64_t left, float (*square)[tile_side])
{
    for (int64_t row = 0; row < rows; row += 4) {
        __m128 four[4];
        for (int k = 0; k < 4; k++)
            four[k] = _mm_loadu_ps(lines[k] + row);
        _MM_TRANSPOSE4_PS(four[0], four[1], four[2], four[3]);
        for (int k = 0; k < 4; k++)
            _mm_storeu_ps(square[row + k] + left, four[k]);
    }
}

void turn(const int64_t (*lines)[tile_side], int64_t rows, int64_t left, int64_t (*square)[tile_side])
{
    for (int64_t row = 0; row < rows; row++)
        for (int k = 0; k < 4; k++)
            square[row][left + k] = lines[k][row];
}

/* Fills the square from columns whose elements are adjacent, and which start along `top`. */
template <class T>
void load_crossing(Line top, int64_t rows, int64_t count, T (*square)[tile_side])
{
    alignas(64) T lines[4][tile_side] = {};
    for (int64_t left = 0; left < count; left += 4) {
        for (int64_t k = 0; k < 4 && left + k < count; k++)
            Line{top.from(left + k).data, 1, top.dtype}.load(rows, lines[k]);
        turn(lines, rows, left, square);
    }
}

/* Inputs that are adjacent along the last axis but one are read that way, a square at a time. Reading them by
 * rows would fetch a cache line for each element. */
template <class T>
void apply_in_tiles(const Job<T> &job, const gh_array *inputs, const gh_array &output, const Context &context)
{
    const int32_t down = output.rank - 2;
    const int64_t height = output.shape[down], width = row_length(output);
    const int64_t tiles_down = divide_up(height, tile_side), tiles_across = divide_up(width, tile_side);
    const int64_t tiles = gh_array_count(&output, 0, down) * tiles_down * tiles_across;
    const int32_t threads = threads_for(context, tiles, tile_side * tile_side);
    share_out(threads, tiles, [&](int64_t begin, int64_t end, int32_t) {
        alignas(64) T squares[3][tile_side][tile_side];
        for (int64_t tile = begin; tile < end; tile++) {
            const int64_t left = tile % tiles_across * tile_side,
                          top = tile / tiles_across % tiles_down * tile_side;
            const int64_t first_row = tile / tiles_across / tiles_down * height + top;
            const int64_t rows = smaller(tile_side, height - top), count = smaller(tile_side, width - left);
            Line corners[3];
            int64_t row_bytes[3];
            for (int32_t i = 0; i < job.input_count; i++) {
                if (!inputs[i].data)
                    continue;
                corners[i] = row_of(inputs[i], first_row).from(left);
                row_bytes[i] = inputs[i].stride[down] * size_of(inputs[i].dtype);
                if (crossing_axis(inputs[i]) != down)
                    continue;
                load_crossing(corners[i], rows, count, squares[i]);
                corners[i] = {reinterpret_cast<char *>(squares[i]), 1, Line::dtype_of<T>};
                row_bytes[i] = sizeof squares[i][0];
            }
            Line target = row_of(output, first_row).from(left);
            for (int64_t row = 0; row < rows; row++) {
                job.compute(
                    inputs, [&](int32_t i) { return corners[i]; }, target, count);
                target.data += output.stride[down] * size_of(output.dtype);
                for (int32_t i = 0; i < job.input_count; i++)
                    if (inputs[i].data)
                        corners[i].data += row_bytes[i];
            }
        }
    });
}

template <class T>
void apply_in_rows(const Job<T> &job, const gh_array *inputs, const gh_array &output, const Context &context)
{
    each_piece_of(output, context, [&](int64_t row, int64_t column, int64_t count) {
        auto input_line = [&](int32_t i) { return row_of(inputs[i], row).from(column); };
        job.compute(inputs, input_line, row_of(output, row).from(column), count);
    });
}

/* Elements are independent, so the axes may be walked in whatever order suits the memory. */
template <class T>
void apply(const Job<T> &job, const gh_array *given_inputs, const gh_array &given_output,
           const Context &context)
{
    if (given_output.rank == 1)
        return apply_in_rows(job, given_inputs, given_output, context);
    gh_array inputs[3] = {}, output = given_output;
    memcpy(inputs, given_inputs, job.input_count * sizeof *inputs);
    auto move_axis = [&](int32_t from, int32_t to) {
        gh_array_move_axis(&output, from, to);
        for (gh_array &input : inputs)
            if (input.data)
                gh_array_move_axis(&input, from, to);
    };
    if (crossing_axis(output) >= 0)
        move_axis(crossing_axis(output), output.rank - 1);
    for (const gh_array &input : inputs) {
        if (crossing_axis(input) >= 0 && row_length(output) >= least_tiled_side) {
            move_axis(crossing_axis(input), output.rank - 2);
            return apply_in_tiles(job, inputs, output, context);
        }
    }
    apply_in_rows(job, inputs, output, context);
}

void check_divisors(const gh_launch &launch, const Context &context)
{
    const gh_array &divisors = launch.inputs[1];
    bool has_zero = !divisors.data && launch.attrs.formula.scalars[1] == 0;
    if (divisors.data)
        each_piece(0, gh_array_numel(&divisors), row_length(divisors),
                   [&](int64_t row, int64_t column, int64_t count) {
                       int64_t buffer[chunk];
                       const int64_t *values = row_of(divisors, row).from(column).read(count, buffer);
                       for (int64_t i = 0; i < count; i++)
                           has_zero |= values[i] == 0;
                   });
    if (has_zero)
        check_index(0, GH_FAULT_ZERO_DIVISOR, launch, context);
}

} // namespace

gh_status run_formula(const gh_launch &launch, const Context &context)
{
    const Loops &formula = loops[launch.kernel];
    bool is_copy = launch.kernel == GH_KERNEL_copy; /* Reading and writing are all of it. */
    if (launch.on_integers &&
        (launch.kernel == GH_KERNEL_remainder || launch.kernel == GH_KERNEL_floor_divide))
        check_divisors(launch, context);
    if (launch.on_integers)
        apply<int64_t>(
            {is_copy ? nullptr : formula.on_integers, formula.input_count, launch.attrs.formula.scalars},
            launch.inputs, launch.outputs[0], context);
    else
        apply<float>(
            {is_copy ? nullptr : formula.on_floats, formula.input_count, launch.attrs.formula.scalars},
            launch.inputs, launch.outputs[0], context);
    return GH_OK;
}

void copy_floats(const gh_array &to, const gh_array &from, const Context &context)
{
    const double zero = 0;
    if (!context.is_dry)
        apply<float>({nullptr, 1, &zero}, &from, to, context);
}

} // namespace GH_ISA
