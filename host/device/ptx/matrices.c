/* The tensor cores' instructions, whose matrices are spread over the registers of a whole warp.
 *
 * PTX fixes that spread for mma. For wmma it is opaque, and here it is the same, as on sm_80 and later. */
#include "device/ptx/formats.h"
#include "device/ptx/memory.h"
#include "device/ptx/ordering.h"

#include <math.h>

enum { MAX_ELEMENTS = 1024, ROW_BYTES = 16 };

typedef struct fragment {
    enum { LEFT, RIGHT, SUM } role;
    unsigned rows, columns;
    ptx_type type;
    const ptx_operand *registers;
    unsigned register_count;
} fragment;

static unsigned in_register(const fragment *f)
{
    return bits_of(f->type) < 32 ? 32 / bits_of(f->type) : 1;
}

static unsigned in_lane(const fragment *f)
{
    return f->rows * f->columns / LANES;
}

/* Where a lane's element lies, in row-major order. A matrix is cut into tiles of 8 lines, and four
 * neighbouring lanes share each line. wmma gives some matrices twice the registers that they need, which
 * repeat. */
static unsigned position_of(const fragment *f, unsigned lane, unsigned element)
{
    unsigned run = f->role == SUM ? 2 : in_register(f), tile = element % in_lane(f) / run;
    unsigned line = lane / 4, along = lane % 4 * run + element % run;
    if (f->role == RIGHT) {
        unsigned tiles_down = f->rows / (4 * run);
        return (tile % tiles_down * 4 * run + along) * f->columns + tile / tiles_down * 8 + line;
    }
    unsigned tiles_down = f->rows / 8;
    return (tile % tiles_down * 8 + line) * f->columns + tile / tiles_down * 4 * run + along;
}

/* A lane's place is lane 0's plus this. */
static unsigned lane_step(const fragment *f, unsigned lane)
{
    return position_of(f, lane, 0);
}

static bool is_whole(const fragment *f)
{
    unsigned run = f->role == SUM ? 2 : in_register(f), lines = f->role == RIGHT ? f->columns : f->rows;
    unsigned length = f->role == RIGHT ? f->rows : f->columns;
    for (unsigned at = 0; at < f->register_count; at++)
        if (f->registers[at].width != (f->type == TYPE_f64 ? 8 : 4))
            return false;
    return f->type && lines > 0 && lines % 8 == 0 && length > 0 && length % (4 * run) == 0 && lines <= 32 &&
           length <= 64 && lines * length <= MAX_ELEMENTS && f->register_count * in_register(f) >= in_lane(f);
}

static void read_fragment(const ptx_warp *warp, const fragment *f, uint64_t *matrix)
{
    unsigned steps[LANES], count = in_register(f), bits = bits_of(f->type);
    for (unsigned lane = 0; lane < LANES; lane++)
        steps[lane] = lane_step(f, lane);
    for (unsigned element = 0; element < in_lane(f); element++) {
        uint64_t *first = matrix + position_of(f, 0, element), kept = UINT64_MAX >> (64 - bits);
        const ptx_operand *source = f->registers + element / count;
        for (unsigned lane = 0, shift = element % count * bits; lane < LANES; lane++)
            first[steps[lane]] = raw_lane(warp, source, lane) >> shift & kept;
    }
}

static void write_fragment(ptx_warp *warp, const fragment *f, const uint64_t *matrix)
{
    unsigned steps[LANES], count = in_register(f), bits = bits_of(f->type);
    for (unsigned lane = 0; lane < LANES; lane++)
        steps[lane] = lane_step(f, lane);
    for (unsigned at = 0; at < f->register_count; at++) {
        uint64_t values[LANES] = {0}, kept = UINT64_MAX >> (64 - bits);
        for (unsigned part = 0; part < count; part++) {
            const uint64_t *first = matrix + position_of(f, 0, at * count + part);
            for (unsigned lane = 0; lane < LANES; lane++)
                values[lane] |= (first[steps[lane]] & kept) << part * bits;
        }
        for (unsigned lane = 0; lane < LANES; lane++)
            put_lane(warp, f->registers + at, lane, values[lane]);
    }
}

static fragment fragment_of(const ptx_instruction *i, unsigned role, ptx_type type, unsigned group)
{
    return (fragment){role, role == RIGHT ? i->k : i->m, role == LEFT ? i->k : i->n,
                      type, group_at(i, group),          group_size(i, group)};
}

/* D, A, B and C. A wmma of f16 names only the types of D and C. */
static void product_fragments(const ptx_instruction *i, fragment f[4])
{
    bool names_all = i->types[3];
    f[0] = fragment_of(i, SUM, i->types[0], 0);
    f[1] = fragment_of(i, LEFT, names_all ? i->types[1] : TYPE_f16, 1);
    f[2] = fragment_of(i, RIGHT, names_all ? i->types[2] : TYPE_f16, 2);
    f[3] = fragment_of(i, SUM, i->types[names_all ? 3 : 1], 3);
}

static void read_numbers(const ptx_warp *warp, const fragment *f, double *numbers)
{
    uint64_t bits[MAX_ELEMENTS];
    read_fragment(warp, f, bits);
    for (unsigned at = 0; at < f->rows * f->columns; at++)
        numbers[at] = is_float(f->type) ? gh_ptx_widen(bits[at], f->type)
                                        : (double)(int64_t)extended(bits[at], f->type);
}

static uint64_t sum_bits(const ptx_instruction *i, double sum, ptx_type type)
{
    if (type == TYPE_f32 && sum == sum)
        return gh_float_bits((float)sum);
    if (is_float(type))
        return gh_ptx_narrow(sum, type, ROUND_NEAREST);
    double most = HAS(i, satfinite) ? INT32_MAX : 0x1p62;
    return (uint64_t)(int64_t)(sum > most ? most : sum >= -most - 1 ? sum : -most - 1);
}

/* Static analysis cannot see that the fragments fill m x k, k x n and m x n elements. */
// NOLINTBEGIN(clang-analyzer-core.CallAndMessage,clang-analyzer-core.UndefinedBinaryOperatorResult)

/* PTX rounds an f64's products as fma does. */
static void add_fused_products(const ptx_instruction *i, const double *left, const double *right,
                               double *sums)
{
    for (unsigned at = 0; at < i->m * i->n; at++)
        for (unsigned inner = 0; inner < i->k; inner++)
            sums[at] = fma(left[at / i->n * i->k + inner], right[inner * i->n + at % i->n], sums[at]);
}

/* For the other types, PTX leaves the order and the rounding open. Here each sum is rounded once. */
static void add_products(const ptx_instruction *i, const double *left, const double *right, double *sums)
{
    for (unsigned row = 0; row < i->m; row++)
        for (unsigned first = 0; first < i->n; first += 8) {
            double line[8];
            memcpy(line, sums + row * i->n + first, sizeof line);
            for (unsigned inner = 0; inner < i->k; inner++)
                for (unsigned column = 0; column < 8; column++)
                    line[column] += left[row * i->k + inner] * right[inner * i->n + first + column];
            memcpy(sums + row * i->n + first, line, sizeof line);
        }
}

static void multiply(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    if (!gh_ptx_converge(warp, i, mask))
        return;
    fragment f[4];
    double left[MAX_ELEMENTS], right[MAX_ELEMENTS], sums[MAX_ELEMENTS];
    uint64_t results[MAX_ELEMENTS];
    product_fragments(i, f);
    read_numbers(warp, &f[1], left);
    read_numbers(warp, &f[2], right);
    read_numbers(warp, &f[3], sums);
    if (f[0].type == TYPE_f64) {
        gh_ptx_set_rounding(gh_ptx_rounding_of(i));
        add_fused_products(i, left, right, sums);
        gh_ptx_set_rounding(ROUND_NEAREST);
    } else {
        add_products(i, left, right, sums);
    }
    for (unsigned at = 0; at < i->m * i->n; at++)
        results[at] = sum_bits(i, sums[at], f[0].type);
    write_fragment(warp, &f[0], results);
}

// NOLINTEND(clang-analyzer-core.CallAndMessage,clang-analyzer-core.UndefinedBinaryOperatorResult)

static bool prepare_product(ptx_instruction *i, const gh_ptx_kernel *kernel)
{
    fragment f[4];
    product_fragments(i, f);
    return is_whole(&f[0]) && is_whole(&f[1]) && is_whole(&f[2]) && is_whole(&f[3]);
}

static bool is_store(const ptx_instruction *i)
{
    return !i->operands->is_written;
}

static fragment moved_fragment(const ptx_instruction *i)
{
    return fragment_of(i, HAS(i, a) ? LEFT : HAS(i, b) ? RIGHT : SUM, i->types[0], is_store(i));
}

/* Moves the matrix in pieces of up to 16 bytes, eight lines at a time, as ldmatrix would. */
static void move_matrix(ptx_warp *warp, const ptx_instruction *i, const fragment *f, uint64_t *matrix)
{
    bool by_columns = i->is_column_major[0];
    unsigned element_bytes = bits_of(f->type) / 8, lines = by_columns ? f->columns : f->rows,
             length = by_columns ? f->rows : f->columns;
    unsigned piece_bytes = length * element_bytes % ROW_BYTES ? element_bytes : ROW_BYTES,
             in_piece = piece_bytes / element_bytes;
    unsigned piece_count = lines * length / in_piece;
    uint64_t stride = i->group_count > 2 ? get_lane(warp, group_at(i, 2), 0) : length;
    char data[LANES * ROW_BYTES];
    ptx_access access;
    gh_ptx_access_begin(warp, i, group_at(i, !is_store(i)), i->space, piece_bytes, &access);
    access.data = data;
    access.element_bytes = element_bytes;
    access.action = is_store(i) ? ACTION_WRITE : ACTION_READ;
    uint64_t start = access.addresses[0], *places[LANES];
    for (unsigned first = 0, step = by_columns ? f->columns : 1; first < piece_count; first += LANES) {
        uint32_t lanes = piece_count - first >= LANES ? ALL_LANES : (1U << (piece_count - first)) - 1;
        EACH_LANE(lane, lanes) {
            unsigned piece = first + lane, in_line = length / in_piece;
            unsigned band = lines < 8 ? lines : 8, line = piece / (band * in_line) * band + piece % band;
            unsigned along = piece / band % in_line * in_piece;
            access.addresses[lane] = start + (line * stride + along) * element_bytes;
            places[lane] = matrix + (by_columns ? along * f->columns + line : line * f->columns + along);
            for (unsigned at = 0; at < in_piece && is_store(i); at++)
                copy_value(data + lane * piece_bytes + at * element_bytes, (char *)&places[lane][at * step],
                           element_bytes);
        }
        gh_ptx_access(warp, &access, lanes);
        EACH_LANE(lane, is_store(i) ? 0 : lanes)
            for (unsigned at = 0; at < in_piece; at++) {
                places[lane][at * step] = 0;
                copy_value((char *)&places[lane][at * step], data + lane * piece_bytes + at * element_bytes,
                           element_bytes);
            }
    }
}

static void load_or_store_fragment(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    if (!gh_ptx_converge(warp, i, mask))
        return;
    uint64_t matrix[MAX_ELEMENTS];
    fragment f = moved_fragment(i);
    if (is_store(i))
        read_fragment(warp, &f, matrix);
    move_matrix(warp, i, &f, matrix);
    if (!is_store(i))
        write_fragment(warp, &f, matrix);
    gh_ptx_sync_lanes(warp, mask);
}

static bool prepare_fragment(ptx_instruction *i, const gh_ptx_kernel *kernel)
{
    fragment f = moved_fragment(i);
    return is_whole(&f);
}

/* An 8 x 8 matrix of 16-bit values lies in a register just as it does in memory. */
static void copy_8_by_8(char *rows, char *lanes, bool is_transposed, bool to_rows)
{
    for (unsigned at = 0; at < 64; at++) {
        char *in_row = rows + 2 * at, *in_lane = lanes + 2 * (is_transposed ? at % 8 * 8 + at / 8 : at);
        memcpy(to_rows ? in_row : in_lane, to_rows ? in_lane : in_row, 2);
    }
}

/* ldmatrix and stmatrix. Eight lanes give the addresses of each matrix's rows. */
static void load_or_store_rows(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    if (!gh_ptx_converge(warp, i, mask))
        return;
    char data[LANES * ROW_BYTES];
    const ptx_operand *registers = group_at(i, is_store(i));
    ptx_access access;
    gh_ptx_access_begin(warp, i, group_at(i, !is_store(i)), i->space, ROW_BYTES, &access);
    access.data = data;
    access.action = is_store(i) ? ACTION_WRITE : ACTION_READ;
    for (unsigned at = 0; at < i->repeats && is_store(i); at++)
        copy_8_by_8(data + at * 8 * ROW_BYTES, lanes_of(warp, registers + at), HAS(i, trans), true);
    gh_ptx_access(warp, &access, (uint32_t)((UINT64_C(1) << 8 * i->repeats) - 1));
    for (unsigned at = 0; at < i->repeats && !is_store(i); at++)
        copy_8_by_8(data + at * 8 * ROW_BYTES, lanes_of(warp, registers + at), HAS(i, trans), false);
    gh_ptx_sync_lanes(warp, mask);
}

static bool has_word_registers(const ptx_instruction *i, unsigned group)
{
    for (unsigned at = 0; at < group_size(i, group); at++)
        if (group_at(i, group)[at].width != 4)
            return false;
    return group_size(i, group) == i->repeats;
}

static bool prepare_rows(ptx_instruction *i, const gh_ptx_kernel *kernel)
{
    return has_word_registers(i, is_store(i));
}

static void transpose(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    char rows[8 * ROW_BYTES];
    if (!gh_ptx_converge(warp, i, mask))
        return;
    copy_8_by_8(rows, lanes_of(warp, group_at(i, 1)), true, true);
    copy_8_by_8(rows, lanes_of(warp, i->operands), false, false);
}

#define TOGETHER "sync aligned "
#define WMMA_SHAPES                                                                                          \
    TOGETHER "row col m16n16k16 m8n32k16 m32n8k16 m16n16k8 m8n8k4 f16 bf16 tf32 f32 f64 s8 u8 s32 "
#define WMMA_MEMORY WMMA_SHAPES "global" SHARED_SPACES
#define ROWS TOGETHER "m8n8 x1 x2 x4 trans b16" SHARED_SPACES

const ptx_opcode gh_ptx_matrix_opcodes[] = {
    {"mma", "DLLL",
     TOGETHER "row col satfinite m8n8k4 m8n8k16 m8n8k32 m16n8k4 m16n8k8 m16n8k16 m16n8k32 m16n8k64 "
              "f16 bf16 tf32 f32 f64 e4m3 e5m2 s4 u4 s8 u8 s32" ROUNDINGS,
     .run = multiply, .prepare = prepare_product},
    {"wmma.mma", "DLLL", WMMA_SHAPES "satfinite" ROUNDINGS, .run = multiply, .prepare = prepare_product},
    {"wmma.load", "Dm?u", WMMA_MEMORY "a b c", .run = load_or_store_fragment, .prepare = prepare_fragment},
    {"wmma.store.d", "mL?u", WMMA_MEMORY, .run = load_or_store_fragment, ROLE_STORE, prepare_fragment},
    {"ldmatrix", "Dm", ROWS, .run = load_or_store_rows, .prepare = prepare_rows},
    {"stmatrix", "mL", ROWS, .run = load_or_store_rows, ROLE_STORE, prepare_rows},
    {"movmatrix", "nu", TOGETHER "m8n8 trans b16", .run = transpose},
    {0},
};
