/* Fails if the executor has an opcode that the tests before it have left out. */
#include "device/ptx/opcodes.h"
#include "tests/ptx/values.h"

/* These order threads and compute nothing. The specs in tests/kernel run whole kernels that use them. */
static bool is_left_to_specs(const ptx_opcode *table, const ptx_opcode *row)
{
    return table == gh_ptx_mbarrier_opcodes || table == gh_ptx_copy_opcodes ||
           (table == gh_ptx_barrier_opcodes && !strstr(row->words, "red")) ||
           has("membar.fence", row->name) || strcmp(row->name, "bar.warp.sync") == 0;
}

static void every_row_is_tested(void **state)
{
    enum { MOST_OPCODES = 8192 };
    static const ptx_opcode *rows[MOST_OPCODES];
    size_t count = 0;
    for (; count < MOST_OPCODES && tested_opcode(count); count++)
        rows[count] = gh_ptx_find_opcode(tested_opcode(count));
    print_message("%zu opcodes, %zu values\n", count, checked_values);
    for (const ptx_opcode *const *table = gh_ptx_opcode_tables; *table; table++)
        for (const ptx_opcode *row = *table; row->name; row++) {
            bool is_tested = is_left_to_specs(*table, row);
            for (size_t at = 0; at < count; at++)
                is_tested |= rows[at] == row;
            if (!is_tested)
                fail_msg("no test has %s with the operands %s and the words %s", row->name, row->form,
                         row->words);
        }
}

static void every_vectorised_opcode_is_tested(void **state)
{
    for (size_t row = 0; gh_ptx_fast_opcodes(row); row++) {
        char opcode[64];
        int length;
        for (const char *at = gh_ptx_fast_opcodes(row); sscanf(at, "%63s%n", opcode, &length) == 1;
             at += length) {
            size_t number = 0;
            while (tested_opcode(number) && strcmp(tested_opcode(number), opcode) != 0)
                number++;
            if (!tested_opcode(number))
                fail_msg("no test has %s", opcode);
        }
    }
}

int test_coverage(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_row_is_tested),
                                       cmocka_unit_test(every_vectorised_opcode_is_tested)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
