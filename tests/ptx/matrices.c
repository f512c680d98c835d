/* The tensor cores' instructions, against the layout that PTX gives for each shape and type. */
#include "tests/ptx/reals.h"

enum { A, B, C, D, ROW_BYTES = 256, PART_BYTES = 64, SIDE = 64 };

typedef struct place {
    int row, column;
} place;

typedef struct product {
    const char *opcode;
    int m, n, k;
    const type *types[4];
    double values[4][SIDE][SIDE];
    uint64_t bits[4][SIDE][SIDE];
} product;

static product p;

/* Of a lane's element i. PTX calls g the group, and t the thread in its group. */
static place place_in_a(int g, int t, int i)
{
    switch (p.types[A]->bits) {
    case 4:
        if (p.m == 8)
            return (place){g, t * 8 + i};
        return (place){i < 8 || (i >= 16 && i < 24) ? g : g + 8, t * 8 + (i & 7) + (i >= 16 ? 32 : 0)};
    case 8:
        if (p.m == 8)
            return (place){g, t * 4 + i};
        return (place){i < 4 || (i >= 8 && i < 12) ? g : g + 8, t * 4 + (i & 3) + (i >= 8 ? 16 : 0)};
    case 16:
        return (place){i < 2 || (i >= 4 && i < 6) ? g : g + 8, t * 2 + (i & 1) + (i >= 4 ? 8 : 0)};
    default:
        return (place){i % 2 ? g + 8 : g, i % 2 ? i * 2 - 2 + t : i * 2 + t};
    }
}

static place place_in_b(int g, int t, int i)
{
    switch (p.types[B]->bits) {
    case 4:
        return (place){t * 8 + (i & 7) + (i >= 8 ? 32 : 0), g};
    case 8:
        return (place){t * 4 + (i & 3) + (i >= 4 ? 16 : 0), g};
    case 16:
        return (place){t * 2 + (i & 1) + (i >= 2 ? 8 : 0), g};
    default:
        return (place){t + i * 4, g};
    }
}

static place place_in(int matrix, int lane, int i)
{
    int g = lane >> 2, t = lane % 4;
    return matrix == A   ? place_in_a(g, t, i)
           : matrix == B ? place_in_b(g, t, i)
                         : (place){i < 2 ? g : g + 8, t * 2 + (i & 1)};
}

static place size_of(int matrix)
{
    return (place){matrix == B ? p.k : p.m, matrix == A ? p.k : p.n};
}

/* Floats other than f64 are small multiples of a quarter, so that every sum is exact in any order. */
static void choose(int matrix, int row, int column)
{
    const type *t = p.types[matrix];
    uint64_t bits = low_bits(random_bits(), t->bits);
    if (t->kind == 'f' && t->bits == 64)
        bits = encode(ldexp((double)(int64_t)bits, -63), t);
    else if (t->kind == 'f') /* A tf32's lowest bits must not count. */
        bits = encode(((double)(bits % 13) - 6) / 4, t) |
               low_bits(bits, t->bits - 1 - t->exponent_bits - t->fraction_bits);
    else if (matrix == C && bits % 2) /* near either end of its range */
        bits = 0x80000000 + bits % 512 - 256;
    p.bits[matrix][row][column] = bits;
    p.values[matrix][row][column] = t->kind == 'f' ? decode(bits, t) : (double)value_of(bits, t);
}

/* An f64 product is a chain of fused ones. */
static uint64_t expected_sum(int row, int column)
{
    MPFR_DECL_INIT(sum, 53);
    MPFR_DECL_INIT(a, 53);
    MPFR_DECL_INIT(b, 53);
    mpfr_set_d(sum, p.values[C][row][column], MPFR_RNDN);
    for (int inner = 0; inner < p.k; inner++) {
        mpfr_set_d(a, p.values[A][row][inner], MPFR_RNDN);
        mpfr_set_d(b, p.values[B][inner][column], MPFR_RNDN);
        mpfr_fma(sum, a, b, sum, rounding_in(p.opcode));
    }
    if (p.types[D]->kind == 'f')
        return encode(mpfr_get_d(sum, MPFR_RNDN), p.types[D]);
    __int128 whole = mpfr_get_si(sum, MPFR_RNDN);
    return (uint32_t)(has(p.opcode, "satfinite") ? clamp_to(whole, 32, true) : whole);
}

static void set_up(const char *opcode)
{
    const type *half = type_named("f16", 3), *last = type_in(opcode, 3);
    p.opcode = opcode;
    const char *shape = strstr(opcode, ".m8") ? strstr(opcode, ".m8") : strstr(opcode, ".m16");
    assert_int_equal(sscanf(shape ? shape : strstr(opcode, ".m32"), ".m%dn%dk%d", &p.m, &p.n, &p.k), 3);
    p.types[D] = type_in(opcode, 0);
    p.types[A] = last ? type_in(opcode, 1) : half;
    p.types[B] = last ? type_in(opcode, 2) : half;
    p.types[C] = last ? last : type_in(opcode, 1);
    for (int matrix = A; matrix <= D; matrix++)
        for (int row = 0; row < size_of(matrix).row; row++)
            for (int column = 0; column < size_of(matrix).column; column++)
                if (matrix == D)
                    p.bits[D][row][column] = expected_sum(row, column);
                else
                    choose(matrix, row, column);
}

static void put_bits(uint8_t *bytes, int index, int bits, uint64_t value)
{
    for (int bit = 0; bit < bits; bit++)
        bytes[(index * bits + bit) / 8] |= (value >> bit & 1) << (index * bits + bit) % 8;
}

static int elements_in_lane(int matrix)
{
    return size_of(matrix).row * size_of(matrix).column / 32;
}

static int register_count(int matrix)
{
    if (has(p.opcode, "wmma") && matrix <= B && strcmp(p.types[matrix]->name, "f16") == 0)
        return 8;
    return elements_in_lane(matrix) * p.types[matrix]->bits / (p.types[matrix]->bits == 64 ? 64 : 32);
}

static const char *register_name(int matrix, int number)
{
    return text("%%%c%d", p.types[matrix]->bits == 64 ? 'x' : 'r', 8 * matrix + number + 1);
}

static void list_registers(char list[128], int matrix)
{
    for (int at = 0, length = 0; at < register_count(matrix); at++)
        length += snprintf(list + length, 128 - length, "%s%s%s", at ? ", " : "{", register_name(matrix, at),
                           at + 1 == register_count(matrix) ? "}" : "");
}

static void check_mma(const char *opcode, const void *unused)
{
    _Alignas(8) uint8_t in[32][ROW_BYTES] = {0}, out[32][PART_BYTES] = {0}, expected[32][PART_BYTES] = {0};
    char lists[4][128];
    set_up(opcode);
    const char *body = "";
    for (int matrix = A; matrix <= D; matrix++) {
        for (int lane = 0; lane < 32; lane++)
            for (int i = 0; i < elements_in_lane(matrix); i++) {
                place at = place_in(matrix, lane, i);
                put_bits(matrix == D ? expected[lane] : in[lane] + matrix * PART_BYTES, i,
                         p.types[matrix]->bits, p.bits[matrix][at.row][at.column]);
            }
        list_registers(lists[matrix], matrix);
        if (matrix == D)
            body = text("%s%s %s, %s, %s, %s;\n", body, opcode, lists[D], lists[A], lists[B], lists[C]);
        for (int at = 0, bytes = p.types[matrix]->bits == 64 ? 8 : 4; at < register_count(matrix); at++)
            body = matrix == D
                       ? text("%sst.b%d [%%out+%d], %s;\n", body, 8 * bytes, at * bytes, register_name(D, at))
                       : text("%sld.b%d %s, [%%in+%d];\n", body, 8 * bytes, register_name(matrix, at),
                              matrix * PART_BYTES + at * bytes);
    }
    RUN_ROWS(body, in, out);
    if (memcmp(out, expected, sizeof out) != 0)
        fail_msg("%s gives a wrong product", opcode);
    checked_values += (size_t)p.m * p.n;
}

#define MMA "mma.sync.aligned."

static void mma(void **state)
{
    each_opcode(MMA "{m16n8k8,m16n8k16}.row.col.{f16.f16.f16.f16,f32.f16.f16.f32,f32.bf16.bf16.f32}",
                check_mma, NULL);
    each_opcode(MMA "{m16n8k4,m16n8k8}.row.col.f32.tf32.tf32.f32", check_mma, NULL);
    each_opcode(MMA "{m8n8k4,m16n8k4,m16n8k8,m16n8k16}.row.col{,.rn,.rz,.rm,.rp}.f64.f64.f64.f64", check_mma,
                NULL);
    each_opcode(MMA "{m16n8k16,m16n8k32}.row.col.f32.{e4m3,e5m2}.{e4m3,e5m2}.f32", check_mma, NULL);
    each_opcode(MMA "m16n8k32.row.col.f16.e4m3.e5m2.f16", check_mma, NULL);
    each_opcode(MMA "{m8n8k16,m16n8k16,m16n8k32}.row.col{,.satfinite}.s32.{s8,u8}.{s8,u8}.s32", check_mma,
                NULL);
    each_opcode(MMA "{m8n8k32,m16n8k32,m16n8k64}.row.col{,.satfinite}.s32.{s4,u4}.{s4,u4}.s32", check_mma,
                NULL);
}

enum { MATRIX_BYTES = 8192 };

/* Lays a matrix out in memory, and gives the instruction that moves it. A gap of 0 leaves the stride out. */
static const char *lay_out(uint8_t *bytes, int matrix, bool by_columns, int gap)
{
    place size = size_of(matrix);
    int stride = (by_columns ? size.row : size.column) + gap;
    for (int row = 0; row < size.row; row++)
        for (int column = 0; column < size.column; column++)
            put_bits(bytes, by_columns ? column * stride + row : row * stride + column, p.types[matrix]->bits,
                     p.bits[matrix][row][column]);
    char list[128], opcode[128];
    list_registers(list, matrix);
    snprintf(opcode, sizeof opcode, "wmma.%s.%c.sync.aligned.%s.m%dn%dk%d%s.%s",
             matrix == D ? "store" : "load", 'a' + matrix, by_columns ? "col" : "row", p.m, p.n, p.k,
             gap ? ".global" : "", p.types[matrix]->name);
    note_tested(opcode);
    const char *ending = gap ? text(", %d", stride) : "";
    return matrix == D ? text("%s [%%out], %s%s;\n", opcode, list, ending)
                       : text("%s %s, [%%in+%d]%s;\n", opcode, list, matrix * MATRIX_BYTES, ending);
}

/* Its fragments are opaque, so only a load, a product and a store together have a result. */
static void check_wmma(const char *opcode, const void *unused)
{
    static _Alignas(32) uint8_t in[3][MATRIX_BYTES], out[MATRIX_BYTES], expected[MATRIX_BYTES];
    set_up(opcode);
    char lists[4][128];
    for (int matrix = A; matrix <= D; matrix++)
        list_registers(lists[matrix], matrix);
    for (int turn = 0; turn < 4; turn++) {
        memset(in, 0, sizeof in);
        memset(out, 0, sizeof out);
        memset(expected, 0, sizeof expected);
        int gap = turn / 2 * 16;
        char body[2048];
        const bool by_columns[] = {strstr(opcode, "aligned.col"), strstr(opcode, "col.m"), turn % 2,
                                   turn % 3};
        for (int matrix = A, length = 0; matrix <= D; matrix++) {
            if (matrix == D)
                length += snprintf(body + length, sizeof body - length, "%s %s, %s, %s, %s;\n", opcode,
                                   lists[D], lists[A], lists[B], lists[C]);
            length += snprintf(body + length, sizeof body - length, "%s",
                               lay_out(matrix == D ? expected : in[matrix], matrix, by_columns[matrix], gap));
        }
        assert_ok(try_module(module_of("", body, 0, 0), (job){32, in, out, sizeof in, sizeof out}));
        if (memcmp(out, expected, sizeof out) != 0)
            fail_msg("a wrong product from\n%s", body);
    }
    checked_values += (size_t)p.m * p.n;
}

#define WMMA "wmma.mma.sync.aligned.{row,col}.{row,col}."
#define SHAPES "{m16n16k16,m8n32k16,m32n8k16}"

static void wmma(void **state)
{
    each_opcode(WMMA SHAPES ".{f16.f16,f32.f32,f16.f32,f32.f16,f32.bf16.bf16.f32}", check_wmma, NULL);
    each_opcode(WMMA SHAPES ".s32.{s8.s8,u8.u8}.s32{,.satfinite}", check_wmma, NULL);
    each_opcode(WMMA "m16n16k8.f32.tf32.tf32.f32", check_wmma, NULL);
    each_opcode(WMMA "m8n8k4{,.rn,.rz,.rm,.rp}.f64.f64.f64.f64", check_wmma, NULL);
}

/* Lane n gives the address of row 5 n mod 32 of shared memory. Each lane holds two elements of each matrix.
 */
static void check_rows(const char *opcode, const void *unused)
{
    _Alignas(16) uint16_t in[32][8], out[32][8], expected[32][8] = {0};
    int count = has(opcode, "x4") ? 4 : has(opcode, "x2") ? 2 : 1;
    bool is_load = has(opcode, "ldmatrix");
    for (int at = 0; at < 256; at++)
        in[at / 8][at % 8] = (uint16_t)random_bits();
    for (int lane = 0; lane < 32; lane++)
        for (int i = 0; i < 2 * count; i++) {
            int line = lane / 4, along = lane % 4 * 2 + i % 2;
            int row = (i / 2 * 8 + (has(opcode, "trans") ? along : line)) * 5 % 32;
            int column = has(opcode, "trans") ? line : along;
            *(is_load ? &expected[lane][i] : &expected[row][column]) =
                is_load ? in[row][column] : in[lane][i];
        }
    const char *list = count == 4 ? "{%r0, %r1, %r2, %r3}" : count == 2 ? "{%r0, %r1}" : "{%r0}";
    const char *address = has(opcode, "shared") ? "[%x2]" : "[%x3]";
    const char *all = "{%r0, %r1, %r2, %r3}", *zeros = "{%r4, %r4, %r4, %r4}";
    const char *middle =
        is_load ? text("mov.b32 %%r1, 0; mov.b32 %%r2, 0; mov.b32 %%r3, 0; %s %s, %s;", opcode, list, address)
                : text("%s %s, %s; bar.sync 0; ld.shared.v4.b32 %s, [%%x1];", opcode, address, list, all);
    RUN_ROWS(text(".shared .align 16 .b8 s[512]; mov.u64 %%x0, s; mad.wide.u32 %%x1, %%i, 16, %%x0;\n"
                  "mul.lo.u32 %%r5, %%i, 5; rem.u32 %%r5, %%r5, 32; mad.wide.u32 %%x2, %%r5, 16, %%x0;\n"
                  "cvta.shared.u64 %%x3, %%x2; mov.b32 %%r4, 0; ld.v4.b32 %s, [%%in];\n"
                  "st.shared.v4.b32 [%%x1], %s; bar.sync 0;\n%s\nst.v4.b32 [%%out], %s;",
                  all, is_load ? all : zeros, middle, all),
             in, out);
    assert_memory_equal(out, expected, sizeof out);
}

static void rows_of_shared_memory(void **state)
{
    each_opcode("{ld,st}matrix.sync.aligned.m8n8.{x1,x2,x4}{,.trans}{,.shared}.b16", check_rows, NULL);
}

static void transposition(void **state)
{
    _Alignas(4) uint16_t in[32][2], out[32][2];
    for (int at = 0; at < 64; at++)
        in[at / 2][at % 2] = (uint16_t)(at / 8 * 10 + at % 8);
    RUN_ROWS("ld.b32 %r0, [%in]; movmatrix.sync.aligned.m8n8.trans.b16 %r0, %r0; st.b32 [%out], %r0;", in,
             out);
    for (int at = 0; at < 64; at++)
        assert_int_equal(out[at / 2][at % 2], at % 8 * 10 + at / 8);
    note_tested("movmatrix.sync.aligned.m8n8.trans.b16");
}

int test_matrices(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(mma), cmocka_unit_test(wmma),
                                       cmocka_unit_test(rows_of_shared_memory),
                                       cmocka_unit_test(transposition)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
