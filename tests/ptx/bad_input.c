/* PTX that is wrong, or that cannot be run here. */
#include "tests/ptx/running.h"

/* It only decodes. The body is on line 9. */
static gh_status decode(const char *declarations, const char *body)
{
    return try_module(module_of(declarations, body, 0, 0), (job){0});
}

static void what_is_lacking_is_refused_by_name(void **state)
{
    static const char *const cases[][2] = {
        {"wgmma.fence.sync.aligned;", "wgmma.fence.sync.aligned (Hopper's warpgroup products)"},
        {"tex.1d.v4.f32.s32 {%r0, %r1, %r2, %r3}, [%x0, {%r4}];", "tex.1d.v4.f32.s32 (textures)"},
        {"alloca.u64 %x0, 16;", "alloca.u64 (a stack that grows at run time)"},
        {"add.f32.f16 %r0, %h0, %r1;", "the instruction add.f32.f16"},
        {"fma.rn.f32.bf16 %r0, %h0, %h1, %r1;", "the instruction fma.rn.f32.bf16"},
        {"max.f32 %r0, %r1, %r2, %r3;", "this form of max.f32"},
        {"cvt.rn.f16x2.f32 %r0, %r1;", "this form of cvt.rn.f16x2.f32"},
        {"vadd4.u32.u32.u32 %r0.b0, %r1, %r2, %r3;", "the part of a register %r0.b0"},
        {"vadd.u32.u32.u32 %r0, %r1.h1, %r2;", "the part of a register %r1.h1"},
        {"mov.u32 %r0, %clusterid.x;", "%clusterid.x"},
        {"mov.u32 %r0, %globaltimer_lo;", "%globaltimer_lo"},
        {"mma.sync.aligned.m8n8k4.row.col.f16.f16.f16.f16 {%r0, %r1, %r2, %r3}, {%r0, %r1}, {%r0, %r1}, "
         "{%r0, %r1, %r2, %r3};",
         "this form of mma.sync.aligned.m8n8k4.row.col.f16.f16.f16.f16"},
        {"call (%x0), malloc, (%x1);", "a call of malloc, which is not in this module,"},
    };
    for (size_t at = 0; at < COUNT(cases); at++)
        assert_fails(decode(".extern .func (.param .b64 p) malloc(.param .b64 n);", cases[at][0]),
                     GH_ERR_DEVICE, text("test.ptx:9: %s cannot be run on the CPU", cases[at][1]));
}

static void mistakes_are_named(void **state)
{
    static const char *const cases[][2] = {
        {"add.s32 %r0, %r1;", "expected ','"},
        {"add.s32 %r0, %r1, %r40;", "'%r40' is not declared"},
        {"add.s64 %x0, %r1, 1;", "%r1 is a .b32, where a .s64 is needed"},
        {"add.s32 %r0|%p0, %r1, 1;", "expected ',' before '|'"},
        {"add.s32 5, %r1, 1;", "expected a name"},
        {"add %r0, %r1, 1;", "the instruction lacks a type"},
        {"add.f32 %r0, %r1, 1;", "a .f32 cannot be given as a whole number"},
        {".global .f64 g = 1;", "a .f64 cannot be given as a whole number"},
        {"bra nowhere;", "there is no label 'nowhere'"},
        {"mov.u32 %r0, 1 / 0;", "a constant is divided by zero"},
        {"mov.u32 %r0, 12ab;", "'12ab' is no number"},
        {"mov.b32 %r0, {%h0, %h1, %h2};", "a .b32 does not have 3 parts"},
        {"ld.u32 %r0, [%p0];", "a predicate is no address"},
        {".reg .b128 %q; add.u64 %x0, %q, 1;", "%q has 128 bits"},
        {".reg .b128 %q; ld.u64 %x0, [%q];", "%q has 128 bits"},
        {"ld.b128 %x0, [%in];", "'%x0' is no register of 128 bits"},
    };
    for (size_t at = 0; at < COUNT(cases); at++)
        assert_fails(decode("", cases[at][0]), GH_ERR_FORMAT, text("test.ptx:9: bad PTX: %s", cases[at][1]));
}

static void lists_must_fit_their_instructions(void **state)
{
    static const char *const cases[] = {
        "ld.v4.u32 {%r0, %r1}, [%in];",
        "st.v2.u32 [%out], %r0;",
        "ld.v8.u64 {%x0, %x1, %x2, %x3, %x4, %x5, %x6, %x7}, [%in];",
        "red.add.v4.f32 [%out], {%r0};",
        ".reg .b128 %q; mov.b128 %q, {%x0, %x1, %x2};",
        ".reg .b128 %q; atom.cas.b128.b32 %q, [%out], %q, %q;",
        "ldmatrix.sync.aligned.m8n8.x4.b16 {%r0}, [%in];",
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%r0}, {%r0}, {%r0}, {%r0};",
        "wmma.load.a.sync.aligned.row.f16 {%r0}, [%in];",
    };
    for (size_t at = 0; at < COUNT(cases); at++)
        assert_fails(decode("", cases[at]), GH_ERR_DEVICE, "test.ptx:9: ");
}

static void every_cut_of_a_module_is_an_error(void **state)
{
    char *module =
        strdup(module_of(".global .u32 a[2] = {1, 2}; .file 1 \"a.cu\"", "/* b */ ld.u32 %r0, [a+4];", 0, 0));
    for (size_t length = strlen(module) - 1; length-- > 0;) {
        module[length] = '\0';
        assert_int_not_equal(try_module(module, (job){0}), GH_OK);
    }
    free(module);
}

static void only_the_end_may_have_nul_bytes(void **state)
{
    gh_ptx_module *module;
    assert_ok(gh_ptx_module_read(".target a\n\0\0", 12, "test.ptx", &module));
    gh_ptx_module_destroy(module);
    assert_fails(gh_ptx_module_read(".target a\n\0b", 12, "test.ptx", &module), GH_ERR_FORMAT,
                 "test.ptx:2: bad PTX: the text has a NUL byte");
}

/* Each function could otherwise be read to the end of the module, which takes quadratic time. */
static void a_function_ends_at_its_brace(void **state)
{
    assert_fails(decode(".func f() { .pragma } .func g() { ; }", "call f;"), GH_ERR_FORMAT, "braces");
}

static int checks;

static int32_t interrupt_soon(void)
{
    return ++checks > 8;
}

static void an_interrupt_is_seen_within_a_long_stretch_of_code(void **state)
{
    enum { STEPS = 20000 };
    char *body = NULL;
    size_t length;
    FILE *file = open_memstream(&body, &length);
    for (int at = 0; at < STEPS; at++)
        fputs("red.add.u32 [%out], 1;", file);
    fclose(file);
    uint32_t steps = 0;
    checks = 0;
    assert_fails(
        try_module(module_of("", body, 0, 0), (job){1, NULL, &steps, 0, sizeof steps, 0, interrupt_soon}),
        GH_ERR_INTERRUPTED, "interrupted");
    assert_in_range(steps, 1, STEPS / 2);
    free(body);
}

static void endless_kernels_stop(void **state)
{
    static const char *const cases[] = {
        "a: add.u32 %r0, %r0, 1; bra a;", "bra b; a: add.u32 %r0, %r0, 1; b: bra a;", "a: bar.sync 0; bra a;",
        "a: call f; bra a;", "a: list: .branchtargets a; mov.u32 %r0, 0; brx.idx %r0, list;"};
    for (size_t at = 0; at < COUNT(cases); at++) {
        checks = 0;
        assert_fails(try_module(module_of(".func f() {}", cases[at], 0, 0),
                                (job){.threads = 33, .interrupt_signal = interrupt_soon}),
                     GH_ERR_INTERRUPTED, "interrupted");
    }
}

int test_bad_input(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(what_is_lacking_is_refused_by_name),
                                       cmocka_unit_test(mistakes_are_named),
                                       cmocka_unit_test(lists_must_fit_their_instructions),
                                       cmocka_unit_test(every_cut_of_a_module_is_an_error),
                                       cmocka_unit_test(only_the_end_may_have_nul_bytes),
                                       cmocka_unit_test(a_function_ends_at_its_brace),
                                       cmocka_unit_test(an_interrupt_is_seen_within_a_long_stretch_of_code),
                                       cmocka_unit_test(endless_kernels_stop)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
