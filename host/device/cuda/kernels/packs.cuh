/* Moving elements between memory and registers, for each variant of a kernel (parameters.h).
 *
 * Fetching is apart from widening, so that a thread can have several loads in flight before it needs one. */
#pragma once
#include "device/cuda/kernels/parameters.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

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

template <class Number>
struct Single {
    static constexpr int width = 1;
    using Value = Number;
    using Bits = Number;
};

using f32 = Packed<GH_F32, 4>;
using bf16 = Packed<GH_BF16, 8>;
using f16 = Packed<GH_F16, 8>;
using any = Single<float>;
using integers = Single<int64_t>;

} // namespace variants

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
DEVICE typename T::Bits fetch(const gh_cuda_operand &operand, const char *row, int64_t column)
{
    if constexpr (T::width == 1)
        return load_element<typename T::Value>(row + column * operand.step_bytes, operand.dtype);
    else
        return *reinterpret_cast<const uint4 *>(row + column * (GH_CUDA_PACK_BYTES / T::width));
}

template <class T>
DEVICE Values<T> widen(typename T::Bits bits)
{
    if constexpr (T::width == 1) {
        return {{bits}};
    } else {
        const uint32_t words[] = {bits.x, bits.y, bits.z, bits.w};
        Values<T> values;
        EACH_ELEMENT(i)
        {
            if constexpr (T::dtype == GH_F32)
                values.at[i] = __uint_as_float(words[i]);
            else
                values.at[i] = widen_half(T::dtype, i % 2 ? words[i / 2] >> 16 : words[i / 2] & 0xffffu);
        }
        return values;
    }
}

/* How many elements of the pack at `column` lie in the row. */
template <class T>
DEVICE int elements_at(int64_t column, int64_t length)
{
    return T::width == 1 || length - column >= T::width ? T::width : int(length - column);
}

template <class T>
DEVICE void store(const gh_cuda_operand &operand, char *row, int64_t column, int count,
                  const Values<T> &values)
{
    const typename T::Value *v = values.at;
    if constexpr (T::width == 1) {
        store_element(row + column * operand.step_bytes, operand.dtype, v[0]);
    } else {
        constexpr int size = GH_CUDA_PACK_BYTES / T::width;
        char *at = row + column * size;
        if (count < T::width) {
            EACH_ELEMENT(i) if (i < count) store_element(at + i * size, T::dtype, v[i]);
        } else if constexpr (T::dtype == GH_F32) {
            *reinterpret_cast<float4 *>(at) = make_float4(v[0], v[1], v[2], v[3]);
        } else {
            *reinterpret_cast<uint4 *>(at) =
                make_uint4(narrow_pair(T::dtype, v[0], v[1]), narrow_pair(T::dtype, v[2], v[3]),
                           narrow_pair(T::dtype, v[4], v[5]), narrow_pair(T::dtype, v[6], v[7]));
        }
    }
}

/* A side operand's pack: two of f32 where it stands beside eight 16-bit elements. */
template <class T>
struct SideBits {
    typename T::Bits low, high;
};

template <class T>
DEVICE bool is_double_pack(const gh_cuda_operand &operand)
{
    return T::width == 8 && operand.dtype == GH_F32;
}

template <class T>
DEVICE SideBits<T> fetch_side(const gh_cuda_operand &operand, const char *row, int64_t column, int count)
{
    if constexpr (T::width == 8) {
        const auto *packs = reinterpret_cast<const uint4 *>(row + column * operand.step_bytes);
        return {packs[0], is_double_pack<T>(operand) && count > 4 ? packs[1] : uint4{}};
    } else {
        return {fetch<T>(operand, row, column), {}};
    }
}

template <class T>
DEVICE Values<T> widen_side(const gh_cuda_operand &operand, const SideBits<T> &bits)
{
    if constexpr (T::width == 8) {
        if (is_double_pack<T>(operand)) {
            auto low = widen<variants::f32>(bits.low), high = widen<variants::f32>(bits.high);
            return {
                {low.at[0], low.at[1], low.at[2], low.at[3], high.at[0], high.at[1], high.at[2], high.at[3]}};
        }
    }
    return widen<T>(bits.low);
}

template <class T>
DEVICE Values<T> load_side(const gh_cuda_operand &operand, const char *row, int64_t column, int count)
{
    return widen_side<T>(operand, fetch_side<T>(operand, row, column, count));
}

template <class T>
DEVICE void store_side(const gh_cuda_operand &operand, char *row, int64_t column, int count,
                       const Values<T> &values)
{
    if constexpr (T::width == 8) {
        if (is_double_pack<T>(operand)) {
            const float *v = values.at;
            store<variants::f32>(operand, row, column, count, {{v[0], v[1], v[2], v[3]}});
            store<variants::f32>(operand, row, column + 4, count - 4, {{v[4], v[5], v[6], v[7]}});
            return;
        }
    }
    store<T>(operand, row, column, count, values);
}
