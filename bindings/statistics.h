/* What a benchmark's samples say, and when there are enough. Nothing here reads a clock. */
#pragma once
#include "bindings/base.h"

/* NaN is unknown. */
typedef struct gh_summary {
    int32_t count;
    double median_ns, min_ns, mean_ns;
    /* Holds the true median with 95% confidence or more, whatever the distribution, if the samples are
     * independent. It takes six of them. */
    double ci_low_ns, ci_high_ns;
    double drift; /* the last third's median over the first's, less 1; 0 if that may be noise */
    double low_hump_ns, high_hump_ns; /* the medians of two clearly separate groups, if there are two */
    int32_t outliers;                 /* samples far above the rest */
} gh_summary;

/* `samples_ns` are in the order in which they were taken. */
gh_status gh_summarize(const double *samples_ns, int32_t count, gh_summary *out);

typedef struct gh_sampling {
    int32_t warmup, samples; /* fixed counts, or -1 to decide from the times */
    int64_t least_warmup_ns, budget_ns;
    double precision; /* the interval's reach from the median, as a share of it, that is enough */
} gh_sampling;

enum { GH_SERIES_WARMING, GH_SERIES_SAMPLING, GH_SERIES_TIGHT, GH_SERIES_OUT_OF_TIME, GH_SERIES_COUNTED };

/* The samples of one variant. It is done from GH_SERIES_TIGHT on, and still keeps what it is given. */
typedef struct gh_series gh_series;

gh_status gh_series_create(const gh_sampling *sampling, gh_series **out);
void gh_series_destroy(gh_series *series);

/* `spent_ns` is all the time that the sample took, flushes included. While warming, the sample is dropped. */
gh_status gh_series_add(gh_series *series, double sample_ns, int64_t spent_ns);
int32_t gh_series_state(const gh_series *series);
/* How many more samples a fixed count leaves in this phase; INT32_MAX without one. */
int32_t gh_series_room(const gh_series *series);
/* Valid until the next add. */
const double *gh_series_samples(const gh_series *series, int32_t *count);
