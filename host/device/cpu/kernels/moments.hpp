/* A row's mean and deviation, as the norms take them. */
#pragma once
#include "device/cpu/kernels/simd.hpp"

namespace GH_ISA {

struct Moments {
    float mean, inverse_deviation;
};

template <class Term>
float mean_over(int64_t length, Term term)
{
    return float(sum_over(length, term) / double(length));
}

inline Moments moments_of(const float *x, int64_t length, bool is_centred, double eps)
{
    float mean = is_centred ? mean_over(length, [=](auto at) { return at.get(x); }) : 0;
    float variance = mean_over(length, [=](auto at) {
        Vec centred = at.get(x) - mean;
        return centred * centred;
    });
    return {mean, 1 / __builtin_sqrtf(variance + float(eps))};
}

/* Replaces a row x by the gradient that gain * rms_norm(x) passes to it. */
inline void rms_norm_gradient(float *x, const float *grad, int64_t length, double eps, float gain)
{
    float scale = moments_of(x, length, false, eps).inverse_deviation;
    float slope = scale * mean_over(length, [=](auto at) { return at.get(grad) * at.get(x); });
    each_vector(length,
                [=](auto at) { at.put(x, (at.get(grad) - at.get(x) * scale * slope) * (scale * gain)); });
}

} // namespace GH_ISA
