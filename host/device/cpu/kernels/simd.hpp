/* Vectors of floats as wide as this compilation's instruction set, and loops over them.
 *
 * Everything in this folder lives in the namespace GH_ISA and uses no template or inline function of the
 * standard library: the linker would pick one copy of it, perhaps the one that this processor cannot run. */
#pragma once
#include <immintrin.h>
#include <stdint.h>
#include <string.h>

/* GH_LIBMVEC names glibc's vector form of a function of one ("v") or two ("vv") floats. */
#if defined(__AVX512F__)
#define GH_VECTOR_BYTES 64
#define GH_LIBMVEC(arguments, name) _ZGVeN16##arguments##_##name
#define GH_VECTOR_SQRT(x) _mm512_maskz_sqrt_ps(0xffff, x)
#define GH_LANES_ABOVE(x, y) _mm512_cmp_ps_mask(x, y, _CMP_GT_OQ)
#elif defined(__AVX2__)
#define GH_VECTOR_BYTES 32
#define GH_LIBMVEC(arguments, name) _ZGVdN8##arguments##_##name
#define GH_VECTOR_SQRT(x) _mm256_sqrt_ps(x)
#define GH_LANES_ABOVE(x, y) _mm256_movemask_ps(_mm256_cmp_ps(x, y, _CMP_GT_OQ))
#else
#define GH_VECTOR_BYTES 16
#define GH_LIBMVEC(arguments, name) _ZGVbN4##arguments##_##name
#define GH_VECTOR_SQRT(x) _mm_sqrt_ps(x)
#define GH_LANES_ABOVE(x, y) _mm_movemask_ps(_mm_cmpgt_ps(x, y))
#endif

namespace GH_ISA {

typedef float Vec __attribute__((vector_size(GH_VECTOR_BYTES)));
constexpr int64_t lanes = GH_VECTOR_BYTES / sizeof(float);
constexpr float infinity = __builtin_inff();

#define GH_VECTOR_FUNCTION(name)                                                                             \
    extern "C" Vec GH_LIBMVEC(v, name##f)(Vec) __attribute__((const));                                       \
    inline Vec math_##name(Vec x)                                                                            \
    {                                                                                                        \
        return GH_LIBMVEC(v, name##f)(x);                                                                    \
    }
GH_VECTOR_FUNCTION(exp)
GH_VECTOR_FUNCTION(log)
GH_VECTOR_FUNCTION(sin)
GH_VECTOR_FUNCTION(cos)
GH_VECTOR_FUNCTION(tanh)
GH_VECTOR_FUNCTION(erf)
extern "C" Vec GH_LIBMVEC(vv, powf)(Vec, Vec) __attribute__((const));

inline Vec math_pow(Vec base, Vec exponent)
{
    return GH_LIBMVEC(vv, powf)(base, exponent);
}

inline Vec math_sqrt(Vec x)
{
    return GH_VECTOR_SQRT(x);
}

inline Vec splat(float value)
{
    return value - Vec{}; /* Subtraction keeps the sign of -0. */
}

inline bool any_above(Vec x, float limit)
{
    return GH_LANES_ABOVE(x, splat(limit)) != 0;
}

template <class T>
T smaller(T a, T b)
{
    return b < a ? b : a;
}

template <class T>
T larger(T a, T b)
{
    return b > a ? b : a;
}

inline int64_t divide_up(int64_t count, int64_t size)
{
    return (count + size - 1) / size;
}

/* exp for softmax weights. libmvec leaves its fast path for results that underflow; these become 0. */
inline Vec exp_weight(Vec x)
{
    Vec lowest = splat(-87.0f);
    return x < lowest ? Vec{} : math_exp(larger(x, lowest));
}

/* A loop body sees its position as one of these two, so that it is written once for both. */
struct WholeVector {
    int64_t at;
    Vec get(const float *values) const
    {
        Vec vector;
        memcpy(&vector, values + at, sizeof vector);
        return vector;
    }
    void put(float *values, Vec vector) const { memcpy(values + at, &vector, sizeof vector); }
    static Vec valid_or(Vec vector, float) { return vector; }
};

struct PartVector {
    int64_t at, count;
    Vec get(const float *values) const
    {
        Vec vector = splat(values[at]);
        memcpy(&vector, values + at, count * sizeof(float));
        return vector;
    }
    void put(float *values, Vec vector) const { memcpy(values + at, &vector, count * sizeof(float)); }
    Vec valid_or(Vec vector, float filler) const
    {
        for (int64_t lane = count; lane < lanes; lane++)
            vector[lane] = filler;
        return vector;
    }
};

template <class Body>
__attribute__((always_inline)) inline void each_vector(int64_t begin, int64_t end, Body body)
{
    for (; begin + lanes <= end; begin += lanes)
        body(WholeVector{begin});
    if (begin < end)
        body(PartVector{begin, end - begin});
}

template <class Body>
__attribute__((always_inline)) inline void each_vector(int64_t count, Body body)
{
    each_vector(0, count, body);
}

/* Adds up what `term` gives at each position. Short runs are added in f32 and their totals in f64, so the
 * error does not grow with the length. */
template <class Term>
__attribute__((always_inline)) inline double sum_over(int64_t count, Term term)
{
    constexpr int64_t run = 64 * lanes;
    double total = 0;
    for (int64_t begin = 0; begin < count; begin += run) {
        Vec sum{};
        each_vector(begin, smaller(begin + run, count), [&](auto at) { sum += at.valid_or(term(at), 0); });
        float across = 0;
        for (int64_t lane = 0; lane < lanes; lane++)
            across += sum[lane];
        total += across;
    }
    return total;
}

/* The largest value that is not NaN; minus infinity if there is none. */
inline float max_of(const float *values, int64_t count)
{
    Vec best = splat(-infinity);
    each_vector(count, [&](auto at) { best = larger(best, at.get(values)); });
    float result = -infinity;
    for (int64_t lane = 0; lane < lanes; lane++)
        result = larger(result, best[lane]);
    return result;
}

template <class T>
void fill(T *values, int64_t count, T value)
{
    for (int64_t i = 0; i < count; i++)
        values[i] = value;
}

inline void scale_into(float *result, const float *values, int64_t count, float factor)
{
    each_vector(count, [=](auto at) { at.put(result, at.get(values) * factor); });
}

/* Stores exp(value - shift) and returns the sum. */
inline float exp_into(float *result, const float *values, int64_t count, float shift)
{
    return float(sum_over(count, [=](auto at) {
        Vec weight = exp_weight(at.get(values) - shift);
        at.put(result, weight);
        return weight;
    }));
}

} // namespace GH_ISA
