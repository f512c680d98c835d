/* Vectorised handlers for the commonest opcodes. They only save time: each gives what its row's formula
 * gives. */
#include "device/ptx/formats.h"
#include "device/ptx/machine.h"

#include <immintrin.h>
#include <math.h>

#define INLINE static inline __attribute__((always_inline))
#define WITH_AVX2 __attribute__((target("avx2,fma")))
#define AVX512 "avx2,fma,avx512f,avx512bw,avx512dq,avx512vl"
#ifdef __clang__
#define WITH_AVX512 __attribute__((target(AVX512), min_vector_width(512)))
#define INDEPENDENT
#else
#define WITH_AVX512 __attribute__((target(AVX512 ",prefer-vector-width=512")))
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

typedef uint32_t u32;
typedef int32_t s32;
typedef uint64_t u64;
typedef int64_t s64;
typedef float f32;
typedef double f64;

INLINE f32 canonical(f32 value)
{
    return value == value ? value : gh_bits_float(0x7fffffff);
}

INLINE f32 flushed(f32 value)
{
    return fabsf(value) < 0x1p-126f ? copysignf(0, value) : value;
}

INLINE f32 greater(f32 a, f32 b)
{
    return a == b ? gh_bits_float(gh_float_bits(a) & gh_float_bits(b)) : a > b || b != b ? a : b;
}

INLINE f32 lesser(f32 a, f32 b)
{
    return a == b ? gh_bits_float(gh_float_bits(a) | gh_float_bits(b)) : a < b || b != b ? a : b;
}

/* Name, opcodes, the types of the result and of the sources a, b and c, and the result. */
// clang-format off
#define VALUE_FORMULAS(X) \
    X(mov32, "mov.b16 mov.u16 mov.s16 mov.b32 mov.u32 mov.s32 mov.f32", u32, u32, u32, u32, a) \
    X(mov64, "mov.b64 mov.u64 mov.s64 mov.f64 cvta.to.global.u64 cvta.global.u64", u64, u64, u32, u32, a) \
    X(add32, "add.s16 add.s32 add.u32", u32, u32, u32, u32, a + b) \
    X(add64, "add.s64 add.u64", u64, u64, u64, u32, a + b) \
    X(sub32, "sub.s32 sub.u32", u32, u32, u32, u32, a - b) \
    X(sub64, "sub.s64 sub.u64", u64, u64, u64, u32, a - b) \
    X(neg32, "neg.s32", u32, u32, u32, u32, -a) \
    X(mul32, "mul.lo.s32 mul.lo.u32", u32, u32, u32, u32, a * b) \
    X(mul64, "mul.lo.s64 mul.lo.u64", u64, u64, u64, u32, a * b) \
    X(mad32, "mad.lo.s32 mad.lo.u32", u32, u32, u32, u32, a * b + c) \
    X(mad64, "mad.lo.s64", u64, u64, u64, u64, a * b + c) \
    X(mul_hi, "mul.hi.u32", u32, u32, u32, u32, (u32)((u64)a * b >> 32)) \
    X(mul_wide_s, "mul.wide.s32", s64, s32, s32, u32, (s64)a * b) \
    X(mul_wide_u, "mul.wide.u32", u64, u32, u32, u32, (u64)a * b) \
    X(mad_wide_s, "mad.wide.s32", u64, s32, s32, u64, (u64)((s64)a * b) + c) \
    X(mad_wide_u, "mad.wide.u32", u64, u32, u32, u64, (u64)a * b + c) \
    X(div_u32, "div.u32", u32, u32, u32, u32, (u32)((f64)a / (b + !b)) | -(u32)!b) \
    X(min_s32, "min.s32", s32, s32, s32, u32, a < b ? a : b) \
    X(max_s32, "max.s32", s32, s32, s32, u32, a > b ? a : b) \
    X(and32, "and.b16 and.b32", u32, u32, u32, u32, a & b) \
    X(and64, "and.b64", u64, u64, u64, u32, a & b) \
    X(or32, "or.b16 or.b32", u32, u32, u32, u32, a | b) \
    X(or64, "or.b64", u64, u64, u64, u32, a | b) \
    X(xor32, "xor.b16 xor.b32", u32, u32, u32, u32, a ^ b) \
    X(xor64, "xor.b64", u64, u64, u64, u32, a ^ b) \
    X(shl32, "shl.b32", u32, u32, u32, u32, a << (b & 31) & -(u32)(b < 32)) \
    X(shl64, "shl.b64", u64, u64, u32, u32, a << (u64)(b & 63) & -(u64)(b < 64)) \
    X(shr_u32, "shr.u32 shr.b32", u32, u32, u32, u32, a >> (b & 31) & -(u32)(b < 32)) \
    X(shr_s32, "shr.s32", s32, s32, u32, u32, a >> (b < 31 ? b : 31)) \
    X(shr_u64, "shr.u64 shr.b64", u64, u64, u32, u32, a >> (u64)(b & 63) & -(u64)(b < 64)) \
    X(shr_s64, "shr.s64", s64, s64, u32, u32, a >> (u64)(b < 63 ? b : 63)) \
    X(low_u16, "cvt.u32.u16 cvt.u16.u32", u32, u32, u32, u32, a & 0xffff) \
    X(widen_u32, "cvt.u64.u32", u64, u32, u32, u32, a) \
    X(widen_s32, "cvt.s64.s32", s64, s32, u32, u32, a) \
    X(narrow64, "cvt.u32.u64", u32, u64, u32, u32, (u32)a) \
    X(from_s32, "cvt.rn.f32.s32", f32, s32, u32, u32, (f32)a) \
    X(from_s64, "cvt.rn.f32.s64", f32, s64, u32, u32, (f32)a) \
    X(from_f64, "cvt.rn.f32.f64", f32, f64, u32, u32, canonical((f32)a)) \
    X(from_bf16, "cvt.f32.bf16", f32, u32, u32, u32, canonical(gh_bits_float(a << 16))) \
    X(from_f16, "cvt.f32.f16", f32, u32, u32, u32, canonical(gh_f16_widen((uint16_t)a))) \
    X(to_bf16, "cvt.rn.bf16.f32", u32, f32, u32, u32, a == a ? gh_bf16_narrow(a) : 0x7fff) \
    X(to_bf16x2, "cvt.rn.bf16x2.f32", u32, f32, f32, u32, (a == a ? (u32)gh_bf16_narrow(a) : 0x7fff) << \
      16 | (b == b ? gh_bf16_narrow(b) : 0x7fff)) \
    X(to_f16, "cvt.rn.f16.f32", u32, f32, u32, u32, a == a ? gh_f16_narrow(a) : 0x7fff) \
    X(saturate, "cvt.sat.f32.f32", f32, f32, u32, u32, a > 1 ? 1 : a > 0 ? a : 0) \
    X(add_f32, "add.f32 add.rn.f32", f32, f32, f32, u32, canonical(a + b)) \
    X(sub_f32, "sub.f32 sub.rn.f32", f32, f32, f32, u32, canonical(a - b)) \
    X(mul_f32, "mul.f32 mul.rn.f32", f32, f32, f32, u32, canonical(a * b)) \
    X(fma_f32, "fma.rn.f32", f32, f32, f32, f32, canonical(fmaf(a, b, c))) \
    X(div_f32, "div.rn.f32 div.full.f32", f32, f32, f32, u32, canonical(a / b)) \
    X(rcp_f32, "rcp.rn.f32", f32, f32, u32, u32, canonical(1 / a)) \
    X(rcp_ftz, "rcp.approx.ftz.f32", f32, f32, u32, u32, canonical(flushed(1 / flushed(a)))) \
    X(with_sign, "copysign.f32", u32, u32, u32, u32, (a & 0x80000000) | (b & 0x7fffffff)) \
    X(to_f16x2, "cvt.rn.f16x2.f32", u32, f32, f32, u32, \
      (a == a ? (u32)gh_f16_narrow(a) : 0x7fff) << 16 | (b == b ? gh_f16_narrow(b) : 0x7fff)) \
    X(sqrt_f32, "sqrt.rn.f32", f32, f32, u32, u32, canonical(sqrtf(a))) \
    X(ex2_f32, "ex2.approx.f32", f32, f32, u32, u32, canonical(exp2f(a))) \
    X(ex2_ftz, "ex2.approx.ftz.f32", f32, f32, u32, u32, canonical(flushed(exp2f(a)))) \
    X(neg_f32, "neg.f32", f32, f32, u32, u32, canonical(-a)) \
    X(abs_f32, "abs.f32", f32, f32, u32, u32, canonical(fabsf(a))) \
    X(min_f32, "min.f32", f32, f32, f32, u32, canonical(lesser(a, b))) \
    X(max_f32, "max.f32", f32, f32, f32, u32, canonical(greater(a, b))) \
    X(add_f64, "add.f64 add.rn.f64", f64, f64, f64, u32, a + b) \
    X(mul_f64, "mul.f64 mul.rn.f64", f64, f64, f64, u32, a * b) \
    X(fma_f64, "fma.rn.f64", f64, f64, f64, f64, fma(a, b, c))
// clang-format on

/* The same for a predicate, from a and b of one type. */
// clang-format off
#define ORDER_TESTS(X, type) \
    X(lt_##type, "setp.lt." #type, type, a < b) X(le_##type, "setp.le." #type, type, a <= b) \
    X(gt_##type, "setp.gt." #type, type, a > b) X(ge_##type, "setp.ge." #type, type, a >= b)
#define TEST_FORMULAS(X) \
    ORDER_TESTS(X, s32) ORDER_TESTS(X, u32) ORDER_TESTS(X, s64) ORDER_TESTS(X, u64) ORDER_TESTS(X, f32) \
    X(eq16, "setp.eq.s16", u32, (uint16_t)(a ^ b) == 0) \
    X(ne16, "setp.ne.s16", u32, (uint16_t)(a ^ b) != 0) \
    X(eq32, "setp.eq.s32 setp.eq.u32 setp.eq.b32", u32, a == b) \
    X(ne32, "setp.ne.s32 setp.ne.u32 setp.ne.b32", u32, a != b) \
    X(eq64, "setp.eq.s64 setp.eq.b64", u64, a == b) X(ne64, "setp.ne.s64 setp.ne.b64", u64, a != b) \
    X(eq_f32, "setp.eq.f32", f32, a == b) X(neu_f32, "setp.neu.f32", f32, a != b) \
    X(nan_f32, "setp.nan.f32", f32, (a != a) | (b != b))
// clang-format on

// clang-format off
#define SELECTIONS(X) \
    X(selp32, "selp.b16 selp.u16 selp.b32 selp.u32 selp.s32 selp.f32", u32) \
    X(selp64, "selp.b64 selp.u64 selp.s64 selp.f64", u64)
// clang-format on

/* Whether a lane is in a mask, in a form that the compiler can vectorise. */
#define FOUR_BITS(first) 1U << (first), 2U << (first), 4U << (first), 8U << (first)
static const u32 lane_bits[LANES] = {FOUR_BITS(0),  FOUR_BITS(4),  FOUR_BITS(8),  FOUR_BITS(12),
                                     FOUR_BITS(16), FOUR_BITS(20), FOUR_BITS(24), FOUR_BITS(28)};

/* An operand that the opcode lacks is some other instruction's, or zeros. It is safe to read, and is not
 * used. */
// NOLINTBEGIN(bugprone-macro-parentheses,misc-redundant-expression)
#define SOURCE(type, index) const type *source##index = (const type *)lanes_of(warp, &i->operands[index])
#define ALL(statement)                                                                                       \
    INDEPENDENT _Pragma("GCC unroll 1") for (int lane = 0; lane < LANES; lane++)                             \
    {                                                                                                        \
        statement;                                                                                           \
    }

/* A result may be one of its sources, but then lane for lane. */
#define STORE(type, value)                                                                                   \
    type *result = (type *)(warp->banks[BANK_REGISTERS] + i->operands->offset);                              \
    if (mask == ALL_LANES) {                                                                                 \
        ALL(result[lane] = value)                                                                            \
    } else {                                                                                                 \
        ALL(type fresh = value; type old = result[lane];                                                     \
            result[lane] = mask & lane_bits[lane] ? fresh : old)                                             \
    }

#define IN_THREE_WIDTHS(name)                                                                                \
    static void name##_baseline(ptx_warp *warp, const ptx_instruction *i, u32 mask)                          \
    {                                                                                                        \
        name(warp, i, mask);                                                                                 \
    }                                                                                                        \
    WITH_AVX2 static void name##_avx2(ptx_warp *warp, const ptx_instruction *i, u32 mask)                    \
    {                                                                                                        \
        name(warp, i, mask);                                                                                 \
    }                                                                                                        \
    WITH_AVX512 static void name##_avx512(ptx_warp *warp, const ptx_instruction *i, u32 mask)                \
    {                                                                                                        \
        name(warp, i, mask);                                                                                 \
    }

#define DEFINE_VALUE(name, opcodes, D, A, B, C, formula)                                                     \
    INLINE D name##_of(A a, B b, C c)                                                                        \
    {                                                                                                        \
        return formula;                                                                                      \
    }                                                                                                        \
    INLINE void name(ptx_warp *warp, const ptx_instruction *i, u32 mask)                                     \
    {                                                                                                        \
        SOURCE(A, 1);                                                                                        \
        SOURCE(B, 2);                                                                                        \
        SOURCE(C, 3);                                                                                        \
        STORE(D, name##_of(source1[lane], source2[lane], source3[lane]))                                     \
    }                                                                                                        \
    IN_THREE_WIDTHS(name)

#define DEFINE_TEST(name, opcodes, T, formula)                                                               \
    INLINE void name(ptx_warp *warp, const ptx_instruction *i, u32 mask)                                     \
    {                                                                                                        \
        SOURCE(T, 1);                                                                                        \
        SOURCE(T, 2);                                                                                        \
        u32 truths = 0;                                                                                      \
        ALL(T a = source1[lane]; T b = source2[lane]; truths |= lane_bits[lane] & -(u32)(formula))           \
        set_predicate(warp, i->operands, mask, truths);                                                      \
    }                                                                                                        \
    IN_THREE_WIDTHS(name)

#define DEFINE_SELECTION(name, opcodes, T)                                                                   \
    INLINE T name##_of(T a, T b, u32 takes_a)                                                                \
    {                                                                                                        \
        return takes_a ? a : b;                                                                              \
    }                                                                                                        \
    INLINE void name(ptx_warp *warp, const ptx_instruction *i, u32 mask)                                     \
    {                                                                                                        \
        SOURCE(T, 1);                                                                                        \
        SOURCE(T, 2);                                                                                        \
        u32 chosen = predicate_of(warp, &i->operands[3]);                                                    \
        STORE(T, name##_of(source1[lane], source2[lane], (chosen & lane_bits[lane])))                        \
    }                                                                                                        \
    IN_THREE_WIDTHS(name)

VALUE_FORMULAS(DEFINE_VALUE)
TEST_FORMULAS(DEFINE_TEST)
SELECTIONS(DEFINE_SELECTION)
// NOLINTEND(bugprone-macro-parentheses,misc-redundant-expression)

/* expf has one of these. */
#define DEFINE_FMA_DOWN(width)                                                                               \
    static void fma_down_##width(ptx_warp *warp, const ptx_instruction *i, u32 mask)                         \
    {                                                                                                        \
        ptx_handler *volatile apart = fma_f32_##width; /* so that nothing moves across the change of mode */ \
        _MM_SET_ROUNDING_MODE(_MM_ROUND_DOWN);                                                               \
        apart(warp, i, mask);                                                                                \
        _MM_SET_ROUNDING_MODE(_MM_ROUND_NEAREST);                                                            \
    }
DEFINE_FMA_DOWN(baseline)
DEFINE_FMA_DOWN(avx2)
DEFINE_FMA_DOWN(avx512)

#define DEFINE_LOGIC(name, formula)                                                                          \
    static void name(ptx_warp *warp, const ptx_instruction *i, u32 mask)                                     \
    {                                                                                                        \
        u32 a = predicate_of(warp, &i->operands[1]), b = predicate_of(warp, &i->operands[2]);                \
        (void)b;                                                                                             \
        set_predicate(warp, i->operands, mask, formula);                                                     \
    }
DEFINE_LOGIC(both, a &b)
DEFINE_LOGIC(either, a | b)
DEFINE_LOGIC(opposite, ~a)
DEFINE_LOGIC(same, a)

#define ROW(name, opcodes, ...) {" " opcodes " ", {name##_baseline, name##_avx2, name##_avx512}},
static const struct {
    const char *opcodes;
    ptx_handler *by_width[3];
} rows[] = {
    VALUE_FORMULAS(ROW) TEST_FORMULAS(ROW) SELECTIONS(ROW)
        ROW(fma_down, "fma.rm.f32", ){" and.pred ", {both, both, both}},
    {" or.pred ", {either, either, either}},
    {" not.pred ", {opposite, opposite, opposite}},
    {" mov.pred ", {same, same, same}},
};

const char *gh_ptx_fast_opcodes(size_t number)
{
    return number < sizeof rows / sizeof *rows ? rows[number].opcodes : NULL;
}

/* The widest that the processor has, up to GPUHOST_CPU_ISA. */
static int vector_width(void)
{
    const char *limit = getenv("GPUHOST_CPU_ISA");
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
        (limit && strcmp(limit, "baseline") == 0))
        return 0;
    bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    return has_avx512 && !(limit && strcmp(limit, "avx2") == 0) ? 2 : 1;
}

ptx_handler *gh_ptx_fast_handler(const char *opcode)
{
    size_t length = strlen(opcode);
    for (size_t row = 0; row < sizeof rows / sizeof *rows; row++)
        for (const char *at = rows[row].opcodes; (at = strstr(at + 1, opcode));)
            if (at[-1] == ' ' && at[length] == ' ')
                return rows[row].by_width[vector_width()];
    return NULL;
}
