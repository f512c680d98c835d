/* The elementwise formulas of device/formulas.h. */
#include "device/cuda/kernels/places.cuh"

namespace {

#define FLOAT_FUNCTION(name)                                                                                 \
    DEVICE float math_##name(float x)                                                                        \
    {                                                                                                        \
        return name##f(x);                                                                                   \
    }
FLOAT_FUNCTION(exp)
FLOAT_FUNCTION(log)
FLOAT_FUNCTION(sqrt)
FLOAT_FUNCTION(sin)
FLOAT_FUNCTION(cos)
FLOAT_FUNCTION(tanh)
FLOAT_FUNCTION(erf)
FLOAT_FUNCTION(floor)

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

DEVICE float math_fmod(float dividend, float divisor)
{
    return fmodf(dividend, divisor);
}

DEVICE int64_t math_fmod(int64_t dividend, int64_t divisor)
{
    return gh_integer_rest(dividend, divisor);
}

DEVICE float math_pow(float base, float exponent)
{
    return exponent == 2 ? base * base : powf(base, exponent);
}

DEVICE int64_t math_pow(int64_t base, int64_t exponent)
{
    return gh_integer_power(base, exponent);
}

#define DEFINE_FORMULA(name, input_count, kind, flops, ...)                                                  \
    struct Formula_##name {                                                                                  \
        static constexpr gh_kernel kernel = GH_KERNEL_##name;                                                \
        static constexpr int inputs = input_count;                                                           \
        static constexpr bool takes_integers = GH_FORMULA_##kind != GH_FORMULA_FLOATING;                     \
        template <class Number>                                                                              \
        DEVICE Number of(Number a, Number b, Number c, Number zero, Number one)                              \
        {                                                                                                    \
            return __VA_ARGS__;                                                                              \
        }                                                                                                    \
    };
GH_FORMULAS(DEFINE_FORMULA)

/* An input that is the same all along the row: a plain number, or one of T's type or f32. */
template <class T>
DEVICE Values<T> constant_input(const gh_cuda_formula &p, int input, const char *row)
{
    const gh_cuda_operand &operand = p.operands[1 + input];
    if (!operand.data)
        return repeated<T>(p.numbers[input]);
    return repeated<T>(operand.dtype == GH_F32 ? load_element<float>(row, GH_F32)
                                               : load_element<float>(row, T::dtype));
}

template <class Formula, class T>
DEVICE void apply_to_packs(const gh_cuda_formula &p)
{
    constexpr int N = 1 + Formula::inputs;
    struct Inputs {
        uint4 bits[Formula::inputs];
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
            Values<T> values[3] = {}, result;
            UNROLL for (int input = 1; input < N; input++)
            {
                values[input - 1] = p.operands[input].step_bytes
                                        ? widen<T>(inputs.bits[input - 1])
                                        : constant_input<T>(p, input - 1, place.rows[input]);
            }
            EACH_ELEMENT(i)
            result.at[i] = Formula::of(values[0].at[i], values[1].at[i], values[2].at[i], 0.0f, 1.0f);
            store<T>(p.operands[0], place.rows[0], place.column, place.count, result);
        });
}

/* Both are side operands, so this also converts between T and f32. */
template <class T>
DEVICE void copy_packs(const gh_cuda_formula &p)
{
    const gh_cuda_operand &source = p.operands[1];
    each_own_pack<T, 2>(
        p.rows, p.operands,
        [&](const Place<2> &place) {
            return source.step_bytes ? fetch_side<T>(source, place.rows[1], place.column, place.count)
                                     : SideBits<T>{};
        },
        [&](const Place<2> &place, const SideBits<T> &bits) {
            store_side<T>(p.operands[0], place.rows[0], place.column, place.count,
                          source.step_bytes ? widen_side<T>(source, bits)
                                            : constant_input<T>(p, 0, place.rows[1]));
        });
}

template <class Formula, class T, int N>
DEVICE void apply_to_element(const gh_cuda_formula &p, const Place<N> &place,
                             const typename T::Value *numbers)
{
    using Value = typename T::Value;
    Value values[3] = {};
    UNROLL for (int input = 1; input < N; input++)
    {
        values[input - 1] = p.operands[input].data
                                ? fetch<T>(p.operands[input], place.rows[input], place.column)
                                : numbers[input - 1];
    }
    constexpr bool divides =
        Formula::kernel == GH_KERNEL_remainder || Formula::kernel == GH_KERNEL_floor_divide;
    if (divides && sizeof(Value) == sizeof(int64_t) && values[1] == 0)
        check_index(0, GH_FAULT_ZERO_DIVISOR, p.blame);
    store<T>(p.operands[0], place.rows[0], place.column, 1,
             {{Formula::of(values[0], values[1], values[2], Value(0), Value(1))}});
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
        if constexpr (Formula::takes_integers)
            if (place.count && p.on_integers)
                apply_to_element<Formula, variants::integers>(p, place, p.integers);
    }
}

} // namespace

/* Formulas with a bool operand have no packed variants, and `any` serves integers too. */
#define PACKED_ARITHMETIC(name) PACKED_VARIANTS(name, gh_cuda_formula, apply_to_packs<Formula_##name, T>(p))
#define PACKED_FLOATING(name) PACKED_VARIANTS(name, gh_cuda_formula, apply_to_packs<Formula_##name, T>(p))
#define PACKED_CONVERSION(name) PACKED_VARIANTS(name, gh_cuda_formula, copy_packs<T>(p))
#define PACKED_COMPARISON(name)
#define PACKED_SELECTION(name)
#define DEFINE_KERNELS(name, inputs, kind, ...)                                                              \
    PACKED_##kind(name) KERNEL(name##_any, gh_cuda_formula)                                                  \
    {                                                                                                        \
        apply_to_elements<Formula_##name>(p);                                                                \
    }
GH_FORMULAS(DEFINE_KERNELS)
