/* printf and assert. */
#include "tests/ptx/running.h"

#include <unistd.h>

typedef struct arguments {
    char format[256], word[16];
    uint64_t values[8];
} arguments;

static _Alignas(8) arguments given = {.word = "word"};
static uint32_t returned[2];

/* What `threads` threads print. Each value takes 8 bytes, so two ints share one. */
static const char *printed(const char *format, uint32_t threads, const uint64_t values[8])
{
    static char output[8192];
    snprintf(given.format, sizeof given.format, "%s", format);
    memcpy(given.values, values, sizeof given.values);
    const char *module =
        module_of(".extern .func (.param .b32 n) vprintf(.param .b64 f, .param .b64 v);",
                  "add.u64 %x1, %in, 272; { .param .b64 f; .param .b64 v; .param .b32 n;\n"
                  "st.param.b64 [f], %in; st.param.b64 [v], %x1; call.uni (n), vprintf, (f, v);\n"
                  "ld.param.b32 %r0, [n]; } st.u32 [%out], %r0;",
                  0, 4);
    FILE *file = tmpfile();
    int saved = dup(STDOUT_FILENO);
    assert_true(file && saved >= 0 && fflush(stdout) == 0 && dup2(fileno(file), STDOUT_FILENO) >= 0);
    gh_status status = try_module(module, (job){threads, &given, returned, sizeof given, sizeof returned});
    fflush(stdout);
    dup2(saved, STDOUT_FILENO);
    close(saved);
    ssize_t length = pread(fileno(file), output, sizeof output - 1, 0);
    fclose(file);
    output[length > 0 ? length : 0] = '\0';
    return status == GH_OK ? output : gh_last_error();
}

#define assert_prints(expected, format, ...)                                                                 \
    assert_string_equal(printed(format, 1, (uint64_t[8]){__VA_ARGS__}), expected)
#define INTS(first, second) ((uint64_t)(uint32_t)(second) << 32 | (uint32_t)(first))
#define ONE_AND_A_HALF 0x3ff8000000000000

static void integers(void **state)
{
    assert_prints("-1 4294967295 ff 0XFF 17 A", "%d %u %x %#X %o %c", INTS(-1, -1), INTS(255, 255),
                  INTS(15, 65));
    assert_int_equal(returned[0], 6);
    assert_prints("-1 65535 -128 128", "%hd %hu %hhd %hhu", INTS(0x1ffff, -1), INTS(0x180, 0x180));
    assert_prints("7 -9223372036854775808 18446744073709551615 8", "%i %lld %lu %zu", 7, UINT64_C(1) << 63,
                  UINT64_MAX, 8);
    assert_prints("[  +7][7   ][0007][ 007]", "[%+4d][%-4d][%04d][% .3d]", INTS(7, 7), INTS(7, 7));
    assert_prints("[  7][7  ]", "[%*d][%*d]", INTS(3, 7), INTS(-3, 7));
}

static void floats(void **state)
{
    assert_prints("1.500000 1.50e+00 1.5 0x1.8p+0 [   1.5]", "%f %.2e %g %a [%6.1lf]", ONE_AND_A_HALF,
                  ONE_AND_A_HALF, ONE_AND_A_HALF, ONE_AND_A_HALF, ONE_AND_A_HALF);
    assert_prints("3 -inf NAN 2", "%d %f %F %.f", 3, 0xfff0000000000000, 0x7ff8000000000000, ONE_AND_A_HALF);
}

static void strings_and_the_rest(void **state)
{
    uint64_t word = (uintptr_t)given.word;
    assert_prints("word [  wo] (null) 0x10 100%", "%s [%4.2s] %s %p 100%%", word, word, 0, 16);
    assert_prints("%n %q %", "%n %q %", word);
    assert_string_equal(given.word, "word");
    assert_string_equal(printed("a\n", 2, (uint64_t[8]){0}), "a\na\n");
    assert_int_equal(strlen(printed("%99999999999d", 1, (uint64_t[8]){0})), 4096);
}

static void printing_reads_only_tensors(void **state)
{
    assert_non_null(strstr(printed("%s", 1, (uint64_t[8]){(uintptr_t) "secret"}), "reads"));
    assert_non_null(strstr(printed("%f%f%f%f%f%f%f%f%f", 1, (uint64_t[8]){0}), "out of bounds"));
}

static void a_failed_assertion_is_quoted(void **state)
{
    const char *module = module_of(
        ".extern .func __assertfail(.param .b64 a, .param .b64 b, .param .b32 c, .param .b64 d, .param .b64 "
        "e);",
        "setp.eq.u32 %p0, %i, 5; mov.u64 %x0, 1; @%p0 call __assertfail, (%in, %in, %r0, %in, %x0);", 0, 0);
    assert_fails(try_module(module, (job){.threads = 8, .in = "n > 0", .in_bytes = 6}), GH_ERR_ARGUMENT,
                 "the assertion 'n > 0' failed in thread 5");
}

int test_printing(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers), cmocka_unit_test(floats), cmocka_unit_test(strings_and_the_rest),
        cmocka_unit_test(printing_reads_only_tensors), cmocka_unit_test(a_failed_assertion_is_quoted)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
