// CUDA's barriers, shuffles and votes. Part of prelude.hpp.
#pragma once

namespace simt {

template <class T>
uint64_t to_bits(T value)
{
    static_assert(sizeof(T) <= sizeof(uint64_t), "a warp exchanges at most 8 bytes for each lane");
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
    return bits;
}

template <class T>
T shuffle(unsigned mask, T value, unsigned source_lane, int width, Site site)
{
    if (width < 1 || width > int(warp_size) || (width & (width - 1)))
        fail(Fault::synchronisation, "%s:%d: a shuffle's width cannot be %d", site.file, site.line, width);
    uint64_t bits = collective(Collective::shuffle, mask, to_bits(value), source_lane, site);
    memcpy(static_cast<void *>(&value), &bits, sizeof value);
    return value;
}

} // namespace simt

inline void __syncthreads(simt::Site site = {})
{
    simt::barrier(false, site);
}

inline int __syncthreads_count(int predicate, simt::Site site = {})
{
    return simt::barrier(predicate, site);
}

inline int __syncthreads_or(int predicate, simt::Site site = {})
{
    return simt::barrier(predicate, site) != 0;
}

inline int __syncthreads_and(int predicate, simt::Site site = {})
{
    return simt::barrier(!predicate, site) == 0;
}

inline void __syncwarp(unsigned mask = ~0u, simt::Site site = {})
{
    simt::collective(simt::Collective::sync, mask, 0, 0, site);
}

inline unsigned __ballot_sync(unsigned mask, int predicate, simt::Site site = {})
{
    return simt::collective(simt::Collective::ballot, mask, predicate != 0, 0, site);
}

inline int __any_sync(unsigned mask, int predicate, simt::Site site = {})
{
    return __ballot_sync(mask, predicate, site) != 0;
}

inline int __all_sync(unsigned mask, int predicate, simt::Site site = {})
{
    return __ballot_sync(mask, !predicate, site) == 0;
}

template <class T>
unsigned __match_any_sync(unsigned mask, T value, simt::Site site = {})
{
    return simt::collective(simt::Collective::match, mask, simt::to_bits(value), 0, site);
}

// CUDA never promises that lanes are converged, and here they are not.
inline unsigned __activemask()
{
    return 1u << simt::position.lane;
}

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = warpSize, simt::Site site = {})
{
    return simt::shuffle(mask, value, (simt::position.lane & -width) | (source & (width - 1)), width, site);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = warpSize, simt::Site site = {})
{
    unsigned lane = simt::position.lane;
    delta %= warpSize;
    return simt::shuffle(mask, value, (lane & (width - 1)) >= delta ? lane - delta : lane, width, site);
}

template <class T>
T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize, simt::Site site = {})
{
    unsigned lane = simt::position.lane, source = lane + delta % warpSize;
    return simt::shuffle(mask, value, source <= (lane | (width - 1)) ? source : lane, width, site);
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int lane_mask, int width = warpSize, simt::Site site = {})
{
    unsigned lane = simt::position.lane, source = (lane ^ lane_mask) % warpSize;
    return simt::shuffle(mask, value, source <= (lane | (width - 1)) ? source : lane, width, site);
}

// clang-format off
#define SIMT_WARP_REDUCTION(name, expression) \
    template <class T> T name(unsigned mask, T value, simt::Site site = {}) \
    { \
        T a = __shfl_sync(mask, value, __builtin_ctz(mask), warpSize, site); \
        for (unsigned rest = mask & (mask - 1); rest; rest &= rest - 1) { \
            T b = __shfl_sync(mask, value, __builtin_ctz(rest), warpSize, site); \
            a = expression; \
        } \
        return a; \
    }
SIMT_WARP_REDUCTION(__reduce_add_sync, a + b)
SIMT_WARP_REDUCTION(__reduce_min_sync, min(a, b))
SIMT_WARP_REDUCTION(__reduce_max_sync, max(a, b))
SIMT_WARP_REDUCTION(__reduce_and_sync, a & b)
SIMT_WARP_REDUCTION(__reduce_or_sync, a | b)
SIMT_WARP_REDUCTION(__reduce_xor_sync, a ^ b)
// clang-format on
