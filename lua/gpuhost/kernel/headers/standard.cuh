// What NVRTC gets for <cmath>, <cstdint> and the like: its built-in names, in namespace std.
#ifndef GH_NVRTC_STANDARD
#define GH_NVRTC_STANDARD
namespace std {
using ::size_t, ::ptrdiff_t, ::int8_t, ::uint8_t, ::int16_t, ::uint16_t, ::int32_t, ::uint32_t, ::int64_t,
    ::uint64_t, ::intptr_t, ::uintptr_t, ::abs, ::fabs, ::exp, ::exp2, ::expm1, ::log, ::log2, ::log10,
    ::log1p, ::pow, ::sqrt, ::cbrt, ::sin, ::cos, ::tan, ::asin, ::acos, ::atan, ::atan2, ::sinh, ::cosh,
    ::tanh, ::erf, ::erfc, ::floor, ::ceil, ::trunc, ::round, ::rint, ::fmod, ::fmin, ::fmax, ::fma,
    ::copysign, ::hypot, ::isnan, ::isinf, ::isfinite, ::signbit;
}
#endif
