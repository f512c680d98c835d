/* Moving elements between memory and registers, for each variant of a kernel (parameters.h).
 *
 * Fetching is apart from widening, so that a thread can have several loads in flight before it needs one. */
#pragma once
#include "device/cuda/kernels/parameters.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <type_traits>

#define DEVICE static __device__ __forceinline__
#define MEMBER __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")

/* Left to itself, ptxas may spill a few registers to fit one more block. A file that it does that to asks
 * for only so many blocks on an SM. */
#ifdef WANTED_BLOCKS
#define BLOCK_BOUNDS __launch_bounds__(GH_CUDA_BLOCK, WANTED_BLOCKS)
#else
#define BLOCK_BOUNDS __launch_bounds__(GH_CUDA_BLOCK)
#endif

#define BOUNDED_KERNEL(bounds, name, Parameters)                                                             \
    extern "C" __global__ void bounds gh_##name(const __grid_constant__ Parameters p)
#define KERNEL_OF(threads, name, Parameters) BOUNDED_KERNEL(__launch_bounds__(threads), name, Parameters)
#define KERNEL(name, Parameters) BOUNDED_KERNEL(BLOCK_BOUNDS, name, Parameters)

/* Defines gh_NAME_VARIANT as the statement that follows the parameters, in which T is the variant. */
#define VARIANT(name, variant, Parameters, ...)                                                              \
    KERNEL(name##_##variant, Parameters)                                                                     \
    {                                                                                                        \
        using T = variants::variant;                                                                         \
        __VA_ARGS__;                                                                                         \
    }
#define PACKED_VARIANTS(name, ...)                                                                           \
    VARIANT(name, f32, __VA_ARGS__) VARIANT(name, bf16, __VA_ARGS__) VARIANT(name, f16, __VA_ARGS__)
#define FLOAT_VARIANTS(name, ...) PACKED_VARIANTS(name, __VA_ARGS__) VARIANT(name, any, __VA_ARGS__)
/* For operands of several types. Beside eight 16-bit elements, a thread's f32 would take two accesses that
 * each use half of every sector. */
#define VEC4_VARIANTS(name, ...) VARIANT(name, vec4, __VA_ARGS__) VARIANT(name, any, __VA_ARGS__)
#define MIXED_VARIANTS(name, ...) VARIANT(name, bf16, __VA_ARGS__) VEC4_VARIANTS(name, __VA_ARGS__)
#define SINGLE_VARIANTS(name, ...) VARIANT(name, any, __VA_ARGS__) VARIANT(name, integers, __VA_ARGS__)
#define ALL_VARIANTS(name, ...) FLOAT_VARIANTS(name, __VA_ARGS__) VARIANT(name, integers, __VA_ARGS__)

namespace variants {

template <gh_dtype type, int elements>
struct Packed {
    static constexpr gh_dtype dtype = type;
    static constexpr int width = elements;
    using Value = float;
    using Bits = uint4;
};

struct Quad {
    uint4 words; /* as many as its type fills */
    gh_dtype dtype;
};

template <bool with_bools>
struct Vec4 {
    static constexpr bool takes_bools = with_bools;
    static constexpr int width = 4;
    using Value = float;
    using Bits = Quad;
};

template <class Number>
struct Single {
    static constexpr int width = 1;
    using Value = Number;
    using Bits = Number;
};

using f32 = Packed<GH_F32, 4>;
using bf16 = Packed<GH_BF16, 8>;
using f16 = Packed<GH_F16, 8>;
using vec4 = Vec4<false>;
using any = Single<float>;
using integers = Single<int64_t>;

} // namespace variants

template <class T>
constexpr bool is_vec4 = std::is_same_v<typename T::Bits, variants::Quad>;

template <class T>
struct Values {
    typename T::Value at[T::width];
};

#define EACH_ELEMENT(i) UNROLL for (int i = 0; i < T::width; i++)

template <class T>
DEVICE Values<T> repeated(typename T::Value value)
{
    Values<T> values;
    EACH_ELEMENT(i) values.at[i] = value;
    return values;
}

DEVICE float widen_half(gh_dtype dtype, uint32_t bits)
{
    return dtype == GH_BF16 ? __uint_as_float(bits << 16) : __half2float(__ushort_as_half(uint16_t(bits)));
}

DEVICE uint16_t narrow_half(gh_dtype dtype, float value)
{
    return dtype == GH_BF16 ? __bfloat16_as_ushort(__float2bfloat16_rn(value))
                            : __half_as_ushort(__float2half_rn(value));
}

DEVICE uint32_t narrow_pair(gh_dtype dtype, float low, float high)
{
    if (dtype == GH_BF16) {
        __nv_bfloat162_raw pair = __floats2bfloat162_rn(low, high);
        return pair.x | uint32_t(pair.y) << 16;
    }
    __half2_raw pair = __floats2half2_rn(low, high);
    return pair.x | uint32_t(pair.y) << 16;
}

template <class Value>
DEVICE Value load_element(const char *at, gh_dtype dtype)
{
    if constexpr (sizeof(Value) == sizeof(float)) {
        if (dtype == GH_F32)
            return *reinterpret_cast<const float *>(at);
        if (dtype >= GH_F16)
            return widen_half(dtype, *reinterpret_cast<const uint16_t *>(at));
    }
    if (dtype == GH_BOOL)
        return Value(*at != 0);
    return Value(dtype == GH_I32 ? *reinterpret_cast<const int32_t *>(at)
                                 : *reinterpret_cast<const int64_t *>(at));
}

DEVICE void store_element(char *at, gh_dtype dtype, int64_t value)
{
    if (dtype == GH_I64)
        *reinterpret_cast<int64_t *>(at) = value;
    else if (dtype == GH_I32)
        *reinterpret_cast<int32_t *>(at) = int32_t(value);
    else
        *at = value != 0;
}

DEVICE void store_element(char *at, gh_dtype dtype, float value)
{
    if (dtype == GH_F32)
        *reinterpret_cast<float *>(at) = value;
    else if (dtype >= GH_F16)
        *reinterpret_cast<uint16_t *>(at) = narrow_half(dtype, value);
    else if (dtype == GH_I64) /* The instruction makes a NaN the lowest value, where the CPU has 0. */
        *reinterpret_cast<int64_t *>(at) = value == value ? __float2ll_rz(value) : 0;
    else if (dtype == GH_I32)
        *reinterpret_cast<int32_t *>(at) = __float2int_rz(value);
    else
        *at = value != 0;
}

template <class T>
DEVICE variants::Quad fetch_quad(const char *at, gh_dtype dtype)
{
    uint4 words{};
    if (dtype == GH_F32) {
        words = *reinterpret_cast<const uint4 *>(at);
    } else if (T::takes_bools && dtype == GH_BOOL) {
        words.x = *reinterpret_cast<const uint32_t *>(at);
    } else {
        const uint2 halves = *reinterpret_cast<const uint2 *>(at);
        words.x = halves.x;
        words.y = halves.y;
    }
    return {words, dtype};
}

template <class T>
DEVICE typename T::Bits fetch(const gh_cuda_operand &operand, const char *row, int64_t column)
{
    if constexpr (T::width == 1)
        return load_element<typename T::Value>(row + column * operand.step_bytes, operand.dtype);
    else if constexpr (is_vec4<T>)
        return fetch_quad<T>(row + column * operand.step_bytes, operand.dtype);
    else
        return *reinterpret_cast<const uint4 *>(row + column * (GH_CUDA_PACK_BYTES / T::width));
}

/* Zeros, to stand where a pack may not be fetched. Their type is the operand's either way, so it needs no
 * register. */
template <class T>
DEVICE typename T::Bits blank(const gh_cuda_operand &operand)
{
    if constexpr (is_vec4<T>)
        return {{}, operand.dtype};
    else
        return {};
}

template <class T, gh_dtype dtype>
DEVICE Values<T> widen_words(uint4 bits)
{
    const uint32_t words[] = {bits.x, bits.y, bits.z, bits.w};
    Values<T> values;
    EACH_ELEMENT(i)
    {
        if constexpr (dtype == GH_F32)
            values.at[i] = __uint_as_float(words[i]);
        else if constexpr (dtype == GH_BOOL)
            values.at[i] = bits.x & 0xffu << 8 * i ? 1 : 0;
        else if constexpr (dtype == GH_BF16)
            values.at[i] = __uint_as_float(i % 2 ? words[i / 2] & 0xffff0000u : words[i / 2] << 16);
        else
            values.at[i] = widen_half(dtype, i % 2 ? words[i / 2] >> 16 : words[i / 2]);
    }
    return values;
}

template <class T>
DEVICE Values<T> widen(typename T::Bits bits)
{
    if constexpr (T::width == 1)
        return {{bits}};
    else if constexpr (!is_vec4<T>)
        return widen_words<T, T::dtype>(bits);
    else if (bits.dtype == GH_BF16)
        return widen_words<T, GH_BF16>(bits.words);
    else if (bits.dtype == GH_F32)
        return widen_words<T, GH_F32>(bits.words);
    else
        return bits.dtype == GH_F16 || !T::takes_bools ? widen_words<T, GH_F16>(bits.words)
                                                       : widen_words<T, GH_BOOL>(bits.words);
}

template <class T>
DEVICE Values<T> load(const gh_cuda_operand &operand, const char *row, int64_t column)
{
    return widen<T>(fetch<T>(operand, row, column));
}

/* How many elements of the pack at `column` lie in the row. */
template <class T>
DEVICE int elements_at(int64_t column, int64_t length)
{
    return T::width == 1 || length - column >= T::width ? T::width : int(length - column);
}

/* Stores the first bytes of a pack, fewer than 16, in pieces that are powers of two. */
DEVICE void store_start(char *at, uint4 words, int size_bytes)
{
    if (size_bytes & 8) {
        *reinterpret_cast<uint2 *>(at) = {words.x, words.y};
        words.x = words.z;
        words.y = words.w;
    }
    if (size_bytes & 4) {
        *reinterpret_cast<uint32_t *>(at + (size_bytes & 8)) = words.x;
        words.x = words.y;
    }
    if (size_bytes & 2) {
        *reinterpret_cast<uint16_t *>(at + (size_bytes & 12)) = uint16_t(words.x);
        words.x >>= 16;
    }
    if (size_bytes & 1)
        at[size_bytes & 14] = char(words.x);
}

template <class T, gh_dtype dtype>
DEVICE uint4 narrow_words(const Values<T> &values)
{
    uint32_t words[4] = {};
    EACH_ELEMENT(i)
    {
        if constexpr (dtype == GH_F32)
            words[i] = __float_as_uint(values.at[i]);
        else if constexpr (dtype == GH_BOOL)
            words[0] |= values.at[i] != 0 ? 1u << 8 * i : 0;
        else if (i % 2)
            words[i / 2] = narrow_pair(dtype, values.at[i - 1], values.at[i]);
    }
    return {words[0], words[1], words[2], words[3]};
}

template <class T>
DEVICE void store_quad(char *at, gh_dtype dtype, int size_bytes, const Values<T> &values)
{
    const uint4 words = dtype == GH_BF16                     ? narrow_words<T, GH_BF16>(values)
                        : dtype == GH_F32                    ? narrow_words<T, GH_F32>(values)
                        : dtype == GH_F16 || !T::takes_bools ? narrow_words<T, GH_F16>(values)
                                                             : narrow_words<T, GH_BOOL>(values);
    if (size_bytes == sizeof(uint2))
        *reinterpret_cast<uint2 *>(at) = {words.x, words.y};
    else if (size_bytes == sizeof(uint4))
        *reinterpret_cast<uint4 *>(at) = words;
    else
        store_start(at, words, size_bytes);
}

/* `count` is at least 1. */
template <class T>
DEVICE void store(const gh_cuda_operand &operand, char *row, int64_t column, int count,
                  const Values<T> &values)
{
    if constexpr (T::width == 1) {
        store_element(row + column * operand.step_bytes, operand.dtype, values.at[0]);
    } else if constexpr (is_vec4<T>) {
        store_quad(row + column * operand.step_bytes, operand.dtype, count * int(operand.step_bytes), values);
    } else {
        constexpr int size = GH_CUDA_PACK_BYTES / T::width;
        const uint4 words = narrow_words<T, T::dtype>(values);
        if (count < T::width)
            store_start(row + column * size, words, count * size);
        else
            *reinterpret_cast<uint4 *>(row + column * size) = words;
    }
}
