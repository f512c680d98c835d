/* Random numbers that depend only on the seed, the number of the draw and the element's index.
 *
 * The bits are Philox4x32-10 (Salmon et al., 2011). The floats use only operations that IEEE 754 rounds
 * exactly, so every device gives the same ones, provided that it does not contract them into FMAs. */
#pragma once
#include "device/float16.h"

#include <math.h>

typedef struct gh_philox_words {
    uint32_t w0, w1, w2, w3;
} gh_philox_words;

/* Elements 4 * block to 4 * block + 3 of a draw take one word each. */
GH_INLINE gh_philox_words gh_philox(uint64_t seed, uint64_t draw, uint64_t block)
{
    uint32_t w0 = (uint32_t)block, w1 = (uint32_t)(block >> 32), w2 = (uint32_t)draw,
             w3 = (uint32_t)(draw >> 32);
    uint32_t key0 = (uint32_t)seed, key1 = (uint32_t)(seed >> 32);
#ifndef __CUDACC__
#pragma GCC unroll 10
#endif
    for (int round = 0; round < 10; round++) {
        uint64_t product0 = (uint64_t)0xD2511F53u * w0, product1 = (uint64_t)0xCD9E8D57u * w2;
        w0 = (uint32_t)(product1 >> 32) ^ w1 ^ key0;
        w1 = (uint32_t)product1;
        w2 = (uint32_t)(product0 >> 32) ^ w3 ^ key1;
        w3 = (uint32_t)product0;
        key0 += 0x9E3779B9u;
        key1 += 0xBB67AE85u;
    }
    gh_philox_words words = {w0, w1, w2, w3};
    return words;
}

/* In [0, 1), with `bits` random bits: as many as the result's type holds, so that it cannot round to 1. */
GH_INLINE float gh_random_unit(uint32_t word, int bits)
{
    return (float)(int32_t)(word >> (32 - bits)) / (float)(1 << bits);
}

/* In [0, count), from two words. */
GH_INLINE uint64_t gh_random_below(uint32_t low, uint32_t high, uint64_t count)
{
    return (uint64_t)(((unsigned __int128)((uint64_t)high << 32 | low) * count) >> 64);
}

/* ln x for a normal float, from the series of atanh. */
GH_INLINE float gh_random_log(float x)
{
    int32_t exponent = (int32_t)(gh_float_bits(x) - gh_float_bits(0.70710678f)) >> 23;
    float mantissa = gh_bits_float(gh_float_bits(x) - ((uint32_t)exponent << 23));
    float s = (mantissa - 1) / (mantissa + 1), s2 = s * s;
    float series = 1 + s2 * (1.0f / 3 + s2 * (1.0f / 5 + s2 * (1.0f / 7 + s2 * (1.0f / 9))));
    return (float)exponent * 0.69314718f + 2 * s * series;
}

/* Two independent standard normal values, by Box and Muller's method. The angle is drawn within an eighth of
 * a turn, where short Taylor series suffice; three more bits reflect it over the whole circle. */
GH_INLINE void gh_random_normal_pair(uint32_t radius_word, uint32_t angle_word, float *first, float *second)
{
    float unit = ((float)(int32_t)(radius_word >> 1) + 0.5f) * 0x1p-31f;
    float radius = sqrtf(0 - 2 * gh_random_log(unit));
    float t = (gh_random_unit(angle_word, 24) + 0x1p-25f) * 0.78539816f, t2 = t * t;
    float sine = t * (1 - t2 * (1.0f / 6 - t2 * (1.0f / 120 - t2 * (1.0f / 5040 - t2 * (1.0f / 362880)))));
    float cosine = 1 - t2 * (0.5f - t2 * (1.0f / 24 - t2 * (1.0f / 720 - t2 * (1.0f / 40320))));
    float x = radius * ((angle_word & 1) ? sine : cosine), y = radius * ((angle_word & 1) ? cosine : sine);
    *first = gh_bits_float(gh_float_bits(x) ^ (angle_word & 2) << 30);
    *second = gh_bits_float(gh_float_bits(y) ^ (angle_word & 4) << 29);
}
