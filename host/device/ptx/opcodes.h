/* The instructions that can be run. Each file of them has one table, which ends with an empty row. */
#pragma once
#include "device/ptx/code.h"

typedef struct ptx_opcode {
    const char *name;
    /* A letter for each operand; those after a '?' may be left out.
     *   Written: d has the first type, w twice its bits, n is a u32, q a predicate, D a list.
     *            After one of those, | allows a predicate as a second result.
     *   Read:    a and b have the first and the second type, W twice the first's bits, u is a u32, U a u64,
     *            p a predicate, x any register, A a list of the first type, L of any.
     *   Also:    m is an address, l a label, t a list of labels, and c all that follows `call`. */
    const char *form;
    const char *words; /* the types and modifiers that may follow the name, between spaces */
    ptx_formula *formula;
    ptx_handler *run; /* by default, the formula for each lane */
    ptx_role role;
    /* Says whether this use of it makes sense, and may choose another handler. Optional. */
    bool (*prepare)(ptx_instruction *instruction, const gh_ptx_kernel *kernel);
} ptx_opcode;

#define FORMULA(name) static uint64_t name(const ptx_instruction *i, const uint64_t *x)

#define BIT_TYPES " b16 b32 b64 "
#define INTEGER_TYPES " u16 u32 u64 s16 s32 s64 "
#define HALF_TYPES " f16 f16x2 bf16 bf16x2 "
#define ROUNDINGS " rn rz rm rp "
#define SHARED_SPACES " shared shared::cta shared::cluster "
#define ORDERINGS " relaxed acquire release acq_rel cta cluster gpu sys "
#define CACHE_HINTS                                                                                          \
    " ca cg cs lu cv wb wt nc L1::evict_normal L1::evict_unchanged L1::evict_first L1::evict_last "          \
    "L1::no_allocate L2::evict_normal L2::evict_first L2::evict_last L2::cache_hint L2::64B L2::128B "       \
    "L2::256B "

extern const ptx_opcode gh_ptx_integer_opcodes[], gh_ptx_bit_opcodes[], gh_ptx_float_opcodes[],
    gh_ptx_comparison_opcodes[], gh_ptx_conversion_opcodes[], gh_ptx_move_opcodes[], gh_ptx_load_opcodes[],
    gh_ptx_atomic_opcodes[], gh_ptx_branch_opcodes[], gh_ptx_call_opcodes[], gh_ptx_warp_opcodes[],
    gh_ptx_barrier_opcodes[], gh_ptx_mbarrier_opcodes[], gh_ptx_copy_opcodes[], gh_ptx_matrix_opcodes[],
    gh_ptx_video_opcodes[];

/* All of those, and then NULL. */
extern const ptx_opcode *const gh_ptx_opcode_tables[];

/* The first row that takes an opcode, or NULL. */
const ptx_opcode *gh_ptx_find_opcode(const char *opcode);

/* A vectorised handler for exactly this opcode, whose operands have exactly their types' widths; or NULL. */
ptx_handler *gh_ptx_fast_handler(const char *opcode);
/* The opcodes of one such handler, between spaces; NULL past the last. */
const char *gh_ptx_fast_opcodes(size_t number);

/* The handler of a function that the driver provides, such as vprintf; or NULL. */
ptx_handler *gh_ptx_system_function(const char *name, size_t length, unsigned argument_count);

/* A call's operands: its results, the address of its function if that is not known, and its arguments. */
enum { CALL_RESULTS, CALL_POINTER, CALL_ARGUMENTS };

/* For `and` and `or` of predicates: the lanes in which an operand of these values alone decides the result.
 */
uint32_t gh_ptx_deciding_lanes(const ptx_instruction *i, uint32_t truths);

/* The handler of a row that names none. */
ptx_handler gh_ptx_each_lane;
/* The same, for a formula that deals with pairs itself. */
ptx_handler gh_ptx_each_whole_lane;
