/* Loading vectors of floats straight from elements of any floating type, for kernels that wait for memory. */
#pragma once
#include "device/cpu/kernels/kernel.hpp"

namespace GH_ISA {

typedef uint32_t Words __attribute__((vector_size(GH_VECTOR_BYTES)));

template <gh_dtype type>
struct Stored {
    static constexpr gh_dtype dtype = type;
    static constexpr int64_t size = type == GH_F32 ? 4 : 2;

    /* The `lanes` adjacent elements at an address. */
    static Vec load(const char *at)
    {
        if constexpr (type == GH_F32) {
            return WholeVector{0}.get(reinterpret_cast<const float *>(at));
        } else {
#if defined(__AVX512F__)
            __m256i bits = _mm256_loadu_si256(reinterpret_cast<const __m256i *>(at));
            return type == GH_F16 ? Vec(_mm512_maskz_cvtph_ps(0xffff, bits))
                                  : Vec(Words(_mm512_maskz_cvtepu16_epi32(0xffff, bits)) << 16);
#elif defined(__AVX2__)
            __m128i bits = _mm_loadu_si128(reinterpret_cast<const __m128i *>(at));
            return type == GH_F16 ? Vec(_mm256_cvtph_ps(bits))
                                  : Vec(Words(_mm256_cvtepu16_epi32(bits)) << 16);
#else
            const auto *bits = reinterpret_cast<const uint16_t *>(at);
            Vec values;
            for (int64_t lane = 0; lane < lanes; lane++)
                values[lane] = type == GH_F16 ? gh_f16_widen(bits[lane]) : gh_bf16_widen(bits[lane]);
            return values;
#endif
        }
    }

    /* The first `count` of them, and then zeros. */
    static Vec load(const char *at, int64_t count)
    {
        char padded[GH_VECTOR_BYTES] = {};
        memcpy(padded, at, count * size);
        return load(padded);
    }
};

/* Calls body(Stored<dtype>{}). */
template <class Body>
auto with_stored(gh_dtype dtype, Body body)
{
    return dtype == GH_F32    ? body(Stored<GH_F32>{})
           : dtype == GH_BF16 ? body(Stored<GH_BF16>{})
                              : body(Stored<GH_F16>{});
}

/* The sums of the lanes of four vectors. */
inline __m128 lane_sums(Vec a, Vec b, Vec c, Vec d)
{
    auto fold = [](Vec vector) {
        __m128 parts[lanes / 4];
        memcpy(parts, &vector, sizeof vector);
        if constexpr (lanes == 16)
            return (parts[0] + parts[lanes / 8]) + (parts[lanes / 16] + parts[lanes / 4 - 1]);
        else
            return lanes == 8 ? parts[0] + parts[lanes / 4 - 1] : parts[0];
    };
    __m128 w = fold(a), x = fold(b), y = fold(c), z = fold(d);
    _MM_TRANSPOSE4_PS(w, x, y, z);
    return (w + x) + (y + z);
}

} // namespace GH_ISA
