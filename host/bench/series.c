/* The rules that end a benchmark's warm-up and its sampling. */
#include "base/list.h"
#include "base/status.h"
#include "bench/statistics.h"

#include <math.h>

enum {
    WINDOW = 5, /* warm-up compares the medians of its last two windows */
    LEAST_TIGHT_SAMPLES = 10,
    LEAST_SAMPLES = 6, /* for an interval; slow work may overrun its budget OVERRUN times to get them */
    OVERRUN = 10,
    MOST_SAMPLES = 100000,
    LEAST_SHARE_OF_BUDGET = 5, /* a fifth of it passes before a tight interval is believed */
    WARMUP_SHARE_OF_BUDGET = 2,
};
static const double steady_change = 0.02;

struct gh_series {
    gh_sampling sampling;
    int32_t state;
    int64_t spent_ns, warmup_count; /* the time is that of the current phase */
    double recent[2 * WINDOW];
    size_t next_look; /* the count at which the interval is next worked out */
    GH_LIST(double) samples;
};

gh_status gh_series_create(const gh_sampling *sampling, gh_series **out)
{
    *out = malloc(sizeof **out);
    if (!*out)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a benchmark");
    **out = (gh_series){*sampling, sampling->warmup == 0 ? GH_SERIES_SAMPLING : GH_SERIES_WARMING,
                        .next_look = LEAST_TIGHT_SAMPLES};
    return GH_OK;
}

void gh_series_destroy(gh_series *series)
{
    if (series)
        free(series->samples.items);
    free(series);
}

static bool is_warm(const gh_series *series)
{
    const gh_sampling *sampling = &series->sampling;
    if (sampling->warmup >= 0)
        return series->warmup_count >= sampling->warmup;
    if (series->spent_ns >= sampling->budget_ns / WARMUP_SHARE_OF_BUDGET)
        return true;
    if (series->warmup_count < 2 * (int64_t)WINDOW || series->spent_ns < sampling->least_warmup_ns)
        return false;
    double recent[2 * WINDOW];
    memcpy(recent, series->recent, sizeof recent);
    double earlier = gh_median(recent, WINDOW), later = gh_median(recent + WINDOW, WINDOW);
    return fabs(later - earlier) <= steady_change * earlier;
}

static gh_status decide(gh_series *series)
{
    const gh_sampling *sampling = &series->sampling;
    size_t count = series->samples.count;
    if (sampling->samples >= 0) {
        series->state = count >= (size_t)sampling->samples ? GH_SERIES_COUNTED : GH_SERIES_SAMPLING;
        return GH_OK;
    }
    bool is_over = count >= MOST_SAMPLES ||
                   series->spent_ns >= sampling->budget_ns * (count >= LEAST_SAMPLES ? 1 : OVERRUN);
    if (!is_over &&
        (count < series->next_look || series->spent_ns < sampling->budget_ns / LEAST_SHARE_OF_BUDGET))
        return GH_OK;
    series->next_look = count + 1 + count / 8;
    gh_summary summary;
    GH_TRY(gh_summarize(series->samples.items, (int32_t)count, &summary));
    double reach = fmax(summary.ci_high_ns - summary.median_ns, summary.median_ns - summary.ci_low_ns);
    bool is_tight = reach <= sampling->precision * summary.median_ns && (is_over || summary.drift == 0);
    series->state = is_tight ? GH_SERIES_TIGHT : is_over ? GH_SERIES_OUT_OF_TIME : GH_SERIES_SAMPLING;
    return GH_OK;
}

gh_status gh_series_add(gh_series *series, double sample_ns, int64_t spent_ns)
{
    series->spent_ns += spent_ns;
    if (series->state != GH_SERIES_WARMING) {
        if (!GH_LIST_APPEND(series->samples, sample_ns))
            return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a benchmark's samples");
        return series->state == GH_SERIES_SAMPLING ? decide(series) : GH_OK;
    }
    memmove(series->recent, series->recent + 1, sizeof series->recent - sizeof *series->recent);
    series->recent[2 * WINDOW - 1] = sample_ns;
    series->warmup_count++;
    if (is_warm(series)) {
        series->state = GH_SERIES_SAMPLING;
        series->spent_ns = 0;
    }
    return GH_OK;
}

int32_t gh_series_state(const gh_series *series)
{
    return series->state;
}

int32_t gh_series_room(const gh_series *series)
{
    bool is_warming = series->state == GH_SERIES_WARMING;
    int32_t fixed = is_warming ? series->sampling.warmup : series->sampling.samples;
    return fixed < 0 ? INT32_MAX
                     : fixed - (is_warming ? (int32_t)series->warmup_count : (int32_t)series->samples.count);
}

const double *gh_series_samples(const gh_series *series, int32_t *count)
{
    *count = (int32_t)series->samples.count;
    return series->samples.items;
}
