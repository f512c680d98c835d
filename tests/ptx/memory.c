/* Loads, stores, moves of parts, addresses and atomics, against plain bytes. */
#include "tests/ptx/reals.h"

enum { THREADS = 64, ROW_BYTES = 32 };

static int vector_length(const char *opcode)
{
    return has(opcode, "v2") ? 2 : has(opcode, "v4") ? 4 : has(opcode, "v8") ? 8 : 1;
}

/* Such as "{%v0, %v1}", or "%v0" for one. */
static const char *registers(int first, int count)
{
    const char *list = text("%%v%d", first);
    for (int at = 1; at < count; at++)
        list = text("%s, %%v%d", list, first + at);
    return count > 1 ? text("{%s}", list) : list;
}

static uint64_t bytes_at(const uint8_t *bytes, int bits)
{
    uint64_t value = 0;
    for (int at = bits / 8; at-- > 0;)
        value = value * 256 + bytes[at];
    return value;
}

static void randomise(void *memory, size_t size_bytes)
{
    for (size_t at = 0; at < size_bytes; at++)
        ((uint8_t *)memory)[at] = (uint8_t)random_bits();
}

/* Leaves in %x1 the address of a copy of the thread's first 32 bytes of input, in the opcode's state space.
 * %x2 is the same as a generic address. */
static const char *staged(const char *opcode)
{
    const char *place = has(opcode, "shared") ? ".shared .align 32 .b8 s[2048]; mov.u64 %x1, s;\n"
                                                "mad.wide.u32 %x1, %i, 32, %x1; cvta.shared.u64 %x2, %x1;"
                        : has(opcode, "local")
                            ? ".local .align 32 .b8 l[32]; mov.u64 %x1, l; cvta.local.u64 %x2, %x1;"
                            : "mov.u64 %x1, %in; mov.u64 %x2, %in;";
    return text("%s\nld.v2.b64 {%%x4, %%x5}, [%%in]; ld.v2.b64 {%%x6, %%x7}, [%%in+16];\n"
                "st.v2.b64 [%%x2], {%%x4, %%x5}; st.v2.b64 [%%x2+16], {%%x6, %%x7};\n"
                "rem.u32 %%r0, %%i, 5; setp.ne.u32 %%p0, %%r0, 4;\n",
                place);
}

static bool is_guarded_off(size_t thread)
{
    return thread % 5 == 4 && thread >= 32;
}

/* The first warp has all its lanes, and the second only some. */
#define GUARD "setp.lt.or.u32 %%p0, %%i, 32, %%p0; @%%p0 "
#define STAGED_TO_OUTPUT                                                                                     \
    "ld.v2.b64 {%%x4, %%x5}, [%%x2]; ld.v2.b64 {%%x6, %%x7}, [%%x2+16];\n"                                   \
    "st.v2.b64 [%%out], {%%x4, %%x5}; st.v2.b64 [%%out+16], {%%x6, %%x7};\n"

static void check_load(const char *opcode, const void *unused)
{
    _Alignas(32) uint8_t in[THREADS][ROW_BYTES], out[THREADS][4][8];
    const type *t = type_in(opcode, 0);
    int count = vector_length(opcode);
    for (int bits = t->bits < 16 ? 16 : t->bits; bits <= (t->kind == 'f' ? t->bits : 64); bits *= 2) {
        randomise(in, sizeof in);
        const char *body = text("%s.reg .b%d %%v<4>;\n", staged(opcode), bits);
        for (int at = 0; at < count; at++)
            body = text("%smov.b%d %%v%d, 77;\n", body, bits, at);
        body = text("%s" GUARD "%s %s, [%%x1+16];\n", body, opcode, registers(0, count));
        for (int at = 0; at < count; at++)
            body = text("%sst.b%d [%%out+%d], %%v%d;\n", body, bits, 8 * at, at);
        RUN_ROWS(body, in, out);
        for (size_t thread = 0; thread < THREADS; thread++)
            for (int at = 0; at < count; at++) {
                __int128 value = value_of(bytes_at(in[thread] + 16 + at * t->bits / 8, t->bits), t);
                assert_int_equal(bytes_at(out[thread][at], bits),
                                 is_guarded_off(thread) ? 77 : low_bits((uint64_t)value, bits));
            }
    }
}

static void check_store(const char *opcode, const void *unused)
{
    _Alignas(32) uint8_t in[THREADS][2 * ROW_BYTES], out[THREADS][ROW_BYTES], expected[THREADS][ROW_BYTES];
    const type *t = type_in(opcode, 0);
    int count = vector_length(opcode), size_bytes = t->bits / 8;
    for (int bits = t->bits < 16 ? 16 : t->bits; bits <= (t->kind == 'f' ? t->bits : 64); bits *= 2) {
        randomise(in, sizeof in);
        for (size_t thread = 0; thread < THREADS; thread++) {
            memcpy(expected[thread], in[thread], ROW_BYTES);
            for (int at = 0; at < count && !is_guarded_off(thread); at++)
                memcpy(expected[thread] + 16 + at * size_bytes, in[thread] + ROW_BYTES + 8 * at, size_bytes);
        }
        const char *body = text("%s.reg .b%d %%v<4>;\n", staged(opcode), bits);
        for (int at = 0; at < count; at++)
            body = text("%sld.b%d %%v%d, [%%in+%d];\n", body, bits, at, ROW_BYTES + 8 * at);
        RUN_ROWS(text("%s" GUARD "%s [%%x1+16], %s;\n" STAGED_TO_OUTPUT, body, opcode, registers(0, count)),
                 in, out);
        assert_memory_equal(out, expected, sizeof out);
    }
}

#define SPACES "{,.global,.shared,.local}"
#define UP_TO_32_BITS "{b8,u8,s8,b16,u16,s16,b32,u32,s32,f32}"

static void loads_and_stores(void **state)
{
    each_opcode("ld" SPACES "{,.v2,.v4}." UP_TO_32_BITS, check_load, NULL);
    each_opcode("ld" SPACES "{,.v2}.{b64,s64,f64}", check_load, NULL);
    each_opcode("{ld.volatile,ld.acquire.gpu,ld.global.nc.L2::128B,ld.global.cs,ldu.global}.s16", check_load,
                NULL);
    each_opcode("st" SPACES "{,.v2,.v4}.{b8,s16,u32,f32}", check_store, NULL);
    each_opcode("st" SPACES "{,.v2}.{b64,f64}", check_store, NULL);
    each_opcode("{st.volatile,st.release.gpu,st.global.wt}.u16", check_store, NULL);
}

static void constants_and_parameters(void **state)
{
    const char *table = ".const .align 4 .b8 c[4] = {1, 2, 3, 254};";
    assert_int_equal(result_of(table, "ld.const.s8 %x0, [c+3];"), (uint64_t)-2);
    assert_int_equal(result_of(table, "cvta.const.u64 %x1, c; ld.u16 %x0, [%x1+2];"), 0xfe03);
    assert_int_equal(result_of("", "ld.param.v2.u32 {%r0, %r1}, [out]; mov.b64 %x0, {%r0, %r1};"
                                   "sub.u64 %x0, %x0, %out;"),
                     0);
    assert_int_equal(result_of("", "mov.u64 %x1, out; ld.param.u64 %x0, [%x1]; sub.u64 %x0, %x0, %out;"), 0);
}

static void parts_of_registers(void **state)
{
    const char *whole = "mov.b64 %x1, 0x8877665544332211;";
    assert_int_equal(result_of("", text("%s mov.b64 {%%r0, %%r1}, %%x1; mov.b64 %%x0, {%%r1, %%r0};", whole)),
                     0x4433221188776655);
    assert_int_equal(result_of("", text("%s mov.b64 {%%h0, %%h1, _, %%h3}, %%x1;"
                                        "mov.b64 %%x0, {%%h3, %%h0, %%h1, 9};",
                                        whole)),
                     0x0009443322118877);
    assert_int_equal(result_of("",
                               ".reg .b8 %b<4>; mov.b32 %r1, 0x84332211; mov.b32 {%b0, %b1, %b2, %b3}, %r1;"
                               "mov.b16 %h0, {%b3, %b0}; mov.b32 {_, %h1}, %r1; mov.b32 %r0, {%h1, %h0};"
                               "cvt.u64.u32 %x0, %r0;"),
                     0x11848433);
    /* The sum has a carry beyond its 16 bits. */
    assert_int_equal(result_of("", "mov.b16 %h0, -1; add.s16 %h0, %h0, 3; mov.b64 %x0, {%h0, 0, 0, 0};"), 2);
}

static void spaces_of_addresses(void **state)
{
    static const char *const spaces[] = {"global", "shared", "local", "const"};
    for (size_t actual = 0; actual < COUNT(spaces); actual++)
        for (size_t asked = 0; asked < COUNT(spaces); asked++) {
            const char *variable = text(".%s .align 4 .b8 v[8];", spaces[actual]);
            const char *body =
                text("%s cvta.%s.u64 %%x1, v; isspacep.%s %%p0, %%x1; selp.u64 %%x0, 1, 0, %%p0;"
                     "cvta.to.%s.u64 %%x1, %%x1; mov.u64 %%x2, v; sub.u64 %%x1, %%x1, %%x2;"
                     "add.u64 %%x0, %%x0, %%x1;",
                     actual == 2 ? variable : "", spaces[actual], spaces[asked], spaces[actual]);
            assert_int_equal(result_of(actual == 2 ? "" : variable, body), actual == asked);
            note_tested(text("isspacep.%s", spaces[asked]));
        }
    assert_int_equal(result_of("",
                               "cvta.param.u64 %x1, in; isspacep.param %p0, %x1; isspacep.param %p1, %out;"
                               "selp.u64 %x0, 1, 0, %p0; @%p1 mov.u64 %x0, 2;"),
                     1);
}

static uint64_t combined_floats(const char *opcode, const type *t, uint64_t old, uint64_t given)
{
    bool flushes = t->bits == 32 && !has(opcode, "shared");
    MPFR_DECL_INIT(a, 53);
    MPFR_DECL_INIT(b, 53);
    REAL(d, t);
    mpfr_set_d(a, flushes ? flushed(decode(old, t), t) : decode(old, t), MPFR_RNDN);
    mpfr_set_d(b, flushes ? flushed(decode(given, t), t) : decode(given, t), MPFR_RNDN);
    int inexact = (has(opcode, "add")   ? mpfr_add
                   : has(opcode, "min") ? mpfr_min
                                        : mpfr_max)(d, a, b, MPFR_RNDN);
    double value = in_range(d, inexact, t, MPFR_RNDN);
    return encode(flushes ? flushed(value, t) : value, t);
}

static uint64_t combined(const char *opcode, const type *t, uint64_t old, uint64_t given, uint64_t third)
{
    if (t->kind == 'f')
        return combined_floats(opcode, t, old, given);
    __int128 a = value_of(old, t), b = value_of(given, t);
    const struct {
        const char *name;
        __int128 result;
    } results[] = {{"add", a + b},
                   {"inc", a >= b ? 0 : a + 1},
                   {"dec", a == 0 || a > b ? b : a - 1},
                   {"min", a < b ? a : b},
                   {"max", a > b ? a : b},
                   {"cas", a == b ? third : a},
                   {"and", a & b},
                   {"or", a | b},
                   {"xor", a ^ b},
                   {"exch", b}};
    size_t at = 0;
    while (at + 1 < COUNT(results) && !has(opcode, results[at].name))
        at++;
    return low_bits((uint64_t)results[at].result, t->bits);
}

/* A row of input has the memory's 32 bytes, the operand's 16, and a compare-and-swap's new value. A row of
 * output has the memory, then the result. */
static void check_atomic_once(const char *opcode, const uint64_t *edges, size_t edge_count)
{
    _Alignas(32) uint8_t in[THREADS][2 * ROW_BYTES], before[THREADS][2 * ROW_BYTES],
        out[THREADS][2 * ROW_BYTES];
    const type *t = type_in(opcode, 0);
    int count = vector_length(opcode), bits = t->bits * t->parts, step = t->bits / 8,
        size_bytes = count * bits / 8;
    randomise(in, sizeof in);
    for (size_t thread = 0; thread < THREADS; thread++)
        for (int at = 0; at < size_bytes; at += step) {
            size_t first = random_bits() % edge_count,
                   second = thread % 4 ? random_bits() % edge_count : first;
            memcpy(in[thread] + at, &edges[first], step);
            memcpy(in[thread] + ROW_BYTES + at, &edges[second], step);
        }
    memcpy(before, in, sizeof in);
    const char *body = text("%s.reg .b%d %%v<17>; ld.b%d %%v16, [%%in+48];\n", staged(opcode), bits, bits);
    for (int at = 0; at < count; at++)
        body = text("%sld.b%d %%v%d, [%%in+%d];\n", body, bits, at, ROW_BYTES + at * bits / 8);
    body = text("%s" GUARD "%s %s[%%x1], %s%s;\n" STAGED_TO_OUTPUT, body, opcode,
                has(opcode, "atom") ? text("%s, ", registers(8, count)) : "", registers(0, count),
                has(opcode, "cas") ? ", %v16" : "");
    for (int at = 0; at < count && has(opcode, "atom"); at++)
        body = text("%sst.b%d [%%out+%d], %%v%d;\n", body, bits, ROW_BYTES + at * bits / 8, 8 + at);
    RUN_ROWS(body, in, out);
    for (size_t thread = 0; thread < THREADS; thread++) {
        const uint8_t *row = before[thread];
        int changed_bytes = is_guarded_off(thread) ? 0 : size_bytes;
        for (int at = 0; at < changed_bytes; at += step) {
            uint64_t found = bytes_at(out[thread] + at, t->bits);
            found = t->bits == 64 && t->kind == 'f' ? encode(decode(found, t), t) : found; /* any NaN */
            assert_int_equal(found,
                             combined(opcode, t, bytes_at(row + at, t->bits),
                                      bytes_at(row + ROW_BYTES + at, t->bits), bytes_at(row + 48, t->bits)));
        }
        assert_memory_equal(out[thread] + changed_bytes, row + changed_bytes, ROW_BYTES - changed_bytes);
        assert_memory_equal(out[thread] + ROW_BYTES, row, has(opcode, "atom") ? changed_bytes : 0);
    }
    checked_values += THREADS;
}

static void check_atomic(const char *opcode, const void *unused)
{
    uint64_t edges[MAX_EDGES];
    size_t count = edge_values(type_in(opcode, 0), false, edges);
    for (int turn = 0; turn < 8; turn++)
        check_atomic_once(opcode, edges, count);
}

#define ATOMICS "{atom,red}{,.global,.shared}"

static void atomics(void **state)
{
    each_opcode(ATOMICS ".{add.u32,add.s32,add.u64,inc.u32,dec.u32,add.f32,add.f64}", check_atomic, NULL);
    each_opcode(ATOMICS ".{min,max}.{u,s}{32,64}", check_atomic, NULL);
    each_opcode(ATOMICS ".{and,or,xor}.{b32,b64}", check_atomic, NULL);
    each_opcode(ATOMICS ".add.noftz.{f16,bf16}{,x2}", check_atomic, NULL);
    each_opcode("atom{,.acq_rel.gpu.global,.shared}.{exch.b32,exch.b64,cas.b16,cas.b32,cas.b64}",
                check_atomic, NULL);
    each_opcode("{atom,red}.global.{v2,v4}.f32.add", check_atomic, NULL);
    each_opcode("{atom,red}.global.{v8.f16,v2.bf16,v4.f16x2,v2.bf16x2}.{add,min,max}.noftz", check_atomic,
                NULL);
}

static void lanes_take_turns_at_one_address(void **state)
{
    uint32_t counter = 0, out[96], seen[96] = {0};
    assert_ok(try_module(module_of("", "atom.add.u32 %r0, [%in], 1; st.u32 [%out], %r0;", 0, 4),
                         (job){COUNT(out), &counter, out, sizeof counter, sizeof out}));
    assert_int_equal(counter, COUNT(out));
    for (size_t at = 0; at < COUNT(out); at++)
        assert_true(out[at] < COUNT(out) && !seen[out[at]]++);
}

static void values_of_128_bits(void **state)
{
    _Alignas(16) uint64_t in[4][2] = {{1, 2}, {1, 3}, {0, 2}, {1, 2}}, out[4][8];
    RUN_ROWS(".reg .b128 %q<4>; mov.u64 %x1, 1; mov.u64 %x2, 2; mov.b128 %q1, {%x1, %x2};\n"
             "mov.b128 %q2, {%x2, %x1}; atom.cas.b128 %q0, [%in], %q1, %q2; st.b128 [%out], %q0;\n"
             "ld.relaxed.gpu.b128 %q3, [%in]; mov.b128 %q0, %q3; mov.b128 {%x3, %x4}, %q0;\n"
             "st.v2.b64 [%out+16], {%x3, %x4}; atom.exch.b128 %q0, [%in], %q1; st.b128 [%out+32], %q0;",
             in, out);
    const uint64_t expected[4][6] = {
        {1, 2, 2, 1, 2, 1}, {1, 3, 1, 3, 1, 3}, {0, 2, 0, 2, 0, 2}, {1, 2, 2, 1, 2, 1}};
    for (int thread = 0; thread < 4; thread++) {
        assert_memory_equal(out[thread], expected[thread], sizeof *expected);
        assert_memory_equal(in[thread], expected[0], sizeof *in);
    }
    note_tested("mov.b128");
    note_tested("atom.cas.b128");
    note_tested("atom.exch.b128");
}

int test_memory(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(loads_and_stores),
                                       cmocka_unit_test(constants_and_parameters),
                                       cmocka_unit_test(parts_of_registers),
                                       cmocka_unit_test(spaces_of_addresses),
                                       cmocka_unit_test(atomics),
                                       cmocka_unit_test(lanes_take_turns_at_one_address),
                                       cmocka_unit_test(values_of_128_bits)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
