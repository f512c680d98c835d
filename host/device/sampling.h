/* The arithmetic of multinomial and dropout, which gives the same bits on every device. As with philox.h, the
 * compiler must not contract it into FMAs. */
#pragma once
#include "device/philox.h"

#include <float.h>

GH_INLINE bool gh_weight_is_valid(float weight)
{
    return weight >= 0 && weight <= FLT_MAX;
}

/* With replacement, a sample is a random point among the running sums of its row's weights. Those sums are
 * integers, so they do not depend on the order of addition. This is the factor that makes a weight such an
 * integer, as large as the row's total allows. */
GH_INLINE double gh_weight_scale(float largest, int64_t length)
{
    return 0x1p62 / (double)length / (double)largest;
}

GH_INLINE int64_t gh_whole_weight(float weight, double scale)
{
    return (int64_t)((double)weight * scale);
}

/* The position that takes the sample: the first whose running sum lies above the random point. */
GH_INLINE int64_t gh_sample_position(const int64_t *sums, int64_t length, gh_philox_words words)
{
    int64_t point = (int64_t)gh_random_below(words.w0, words.w1, (uint64_t)sums[length - 1]);
    int64_t low = 0, high = length - 1;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (sums[middle] > point)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Without replacement, the samples are the positions with the highest scores: each weight over an
 * exponential draw (Efraimidis and Spirakis, 2006). A weight of 0 comes after all others. */
GH_INLINE float gh_weight_score(float weight, float largest, uint32_t word)
{
    float exponential = 0 - gh_random_log(gh_random_unit(word, 23) + 0x1p-24f);
    return weight > 0 ? weight / largest / exponential : -1.0f;
}

/* What dropout multiplies the elements that it keeps by. */
GH_INLINE float gh_dropout_scale(double p)
{
    return p < 1 ? (float)(1 / (1 - p)) : 0;
}

GH_INLINE float gh_dropout_factor(uint32_t word, float p, float scale)
{
    return gh_random_unit(word, 24) >= p ? scale : 0.0f;
}
