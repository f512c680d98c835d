/* Literals, declarations, calls and the flow of control. */
#include "tests/ptx/running.h"

static uint64_t literal(const char *type, const char *value)
{
    bool is_narrow = strstr(type, "32");
    return result_of("", text("mov.%s %s, %s; %s", type, is_narrow ? "%r0" : "%x0", value,
                              is_narrow ? "cvt.u64.u32 %x0, %r0;" : ""));
}

static void literals(void **state)
{
    assert_int_equal(literal("u64", "0xFFFFFFFFFFFFFFFFU"), UINT64_MAX);
    assert_int_equal(literal("u32", "017 + 0b101"), 20);
    assert_int_equal(literal("s32", "-(1 << 4 | 3) * 2 + 7 / 2"), (uint32_t)-35);
    assert_int_equal(literal("s64", "~0 >> 1 ^ WARP_SZ & 48"), ~UINT64_C(32));
    assert_int_equal(literal("f32", "0.1"), 0x3dcccccd);
    assert_int_equal(literal("f32", "-1.5e+1"), 0xc1700000);
    assert_int_equal(literal("f32", "0f7FA00001"), 0x7fa00001);
    assert_int_equal(literal("f32", "0d3FF8000000000000"), 0x3fc00000);
    assert_int_equal(literal("f64", "0f3FC00000"), 0x3ff8000000000000);
    assert_int_equal(literal("b32", "0f3FC00000"), 0x3fc00000);
}

static void variables(void **state)
{
    assert_int_equal(result_of(".global .u16 a[] = {1, 2, -1}; .global .u64 b = generic(a) + 4;",
                               "ld.global.u64 %x1, [b]; ld.u16 %x0, [%x1];"),
                     0xffff);
    assert_int_equal(result_of(".global .align 8 .f32 a[4] = {1.5};", "ld.global.u64 %x0, [a];"), 0x3fc00000);
    assert_int_equal(result_of(".global .align 1024 .b8 a[1];", "mov.u64 %x0, a; and.b64 %x0, %x0, 1023;"),
                     0);
    assert_int_equal(
        result_of(".global .b8 a[4]; .global .align 8 .u8 b[8] = {0xff(a), 0xff00(a)};",
                  "ld.global.u16 %x0, [b]; mov.u64 %x1, a; and.b64 %x1, %x1, 0xffff; sub.u64 %x0, %x0, %x1;"),
        0);
}

static void scopes_hide_names(void **state)
{
    assert_int_equal(result_of("", "mov.u64 %x0, 1; { .reg .b64 %x<1>; mov.u64 %x0, 2; mov.u64 %x1, 4; }"
                                   "{ bra next; mov.u64 %x0, 8; next: } { next: add.u64 %x0, %x0, %x1; }"),
                     5);
}

static void text_as_editors_save_it(void **state)
{
    uint64_t out = 0;
    const char *module = ".version 8.0\r\n.target sm_80 /* { \r\n */ .address_size 64 // \"\r\n"
                         ".entry k(.param .u64 in, .param .u64 out)\r\n{ /* } */ .reg .b64 a; // }\r\n"
                         "ld.param.u64 a, [out];\r\nst.u64 [a], 7;\r\ntrap;\r\n}";
    assert_fails(try_module(module, (job){.threads = 1, .out = &out, .out_bytes = 8}), GH_ERR_ARGUMENT,
                 "test.ptx:8:");
    assert_int_equal(out, 7);
}

static void escapes_in_paths(void **state)
{
    assert_fails(try_module(module_of(".file 1 \"a\\\\101\\101\\\".cu\"", ".loc 1 9 0\ntrap;", 0, 0),
                            (job){.threads = 1}),
                 GH_ERR_ARGUMENT, "a\\101A\".cu:9:");
}

#define FACTORIAL                                                                                            \
    ".func (.reg .b64 r) f(.reg .b64 n) { .reg .pred p; .reg .b64 m; mov.u64 r, 1; setp.eq.u64 p, n, 0;\n"   \
    "@p ret; sub.u64 m, n, 1; call (r), f, (m); mul.lo.u64 r, r, n; }\n"

static void calls(void **state)
{
    assert_int_equal(result_of(FACTORIAL, "call (%x0), f, (10);"), 3628800);
    assert_int_equal(
        result_of(FACTORIAL ".global .u64 table[1] = {f};",
                  "ld.global.u64 %x1, [table]; like: .callprototype (.reg .b64 _) _ (.reg .b64 _);\n"
                  "call (%x0), %x1, (4), like;"),
        24);
    assert_int_equal(result_of(".func (.reg .b32 r) f(.reg .f32 a) { mov.b32 r, a; }",
                               "call (%r0), f, (0f3FC00000); cvt.u64.u32 %x0, %r0;"),
                     0x3fc00000);
    assert_int_equal(result_of("", "mov.u64 %x0, 3; st.u64 [%out], %x0; exit; mov.u64 %x0, 4;"), 3);
    note_tested("call");
    note_tested("ret");
    note_tested("exit");
}

static void branch_tables(void **state)
{
    uint32_t in[32] = {0}, out[32];
    RUN_ROWS("rem.u32 %r0, %i, 3; list: .branchtargets a, b, c; brx.idx %r0, list;\n"
             "c: add.u32 %r0, %r0, 100; b: add.u32 %r0, %r0, 10; a: activemask.b32 %r1;\n"
             "add.u32 %r0, %r0, %r1; st.u32 [%out], %r0;",
             in, out);
    for (uint32_t thread = 0; thread < 32; thread++)
        assert_int_equal(out[thread] + 1, ((uint32_t[]){0, 11, 112})[thread % 3]);
    note_tested("brx.idx");
    note_tested("bra");
}

/* Compilers often put a loop's last block before its first, so that no branch leads back to the first. */
static void a_loop_that_falls_into_its_head_lets_other_warps_run(void **state)
{
    uint32_t flag = 0, out[64];
    const char *body =
        "setp.lt.u32 %p0, %i, 32; mov.u32 %r1, 0; @%p0 bra head; st.volatile.u32 [%in], 1; bra done;\n"
        "tail: add.u32 %r1, %r1, 1; setp.gt.u32 %p0, %r1, 100000; @%p0 trap;\n"
        "head: ld.volatile.u32 %r0, [%in]; setp.eq.u32 %p0, %r0, 0; @%p0 bra tail;\n"
        "done: st.u32 [%out], 5;";
    assert_ok(try_module(module_of("", body, 0, 4), (job){64, &flag, out, sizeof flag, sizeof out}));
    assert_int_equal(out[0], 5);
}

static void a_loop_that_falls_into_its_head_keeps_the_warp_together(void **state)
{
    uint32_t in[32] = {0}, out[32];
    RUN_ROWS("and.b32 %r0, %i, 1; setp.eq.u32 %p1, %r0, 0; mov.u32 %r1, 0; mov.u32 %r2, -1; bra head;\n"
             "other: add.u32 %r1, %r1, 1; bra head;\n"
             "tail: add.u32 %r1, %r1, 1;\n"
             "head: activemask.b32 %r0; and.b32 %r2, %r2, %r0; setp.eq.u32 %p0, %r1, 3; @%p0 bra done;\n"
             "@%p1 bra other; bra tail;\n"
             "done: st.u32 [%out], %r2;",
             in, out);
    for (int thread = 0; thread < 32; thread++)
        assert_int_equal(out[thread], UINT32_MAX);
}

static void hints_change_nothing(void **state)
{
    static const char *const hints[] = {"prefetch.global.L2 [%out]",
                                        "prefetchu.L1 [%out]",
                                        "cp.async.bulk.prefetch.L2.global [%out], 16",
                                        "createpolicy.fractional.L2::evict_last.b64 %x1, 0.5",
                                        "applypriority.global.L2::evict_normal [%out], 128",
                                        "discard.global.L2 [%out], 128",
                                        "griddepcontrol.wait ",
                                        "setmaxnreg.inc.sync.aligned.u32 64",
                                        "pmevent 1",
                                        "nanosleep.u32 10"};
    for (size_t at = 0; at < COUNT(hints); at++) {
        assert_int_equal(result_of("", text("st.u64 [%%out], 9; %s; ld.u64 %%x0, [%%out];", hints[at])), 9);
        note_tested(text("%.*s", (int)strcspn(hints[at], " "), hints[at]));
    }
}

static void check_trap(const char *opcode, const void *unused)
{
    assert_fails(try_module(module_of("", text("setp.eq.u32 %%p0, %%i, 3; @%%p0 %s;", opcode), 0, 0),
                            (job){.threads = 4}),
                 GH_ERR_ARGUMENT, "thread 3 of block 0 ran into a trap");
}

static void traps(void **state)
{
    each_opcode("{trap,brkpt}", check_trap, NULL);
}

int test_syntax(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(literals),
        cmocka_unit_test(variables),
        cmocka_unit_test(scopes_hide_names),
        cmocka_unit_test(text_as_editors_save_it),
        cmocka_unit_test(escapes_in_paths),
        cmocka_unit_test(calls),
        cmocka_unit_test(branch_tables),
        cmocka_unit_test(a_loop_that_falls_into_its_head_lets_other_warps_run),
        cmocka_unit_test(a_loop_that_falls_into_its_head_keeps_the_warp_together),
        cmocka_unit_test(hints_change_nothing),
        cmocka_unit_test(traps)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
