/* The elementwise formulas of device/formulas.h. */
#include "device/cpu/kernels/kernel.hpp"

namespace GH_ISA {

static int64_t math_pow(int64_t base, int64_t exponent)
{
    return gh_integer_power(base, exponent);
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

template <class T>
void apply(Loop<T> *loop, int32_t input_count, const gh_array *inputs, const double *scalars,
           const gh_array &output, const Context &context)
{
    each_piece_of(output, context, [&](int64_t row, int64_t column, int64_t count) {
        alignas(64) T buffers[4][chunk];
        const T *values[3] = {buffers[0], buffers[0], buffers[0]};
        for (int32_t i = 0; i < input_count; i++) {
            if (!inputs[i].data)
                fill(buffers[i], count, T(scalars[i]));
            values[i] =
                inputs[i].data ? row_of(inputs[i], row).from(column).read(count, buffers[i]) : buffers[i];
        }
        Line line = row_of(output, row).from(column);
        if (loop) {
            T *result = line.target(buffers[3]);
            loop(result, values[0], values[1], values[2], count);
            values[0] = result;
        }
        line.write(count, values[0]);
    });
}

} // namespace

gh_status run_formula(const gh_launch &launch, const Context &context)
{
    const Loops &formula = loops[launch.kernel];
    bool is_copy = launch.kernel == GH_KERNEL_copy; /* Reading and writing are all of it. */
    if (launch.on_integers)
        apply<int64_t>(is_copy ? nullptr : formula.on_integers, formula.input_count, launch.inputs,
                       launch.attrs.scalars, launch.outputs[0], context);
    else
        apply<float>(is_copy ? nullptr : formula.on_floats, formula.input_count, launch.inputs,
                     launch.attrs.scalars, launch.outputs[0], context);
    return GH_OK;
}

void copy_floats(const gh_array &to, const gh_array &from, const Context &context)
{
    const double zero = 0;
    apply<float>(nullptr, 1, &from, &zero, to, context);
}

} // namespace GH_ISA
