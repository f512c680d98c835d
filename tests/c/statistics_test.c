/* A benchmark's statistics and stopping rules, on scripted times with exact answers. */
#include "testing.h"

#include "bindings/statistics.h"

#include <math.h>

enum { COUNT = 100, MS = 1000000 };

static gh_summary summarize(double (*time_of)(int), int count)
{
    double samples[COUNT];
    for (int i = 0; i < count; i++)
        samples[i] = time_of(i);
    gh_summary summary;
    assert_ok(gh_summarize(samples, count, &summary));
    return summary;
}

#define assert_exactly(got, expected) assert_true((got) == (expected))

/* 10000 to 10099, shuffled. */
static double steady(int i)
{
    return 10000 + i * 37 % 100;
}

static double drifting(int i)
{
    return 1000 + 10 * i;
}

static double two_humped(int i)
{
    return (i % 4 ? 1000 : 2000) + i % 3;
}

static double outlier_ridden(int i)
{
    return i % 10 == 3 ? 1e6 : steady(i);
}

static double constant(int i)
{
    return 500;
}

static void steady_samples_give_the_textbook_interval(void **state)
{
    gh_summary s = summarize(steady, 100);
    assert_exactly(s.median_ns, 10049.5);
    assert_exactly(s.mean_ns, 10049.5);
    assert_exactly(s.min_ns, 10000);
    assert_exactly(s.ci_low_ns, 10039); /* the 40th and the 61st */
    assert_exactly(s.ci_high_ns, 10060);
    assert_true(s.drift == 0 && isnan(s.low_hump_ns) && s.outliers == 0);

    s = summarize(drifting, 10); /* the 2nd and the 9th */
    assert_true(s.ci_low_ns == 1010 && s.ci_high_ns == 1080);
    s = summarize(drifting, 6);
    assert_true(s.ci_low_ns == 1000 && s.ci_high_ns == 1050);
    assert_true(isnan(summarize(drifting, 5).ci_low_ns) && isnan(summarize(drifting, 0).median_ns));
}

static void drift_compares_the_first_and_last_thirds(void **state)
{
    gh_summary s = summarize(drifting, 99);
    assert_exactly(s.median_ns, 1490);
    assert_exactly(s.drift, 1820.0 / 1160 - 1);
    assert_true(isnan(s.low_hump_ns));
}

static void two_humps_are_told_apart(void **state)
{
    gh_summary s = summarize(two_humped, 100);
    assert_true(s.low_hump_ns == 1001 && s.high_hump_ns == 2001);
    assert_true(s.median_ns == 1001.5 && s.drift == 0);
}

static void outliers_move_the_mean_alone(void **state)
{
    gh_summary s = summarize(outlier_ridden, 100); /* They replace the values that end in 1. */
    assert_int_equal(s.outliers, 10);
    assert_exactly(s.median_ns, 10055.5);
    assert_exactly(s.mean_ns, (1e7 + 90 * 10000 + 4950 - 460) / 100);
    assert_true(s.drift == 0 && isnan(s.low_hump_ns));
}

/* Each sample takes `step_ns` of the scripted clock. */
static void expect_run(gh_sampling sampling, double (*time_of)(int), int64_t step_ns, int warmups,
                       int samples, int32_t ending)
{
    gh_series *series;
    assert_ok(gh_series_create(&sampling, &series));
    int taken = 0;
    for (; gh_series_state(series) < GH_SERIES_TIGHT; taken++)
        assert_ok(gh_series_add(series, time_of(taken), step_ns));
    int32_t count;
    const double *kept = gh_series_samples(series, &count);
    assert_int_equal(taken - count, warmups);
    assert_int_equal(count, samples);
    assert_int_equal(gh_series_state(series), ending);
    assert_exactly(kept[0], time_of(warmups));
    gh_series_destroy(series);
}

static double settling(int i)
{
    return i < 30 ? 4000 - 100 * i : 1000;
}

static double noisy(int i)
{
    return i % 2 ? 1000 : 2000;
}

static void sampling_ends_when_tight_or_out_of_time(void **state)
{
    gh_sampling adaptive = {-1, -1, 20 * (int64_t)MS, 1000 * (int64_t)MS, 0.01};
    expect_run(adaptive, constant, MS, 20, 200, GH_SERIES_TIGHT); /* the least times of both phases */
    expect_run(adaptive, constant, 40 * (int64_t)MS, 10, 10, GH_SERIES_TIGHT); /* the least counts */
    expect_run(adaptive, settling, 10 * (int64_t)MS, 38, 20, GH_SERIES_TIGHT);
    expect_run(adaptive, noisy, 10 * (int64_t)MS, 50, 100, GH_SERIES_OUT_OF_TIME);
    expect_run(adaptive, noisy, 600 * (int64_t)MS, 1, 6, GH_SERIES_OUT_OF_TIME);
    expect_run(adaptive, noisy, 4000 * (int64_t)MS, 1, 3, GH_SERIES_OUT_OF_TIME);
    expect_run((gh_sampling){3, 7, 0, 1, 0.01}, noisy, MS, 3, 7, GH_SERIES_COUNTED);
    expect_run((gh_sampling){0, 1, 0, 1, 0.01}, noisy, MS, 0, 1, GH_SERIES_COUNTED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(steady_samples_give_the_textbook_interval),
        cmocka_unit_test(drift_compares_the_first_and_last_thirds),
        cmocka_unit_test(two_humps_are_told_apart),
        cmocka_unit_test(outliers_move_the_mean_alone),
        cmocka_unit_test(sampling_ends_when_tight_or_out_of_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
