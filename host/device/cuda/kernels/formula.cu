/* The elementwise formulas of device/formulas.h. */
#include "device/cuda/kernels/teams.cuh"

namespace {

#define FLOAT_FUNCTION(name)                                                                                 \
    DEVICE float math_##name(float x)                                                                        \
    {                                                                                                        \
        return name##f(x);                                                                                   \
    }
FLOAT_FUNCTION(exp)
FLOAT_FUNCTION(log)
FLOAT_FUNCTION(sqrt)
FLOAT_FUNCTION(tanh)
FLOAT_FUNCTION(erf)
FLOAT_FUNCTION(floor)

/* These take a hundred instructions or more, so one copy serves all kernels. */
#define LONG_FUNCTION static __device__ __noinline__

LONG_FUNCTION float math_sin(float x)
{
    return sinf(x);
}

LONG_FUNCTION float math_cos(float x)
{
    return cosf(x);
}

LONG_FUNCTION float math_fmod(float dividend, float divisor)
{
    return fmodf(dividend, divisor);
}

LONG_FUNCTION float general_power(float base, float exponent)
{
    return powf(base, exponent);
}

DEVICE int64_t math_floor(int64_t x)
{
    return x;
}

DEVICE float math_divide(float dividend, float divisor)
{
    return dividend / divisor;
}

DEVICE int64_t math_divide(int64_t dividend, int64_t divisor)
{
    return gh_integer_quotient(dividend, divisor);
}

DEVICE int64_t math_fmod(int64_t dividend, int64_t divisor)
{
    return gh_integer_rest(dividend, divisor);
}

DEVICE float math_pow(float base, float exponent)
{
    return exponent == 2 ? base * base : general_power(base, exponent);
}

DEVICE int64_t math_pow(int64_t base, int64_t exponent)
{
    return gh_integer_power(base, exponent);
}

#define DEFINE_FORMULA(name, input_count, kind, flops, ...)                                                  \
    struct Formula_##name {                                                                                  \
        static constexpr int inputs = input_count;                                                           \
        static constexpr bool takes_integers = GH_FORMULA_##kind != GH_FORMULA_FLOATING;                     \
        template <class Number>                                                                              \
        DEVICE Number of(Number a, Number b, Number c, Number zero, Number one)                              \
        {                                                                                                    \
            return __VA_ARGS__;                                                                              \
        }                                                                                                    \
        template <class T>                                                                                   \
        DEVICE Values<T> apply(const gh_cuda_formula &, const Values<T> (&values)[3])                        \
        {                                                                                                    \
            return each_of<Formula_##name, T>(values);                                                       \
        }                                                                                                    \
    };

template <class Formula, class T>
DEVICE Values<T> each_of(const Values<T> (&values)[3])
{
    using Value = typename T::Value;
    Values<T> result{};
    if constexpr (Formula::takes_integers || std::is_same_v<Value, float>) {
        EACH_ELEMENT(i)
        result.at[i] = Formula::of(values[0].at[i], values[1].at[i], values[2].at[i], Value(0), Value(1));
    }
    return result;
}

GH_FORMULAS(DEFINE_FORMULA)

/* Whichever formula of so many inputs the launch names. */
template <int input_count>
struct Chosen {
    static constexpr int inputs = input_count;

    template <class T>
    DEVICE Values<T> apply(const gh_cuda_formula &p, const Values<T> (&values)[3])
    {
#define FORMULA_CASE(name, its_inputs, ...)                                                                  \
    case GH_KERNEL_##name:                                                                                   \
        if constexpr (its_inputs == inputs)                                                                  \
            return each_of<Formula_##name, T>(values);                                                       \
        break;
        switch (p.kernel) {
            GH_FORMULAS(FORMULA_CASE)
        default:
            break;
        }
        __builtin_unreachable();
    }
};

/* An input that is the same all along the row, or a plain number. */
template <class T>
DEVICE Values<T> constant_input(const gh_cuda_formula &p, int input, const char *row)
{
    const gh_cuda_operand &operand = p.operands[1 + input];
    if (!operand.data)
        return repeated<T>(p.numbers[input]);
    if constexpr (is_vec4<T>)
        return repeated<T>(load_element<float>(row, operand.dtype));
    else
        return repeated<T>(operand.dtype == GH_F32 ? load_element<float>(row, GH_F32)
                                                   : load_element<float>(row, T::dtype));
}

template <class Formula, class T>
DEVICE void apply_to_packs(const gh_cuda_formula &p)
{
    constexpr int N = 1 + Formula::inputs;
    struct Inputs {
        typename T::Bits bits[Formula::inputs];
    };
    each_own_pack<T, N>(
        p.rows, p.operands,
        [&](const Place<N> &place) {
            Inputs inputs{};
            UNROLL for (int input = 1; input < N; input++)
            {
                if (p.operands[input].step_bytes)
                    inputs.bits[input - 1] = fetch<T>(p.operands[input], place.rows[input], place.column);
            }
            return inputs;
        },
        [&](const Place<N> &place, const Inputs &inputs) {
            Values<T> values[3] = {};
            UNROLL for (int input = 1; input < N; input++)
            {
                values[input - 1] = p.operands[input].step_bytes
                                        ? widen<T>(inputs.bits[input - 1])
                                        : constant_input<T>(p, input - 1, place.rows[input]);
            }
            store<T>(p.operands[0], place.rows[0], place.column, place.count,
                     Formula::template apply<T>(p, values));
        });
}

template <class Formula, class T, int N>
DEVICE void apply_to_element(const gh_cuda_formula &p, const Place<N> &place,
                             const typename T::Value *numbers)
{
    Values<T> values[3] = {};
    UNROLL for (int input = 1; input < N; input++)
    {
        values[input - 1] = p.operands[input].data
                                ? load<T>(p.operands[input], place.rows[input], place.column)
                                : repeated<T>(numbers[input - 1]);
    }
    if constexpr (Formula::inputs == 2 && std::is_same_v<T, variants::integers>)
        if (values[1].at[0] == 0 && (p.kernel == GH_KERNEL_remainder || p.kernel == GH_KERNEL_floor_divide))
            check_index(0, GH_FAULT_ZERO_DIVISOR, p.blame);
    store<T>(p.operands[0], place.rows[0], place.column, 1, Formula::template apply<T>(p, values));
}

template <class Formula>
DEVICE void apply_to_elements(const gh_cuda_formula &p)
{
    constexpr int N = 1 + Formula::inputs;
    NO_UNROLL for (int k = 0; k < GH_CUDA_PACKS; k++)
    {
        Place<N> place = place_of<variants::any, N>(p.rows, p.operands, own_pack(k));
        if (place.count && !p.on_integers)
            apply_to_element<Formula, variants::any>(p, place, p.numbers);
        if (place.count && p.on_integers)
            apply_to_element<Formula, variants::integers>(p, place, p.integers);
    }
}

} // namespace

/* Every kernel adds to the time of a build, so only the common cases have their own (parameters.h). */
#define TYPED(name, variant) VARIANT(name, variant, gh_cuda_formula, apply_to_packs<Formula_##name, T>(p))
#define VEC4(name, Formula)                                                                                  \
    KERNEL(name##_vec4, gh_cuda_formula)                                                                     \
    {                                                                                                        \
        apply_to_packs<Formula, variants::Vec4<true>>(p);                                                    \
    }
#define ANY(name, Formula)                                                                                   \
    KERNEL(name##_any, gh_cuda_formula)                                                                      \
    {                                                                                                        \
        apply_to_elements<Formula>(p);                                                                       \
    }

#define OWN_ARITHMETIC(name) TYPED(name, f32) TYPED(name, bf16)
#define OWN_FLOATING OWN_ARITHMETIC
#define OWN_COMPARISON(name) VEC4(name, Formula_##name)
#define OWN_SELECTION OWN_COMPARISON
#define OWN_CONVERSION(name) OWN_ARITHMETIC(name) OWN_COMPARISON(name) ANY(name, Formula_##name)
#define OWN_KERNELS(name, inputs, kind, ...) OWN_##kind(name)
#define OWN_F16(name) TYPED(name, f16)
GH_FORMULAS(OWN_KERNELS)
GH_CUDA_F16_FORMULAS(OWN_F16)

#define SHARED_KERNELS(name, inputs) VEC4(name, Chosen<inputs>) ANY(name, Chosen<inputs>)
SHARED_KERNELS(unary, 1)
SHARED_KERNELS(binary, 2)
SHARED_KERNELS(ternary, 3)

/* Writes one float all over a matrix whose rows do not lie in packs, such as the padding after a vocabulary.
 * A warp takes one stretch of a few rows, and its lanes count from the start of a sector. */
KERNEL(fill_rows, gh_cuda_formula)
{
    constexpr int sector_bytes = 32;
    const gh_cuda_operand &result = p.operands[0];
    const int64_t stretches = (p.rows.length + GH_CUDA_FILL_STRETCH - 1) / GH_CUDA_FILL_STRETCH;
    const int64_t band = quotient(team_number(), stretches), first_row = band * GH_CUDA_FILL_ROWS;
    const int64_t column = (team_number() - band * stretches) * GH_CUDA_FILL_STRETCH;
    const int rows = int(min(p.rows.count - first_row, int64_t(GH_CUDA_FILL_ROWS)));
    const int length = int(min(p.rows.length - column, int64_t(GH_CUDA_FILL_STRETCH)));
    auto fill = [&](auto value) {
        using Element = decltype(value);
        char *start = result.data + first_row * result.stride_bytes[0] + column * sizeof value;
        NO_UNROLL for (int row = 0; row < rows; row++, start += result.stride_bytes[0])
        {
            const int skipped = int(uintptr_t(start) % sector_bytes / sizeof value);
            NO_UNROLL for (int at = int(threadIdx.x) - skipped; at < length; at += warp_threads)
            {
                if (at >= 0)
                    reinterpret_cast<Element *>(start)[at] = value;
            }
        }
    };
    if (result.dtype == GH_F32)
        fill(p.numbers[0]);
    else
        fill(narrow_half(result.dtype, p.numbers[0]));
}
