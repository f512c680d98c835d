/* A median of durations in fixed memory. */
#pragma once
#include <stdint.h>

/* Each power of two is cut into 128 bins, so the values in a bin differ by less than 1%. */
enum { GH_HISTOGRAM_BITS = 7, GH_HISTOGRAM_BINS = (64 - GH_HISTOGRAM_BITS) << GH_HISTOGRAM_BITS };

/* All zero is empty. */
typedef struct gh_histogram {
    int64_t count;
    struct {
        int64_t count;
        double sum;
    } bins[GH_HISTOGRAM_BINS];
} gh_histogram;

/* The value must not be negative. */
static inline void gh_histogram_add(gh_histogram *histogram, int64_t value)
{
    int shift = 63 - __builtin_clzll((uint64_t)value | 1U << GH_HISTOGRAM_BITS) - GH_HISTOGRAM_BITS;
    int64_t bin = ((int64_t)shift << GH_HISTOGRAM_BITS) + (value >> shift);
    histogram->count++;
    histogram->bins[bin].count++;
    histogram->bins[bin].sum += (double)value;
}

/* The mean of the bin that holds the middle value, or the lower of two; 0 if there is none. */
static inline int64_t gh_histogram_median(const gh_histogram *histogram)
{
    int64_t seen = 0;
    for (int bin = 0; histogram->count && bin < GH_HISTOGRAM_BINS; bin++) {
        seen += histogram->bins[bin].count;
        if (2 * seen >= histogram->count)
            return (int64_t)(histogram->bins[bin].sum / (double)histogram->bins[bin].count + 0.5);
    }
    return 0;
}
