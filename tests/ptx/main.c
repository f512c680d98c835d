/* Tests of the PTX executor that need no toolkit. An argument runs only the tests whose names match it. */
#include "tests/ptx/running.h"

int main(int argc, char **argv)
{
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    int (*const groups[])(void) = {test_integers,    test_bits,     test_floats, test_conversions,
                                   test_comparisons, test_video,    test_memory, test_warps,
                                   test_matrices,    test_printing, test_syntax, test_bad_input,
                                   test_limits,      test_coverage};
    int failures = 0;
    for (size_t at = 0; at < COUNT(groups); at++)
        failures += groups[at]();
    return failures > 0;
}
