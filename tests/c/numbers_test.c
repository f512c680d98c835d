#include "testing.h"

#include "device/philox.h"

#include <math.h>

/* The known answers published with Philox. */
static void philox_gives_the_published_words(void **state)
{
    gh_philox_words zeros = gh_philox(0, 0, 0), ones = gh_philox(UINT64_MAX, UINT64_MAX, UINT64_MAX);
    gh_philox_words pi = gh_philox(0x299f31d0a4093822, 0x0370734413198a2e, 0x85a308d3243f6a88);
    assert_memory_equal(&zeros, ((uint32_t[]){0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}), 16);
    assert_memory_equal(&ones, ((uint32_t[]){0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}), 16);
    assert_memory_equal(&pi, ((uint32_t[]){0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}), 16);
}

static void normal_pairs_have_the_radius_of_box_and_muller(void **state)
{
    for (uint64_t word = 0; word <= UINT32_MAX; word += word < 1000 ? 1 : 1000003) {
        float x, y;
        gh_random_normal_pair((uint32_t)word, (uint32_t)(word * 2654435761u), &x, &y);
        double expected = -2 * log(((double)(word >> 1) + 0.5) * 0x1p-31);
        assert_true(fabs((double)x * x + (double)y * y - expected) <= 1e-6 * expected + 3e-7);
    }
    float x, y;
    gh_random_normal_pair(UINT32_MAX, 0, &x, &y);
    assert_true(x == 0 && y == 0);
}

typedef struct format {
    float (*widen)(uint16_t);
    uint16_t (*narrow)(float);
    uint16_t infinity;
} format;

static void check_every_value(format f)
{
    for (uint16_t bits = 0; bits < f.infinity; bits++) {
        float value = f.widen(bits),
              gap = bits + 1 < f.infinity ? f.widen(bits + 1) - value : value - f.widen(bits - 1);
        float midpoint = value + gap / 2;
        assert_int_equal(f.narrow(value), bits);
        assert_int_equal(f.narrow(-value), bits | 0x8000);
        assert_int_equal(f.narrow(nextafterf(midpoint, 0)), bits);
        assert_int_equal(f.narrow(midpoint), bits + (bits & 1));
        assert_int_equal(f.narrow(nextafterf(midpoint, INFINITY)), bits + 1);
    }
    assert_true(isinf(f.widen(f.infinity)) && f.narrow(INFINITY) == f.infinity);
    assert_true(isnan(f.widen(f.narrow(NAN))) && isnan(f.widen(f.narrow(gh_bits_float(0x7f800001)))));
}

static void halves_round_to_nearest_even(void **state)
{
    assert_true(gh_f16_widen(0x3c00) == 1 && gh_f16_widen(0x7bff) == 65504 && gh_f16_widen(1) == 0x1p-24f);
    check_every_value((format){gh_f16_widen, gh_f16_narrow, 0x7c00});
    check_every_value((format){gh_bf16_widen, gh_bf16_narrow, 0x7f80});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(philox_gives_the_published_words),
        cmocka_unit_test(normal_pairs_have_the_radius_of_box_and_muller),
        cmocka_unit_test(halves_round_to_nearest_even),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
