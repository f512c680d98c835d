// CUDA's integer and floating-point intrinsics. Part of prelude.hpp. The approximate ones are as exact as the
// host's, so emulation does not show their error.
#pragma once
#include <limits>

namespace simt {

template <class To, class From>
To same_bits(From from)
{
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

// `whole` has no fraction. NaN gives 0.
template <class Integer>
Integer saturate(double whole)
{
    using Limits = std::numeric_limits<Integer>;
    if (whole != whole)
        return 0;
    if (whole <= double(Limits::min()))
        return Limits::min();
    return whole >= double(Limits::max()) ? Limits::max() : Integer(whole);
}

template <class A, class B>
using Promoted = std::enable_if_t<std::is_arithmetic_v<decltype(A() + B())>, decltype(A() + B())>;

} // namespace simt

// As fminf and fmaxf do, these prefer a number to a NaN.
template <class A, class B, class T = simt::Promoted<A, B>>
T min(A a, B b)
{
    return T(b) < T(a) || a != a ? T(b) : T(a);
}

template <class A, class B, class T = simt::Promoted<A, B>>
T max(A a, B b)
{
    return T(b) > T(a) || a != a ? T(b) : T(a);
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector)
{
    uint64_t bytes = uint64_t(high) << 32 | low;
    unsigned result = 0;
    for (int i = 0; i < 4; i++)
        result |= unsigned(bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
    return result;
}

inline unsigned __brev(unsigned bits)
{
    unsigned result = 0;
    for (int i = 0; i < 32; i++)
        result |= (bits >> i & 1) << (31 - i);
    return result;
}

inline int __dp4a(int a, int b, int sum)
{
    for (int shift = 0; shift < 32; shift += 8)
        sum += int8_t(a >> shift) * int8_t(b >> shift);
    return sum;
}

inline unsigned __dp4a(unsigned a, unsigned b, unsigned sum)
{
    for (int shift = 0; shift < 32; shift += 8)
        sum += uint8_t(a >> shift) * uint8_t(b >> shift);
    return sum;
}

// clang-format off
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned n) { return (uint64_t(high) << 32 | low) << n % 32 >> 32; }
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned n) { return (uint64_t(high) << 32 | low) >> n % 32; }
inline unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
inline int __mul24(int a, int b) { return (int(unsigned(a) << 8) >> 8) * (int(unsigned(b) << 8) >> 8); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __mulhi(int a, int b) { return int64_t(a) * b >> 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t(a) * b >> 32; }
inline long long __mul64hi(long long a, long long b) { return __int128_t(a) * b >> 64; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return __uint128_t(a) * b >> 64; }

inline int __float_as_int(float x) { return simt::same_bits<int>(x); }
inline unsigned __float_as_uint(float x) { return simt::same_bits<unsigned>(x); }
inline float __int_as_float(int x) { return simt::same_bits<float>(x); }
inline float __uint_as_float(unsigned x) { return simt::same_bits<float>(x); }
inline long long __double_as_longlong(double x) { return simt::same_bits<long long>(x); }
inline double __longlong_as_double(long long x) { return simt::same_bits<double>(x); }

#define SIMT_CONVERSIONS(From, name, Integer) \
    inline Integer __##From##2##name##_rz(From x) { return simt::saturate<Integer>(trunc(x)); } \
    inline Integer __##From##2##name##_rn(From x) { return simt::saturate<Integer>(nearbyint(x)); } \
    inline Integer __##From##2##name##_rd(From x) { return simt::saturate<Integer>(floor(x)); } \
    inline Integer __##From##2##name##_ru(From x) { return simt::saturate<Integer>(ceil(x)); } \
    inline From __##name##2##From##_rn(Integer x) { return From(x); }
SIMT_CONVERSIONS(float, int, int)
SIMT_CONVERSIONS(float, uint, unsigned)
SIMT_CONVERSIONS(float, ll, long long)
SIMT_CONVERSIONS(float, ull, unsigned long long)
SIMT_CONVERSIONS(double, int, int)
SIMT_CONVERSIONS(double, uint, unsigned)
SIMT_CONVERSIONS(double, ll, long long)
SIMT_CONVERSIONS(double, ull, unsigned long long)
inline float __double2float_rn(double x) { return float(x); }

inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
inline float __frcp_rn(float x) { return 1 / x; }
inline float __fsqrt_rn(float x) { return sqrtf(x); }
inline float __frsqrt_rn(float x) { return float(1 / sqrt(double(x))); }
inline double __dadd_rn(double a, double b) { return a + b; }
inline double __dmul_rn(double a, double b) { return a * b; }
inline float __saturatef(float x) { return x > 0 ? min(x, 1.0f) : 0; }
// The reciprocal of a divisor above 2^126 is flushed to zero.
inline float __fdividef(float a, float b) { return fabsf(b) > 0x1p126f ? a * copysignf(0, b) : a / b; }
inline float normcdff(float x) { return float(erfc(-x * M_SQRT1_2) / 2); }

// Macros, because the C library declares these names for itself, or does in its newer versions.
#define rsqrtf(x) __frsqrt_rn(x)
#define rsqrt(x) (1 / sqrt(x))
#define sinpif(x) float(sin(M_PI * (x)))
#define cospif(x) float(cos(M_PI * (x)))
#define __expf(x) expf(x)
#define __exp10f(x) exp10f(x)
#define __logf(x) logf(x)
#define __log2f(x) log2f(x)
#define __log10f(x) log10f(x)
#define __sinf(x) sinf(x)
#define __cosf(x) cosf(x)
#define __tanf(x) tanf(x)
#define __tanhf(x) tanhf(x)
#define __sincosf(x, sine, cosine) sincosf(x, sine, cosine)
#define __powf(x, y) exp2f((y) * log2f(x))
// clang-format on
