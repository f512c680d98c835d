#include "scalar_functions.h"

#include "library.h"

#include <cmath>

namespace fake_cudnn {
namespace {

template <typename Formula>
void apply_along(Row x, Row b, Row t, int64_t count, float *y, Formula formula)
{
    for (int64_t i = 0; i < count; i++)
        y[i] = formula(x.scale * x.start[i * x.step], b.scale * b.start[i * b.step], t.start[i * t.step]);
}

template <typename Formula>
void fold_groups(const float *x, int64_t count, int64_t group, double *results, Formula formula)
{
    for (int64_t i = 0; i < count; i++)
        for (int64_t member = 0; member < group; member++)
            results[i] = formula(results[i], *x++);
}

} // namespace

const PointwiseFunction &pointwise_function(int mode)
{
#define MODE(name, input_count, result)                                                                      \
    {                                                                                                        \
        CUDNN_POINTWISE_##name, input_count, [](auto... arguments) {                                         \
            apply_along(arguments..., [](float x, float b, float t) -> float { return (result); });          \
        }                                                                                                    \
    }
    static const PointwiseFunction functions[] = {
        MODE(IDENTITY, 1, x),
        {CUDNN_POINTWISE_GEN_INDEX, 1, nullptr},
        MODE(NEG, 1, -x),
        MODE(ABS, 1, std::fabs(x)),
        MODE(CEIL, 1, std::ceil(x)),
        MODE(FLOOR, 1, std::floor(x)),
        MODE(EXP, 1, std::exp(x)),
        MODE(LOG, 1, std::log(x)),
        MODE(SQRT, 1, std::sqrt(x)),
        MODE(RSQRT, 1, 1 / std::sqrt(x)),
        MODE(RECIPROCAL, 1, 1 / x),
        MODE(SIN, 1, std::sin(x)),
        MODE(COS, 1, std::cos(x)),
        MODE(ERF, 1, std::erf(x)),
        MODE(TANH_FWD, 1, std::tanh(x)),
        MODE(SIGMOID_FWD, 1, 1 / (1 + std::exp(-x))),
        MODE(LOGICAL_NOT, 1, x == 0),
        MODE(ADD, 2, x + b),
        MODE(ADD_SQUARE, 2, x + b * b),
        MODE(SUB, 2, x - b),
        MODE(MUL, 2, (x * b)),
        MODE(DIV, 2, x / b),
        MODE(MOD, 2, std::fmod(x, b)),
        MODE(POW, 2, std::pow(x, b)),
        MODE(MIN, 2, std::fmin(x, b)),
        MODE(MAX, 2, std::fmax(x, b)),
        MODE(CMP_EQ, 2, x == b),
        MODE(CMP_NEQ, 2, x != b),
        MODE(CMP_GT, 2, x > b),
        MODE(CMP_GE, 2, x >= b),
        MODE(CMP_LT, 2, x < b),
        MODE(CMP_LE, 2, x <= b),
        MODE(LOGICAL_AND, 2, x != 0 && b != 0),
        MODE(LOGICAL_OR, 2, x != 0 || b != 0),
        MODE(BINARY_SELECT, 3, t != 0 ? x : b),
    };
#undef MODE
    for (const PointwiseFunction &function : functions)
        if (function.mode == mode)
            return function;
    refuse(CUDNN_STATUS_NOT_SUPPORTED, "the fake does not model pointwise mode %d", mode);
}

const ReductionFunction &reduction_function(int mode)
{
#define OPERATOR(name, initial, result)                                                                      \
    {                                                                                                        \
        CUDNN_REDUCE_TENSOR_##name, initial, [](auto... arguments) {                                         \
            fold_groups(arguments..., [](double so_far, double x) { return (result); });                     \
        }                                                                                                    \
    }
    static const ReductionFunction functions[] = {
        OPERATOR(ADD, 0, so_far + x),
        OPERATOR(MUL, 1, (so_far * x)),
        OPERATOR(MIN, INFINITY, x < so_far ? x : so_far),
        OPERATOR(MAX, -INFINITY, x > so_far ? x : so_far),
        OPERATOR(AMAX, 0, std::fmax(so_far, std::fabs(x))),
    };
#undef OPERATOR
    for (const ReductionFunction &function : functions)
        if (function.mode == mode)
            return function;
    refuse(CUDNN_STATUS_NOT_SUPPORTED, "the fake does not model reduction operator %d", mode);
}

} // namespace fake_cudnn
