#include "bench/statistics.h"

#include "base/status.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LEAST_FOR_HUMPS = 20 };
static const double tail_probability = 0.025, least_drift = 0.05, least_hump_gap = 0.1,
                    least_outlier_excess = 0.1;

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double middle(const double *sorted, int32_t count)
{
    return (sorted[(count - 1) / 2] + sorted[count / 2]) / 2;
}

double gh_median(double *values, int32_t count)
{
    qsort(values, (size_t)count, sizeof *values, ascending);
    return middle(values, count);
}

/* The number of samples below the true median is binomial. This is the most that may be left out at each end,
 * or -1 if even the whole range is too unsure. */
static int32_t samples_outside_interval(int32_t count)
{
    double log_term = -count * M_LN2, tail = exp(log_term);
    int32_t below = 0;
    for (; tail <= tail_probability; below++) {
        log_term += log((double)(count - below) / (below + 1));
        tail += exp(log_term);
    }
    return below - 1;
}

/* A drift counts if the thirds' own intervals, or with few samples their whole ranges, are apart. */
static double find_drift(const double *samples, int32_t count, double *room)
{
    int32_t third = count / 3, outside = samples_outside_interval(third);
    if (third < 3)
        return 0;
    outside = outside < 0 ? 0 : outside;
    double *early = room, *late = room + third;
    memcpy(early, samples, (size_t)third * sizeof *room);
    memcpy(late, samples + count - third, (size_t)third * sizeof *room);
    double before = gh_median(early, third), after = gh_median(late, third);
    bool are_apart = late[outside] > early[third - 1 - outside] || early[outside] > late[third - 1 - outside];
    return are_apart && before > 0 && fabs(after / before - 1) > least_drift ? after / before - 1 : 0;
}

static double quartile_range(const double *sorted, int32_t count)
{
    return sorted[count - 1 - count / 4] - sorted[count / 4];
}

/* Two humps: a gap that leaves a fifth or more on each side, and is wide beside the spread of both. */
static void find_humps(const double *sorted, int32_t count, gh_summary *out)
{
    int32_t split = count / 5;
    if (count < LEAST_FOR_HUMPS)
        return;
    for (int32_t i = split; i <= count - count / 5; i++)
        if (sorted[i] - sorted[i - 1] > sorted[split] - sorted[split - 1])
            split = i;
    double gap = sorted[split] - sorted[split - 1];
    double spread = fmax(quartile_range(sorted, split), quartile_range(sorted + split, count - split));
    if (gap > least_hump_gap * sorted[split - 1] && gap > 2 * spread) {
        out->low_hump_ns = middle(sorted, split);
        out->high_hump_ns = middle(sorted + split, count - split);
    }
}

gh_status gh_summarize(const double *samples_ns, int32_t count, gh_summary *out)
{
    *out = (gh_summary){count, NAN, NAN, NAN, NAN, NAN, 0, NAN, NAN, 0};
    if (count <= 0)
        return GH_OK;
    double *sorted = malloc((size_t)count * sizeof *sorted);
    if (!sorted)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a benchmark's statistics");
    out->drift = find_drift(samples_ns, count, sorted);
    memcpy(sorted, samples_ns, (size_t)count * sizeof *sorted);
    out->median_ns = gh_median(sorted, count);
    out->min_ns = sorted[0];

    double sum = 0, upper_quartile = sorted[count - 1 - count / 4];
    double fence =
        upper_quartile + fmax(3 * quartile_range(sorted, count), least_outlier_excess * upper_quartile);
    for (int32_t i = 0; i < count; i++) {
        sum += sorted[i];
        out->outliers += sorted[i] > fence;
    }
    out->mean_ns = sum / count;
    int32_t outside = samples_outside_interval(count);
    if (outside >= 0) {
        out->ci_low_ns = sorted[outside];
        out->ci_high_ns = sorted[count - 1 - outside];
    }
    find_humps(sorted, count, out);
    free(sorted);
    return GH_OK;
}
