/* A kernel as the decoder leaves it and the executor reads it. */
#pragma once
#include "base/list.h"
#include "device/ptx/ptx.h"

enum { LANES = 32 };
#define ALL_LANES 0xffffffffU

/* Its name, bits, kind, and the type of each half if it is a pair. Only declarations have b128: to an
 * instruction, such a value is a vector of two b64. */
// clang-format off
#define PTX_TYPES(X) \
    X(pred, 1, PREDICATE, pred) X(b8, 8, BITS, b8) X(b16, 16, BITS, b16) X(b32, 32, BITS, b32) \
    X(b64, 64, BITS, b64) X(b128, 128, BITS, b128) \
    X(u4, 4, UNSIGNED, u4) X(u8, 8, UNSIGNED, u8) X(u16, 16, UNSIGNED, u16) \
    X(u32, 32, UNSIGNED, u32) X(u64, 64, UNSIGNED, u64) X(u16x2, 32, UNSIGNED, u16) X(s4, 4, SIGNED, s4) \
    X(s8, 8, SIGNED, s8) X(s16, 16, SIGNED, s16) X(s32, 32, SIGNED, s32) X(s64, 64, SIGNED, s64) \
    X(s16x2, 32, SIGNED, s16) X(e4m3, 8, FLOAT, e4m3) X(e5m2, 8, FLOAT, e5m2) X(e4m3x2, 16, FLOAT, e4m3) \
    X(e5m2x2, 16, FLOAT, e5m2) X(f16, 16, FLOAT, f16) X(bf16, 16, FLOAT, bf16) X(f16x2, 32, FLOAT, f16) \
    X(bf16x2, 32, FLOAT, bf16) X(tf32, 32, FLOAT, tf32) X(f32, 32, FLOAT, f32) X(f64, 64, FLOAT, f64)
// clang-format on

typedef uint8_t ptx_type;
#define X(name, bits, kind, element) TYPE_##name,
enum { NO_TYPE, PTX_TYPES(X) TYPE_COUNT };
#undef X

typedef struct ptx_type_facts {
    const char *name;
    enum { KIND_BITS, KIND_UNSIGNED, KIND_SIGNED, KIND_FLOAT, KIND_PREDICATE } kind;
    uint8_t bits;
    ptx_type element;
} ptx_type_facts;

extern const ptx_type_facts gh_ptx_types[TYPE_COUNT];

static inline unsigned bits_of(ptx_type type)
{
    return gh_ptx_types[type].bits;
}

static inline bool is_signed(ptx_type type)
{
    return gh_ptx_types[type].kind == KIND_SIGNED;
}

static inline bool is_float(ptx_type type)
{
    return gh_ptx_types[type].kind == KIND_FLOAT;
}

static inline ptx_type element_of(ptx_type type)
{
    return gh_ptx_types[type].element;
}

static inline bool is_pair(ptx_type type)
{
    return element_of(type) != type;
}

/* The words of an opcode that change what it does. Any other that its row allows is a hint. */
// clang-format off
#define PTX_MODIFIERS(X) \
    X(rn) X(rz) X(rm) X(rp) X(rna) X(rni) X(rzi) X(rmi) X(rpi) X(ftz) X(sat) X(satfinite) X(relu) \
    X(approx) X(NaN) X(xorsign) X(lo) X(hi) X(cc) X(eq) X(ne) X(lt) X(le) X(gt) X(ge) X(ls) X(hs) X(equ) \
    X(neu) X(ltu) X(leu) X(gtu) X(geu) X(num) X(nan) X(and) X(or) X(xor) X(add) X(inc) X(dec) X(min) \
    X(max) X(exch) X(cas) X(popc) X(to) X(volatile) X(relaxed) X(acquire) X(release) X(acq_rel) X(cta) \
    X(up) X(down) X(bfly) X(all) X(any) X(uni) X(ballot) X(l) X(clamp) X(shiftamt) X(f4e) X(b4e) X(rc8) \
    X(ecl) X(ecr) X(rc16) X(finite) X(infinite) X(number) X(notanumber) X(normal) X(subnormal) X(trans) \
    X(aligned) X(arrive) X(red) X(noinc) X(parity) X(expect_tx) X(a) X(b) X(b128)
// clang-format on

#define X(name) MODIFIER_##name,
enum { PTX_MODIFIERS(X) MODIFIER_COUNT };
#undef X

#define HAS(instruction, name) ((instruction)->modifiers[MODIFIER_##name / 64] >> MODIFIER_##name % 64 & 1)

typedef enum ptx_space {
    SPACE_GENERIC,
    SPACE_GLOBAL,
    SPACE_SHARED,
    SPACE_LOCAL,
    SPACE_CONST,
    SPACE_PARAM
} ptx_space;

/* Global, constant and kernel parameters' addresses are the host's own. The others are offsets, which become
 * generic inside these windows. */
#define SHARED_WINDOW (UINT64_C(0x7ffe0001) << 32)
#define LOCAL_WINDOW (UINT64_C(0x7ffe0002) << 32)
#define FUNCTION_WINDOW (UINT64_C(0x7ffe0003) << 32)
enum {
    STATIC_SHARED_START = 1024,
    DYNAMIC_SHARED_START = 256 << 10,
    SHARED_END = 512 << 10,
    LOCAL_START = 1024
};

/* Where an operand's values lie. A register is an array of one value for each lane, or a mask for a
 * predicate. */
enum { BANK_REGISTERS, BANK_CONSTANTS, BANK_SPECIAL, BANK_COUNT };

/* How every frame's registers begin. */
enum {
    SLOT_LOCAL_BASE = 0, /* the address of the frame's local memory */
    SLOT_SINK = 256,     /* takes what is written to _ */
    SLOT_TRUE = 512,     /* the guard of an instruction that has none */
    FIRST_SLOT = 640,
    SLOT_PADDING = 256, /* after each bank, so that no misreading of an operand's width leaves it */
};

/* Bit n says that an address may derive from the kernel's source n. */
typedef uint64_t ptx_origins;
enum { MAX_SOURCES = 63 };
#define ANY_ORIGIN (UINT64_C(1) << MAX_SOURCES)

typedef struct ptx_operand {
    uint32_t offset; /* in its bank */
    uint8_t bank;
    uint8_t width; /* bytes for each lane: 4 or 8, or 0 for a predicate */
    ptx_type type; /* as the instruction sees it */
    bool is_negated : 1, is_written : 1, is_address : 1;
    bool is_unused : 1;   /* no instruction reads what is written here */
    int64_t displacement; /* of an address */
    ptx_origins origins;  /* of an address */
    uint32_t number;      /* of an address among the kernel's; for a call's .param variable, its bytes */
    uint32_t variable;    /* that it names, counted from 1 among the kernel's */
} ptx_operand;

typedef struct ptx_warp ptx_warp;
typedef struct ptx_instruction ptx_instruction;

/* Runs an instruction for the lanes of `mask`, which has at least one. */
typedef void ptx_handler(ptx_warp *warp, const ptx_instruction *instruction, uint32_t mask);
/* One lane's result from its sources, each extended to 64 bits as its type says. */
typedef uint64_t ptx_formula(const ptx_instruction *instruction, const uint64_t *x);

/* What an instruction is to the analyses of a function. */
typedef enum ptx_role {
    ROLE_PLAIN,
    ROLE_OFFSET,  /* an address among its sources gives an address in the same object */
    ROLE_PRODUCT, /* the same, for its last source only */
    ROLE_LOAD,
    ROLE_STORE, /* it writes through its first address */
    ROLE_ATOMIC,
    ROLE_BRANCH,
    ROLE_CALL,
    ROLE_END,
} ptx_role;

enum { MAX_GROUPS = 6 };

struct ptx_instruction {
    ptx_handler *run;
    ptx_operand *operands;
    uint32_t guard, guard_flip; /* the slot of its predicate, and all ones if that is negated */
    uint32_t rank;              /* lanes at a lower rank run first, so that a warp comes together again */
    uint32_t line, outer_line;  /* among the kernel's; the second is where it was inlined, or the same */
    ptx_formula *formula;
    ptx_handler *finish; /* of a shuffle or the like, once all its lanes have arrived */
    uint64_t modifiers[2];
    uint32_t target;   /* a branch's instruction, or a call's function */
    uint32_t loop_end; /* of a loop's first instruction: the rank at which lanes wait for the next turn */
    uint16_t group_start[MAX_GROUPS + 1]; /* the operands between commas; a list or `d|p` is several */
    uint8_t group_count;
    ptx_type types[4];
    uint8_t space, role;
    uint8_t repeats;  /* .v2, .x4 and so on; otherwise 1 */
    uint16_t m, n, k; /* a matrix instruction's shape */
    bool is_column_major[2];
    bool is_peek;      /* a plain load that an atomic then confirms */
    bool is_unwatched; /* a load that is not checked for races */
};

static inline unsigned operand_count(const ptx_instruction *i)
{
    return i->group_start[i->group_count];
}

static inline const ptx_operand *group_at(const ptx_instruction *i, unsigned group)
{
    return i->operands + i->group_start[group];
}

static inline unsigned group_size(const ptx_instruction *i, unsigned group)
{
    return group < i->group_count ? i->group_start[group + 1] - i->group_start[group] : 0;
}

typedef struct ptx_variable {
    const char *name;
    ptx_space space;
    uint64_t address, size_bytes; /* dynamic shared memory has no size */
} ptx_variable;

/* Something that an address can derive from: a variable, or else eight bytes of the kernel's parameters. */
typedef struct ptx_source {
    uint32_t variable, parameter_offset;
} ptx_source;

typedef struct ptx_function {
    uint32_t symbol;     /* its number in the module, which its address holds */
    uint32_t first, end; /* its instructions */
    uint32_t register_bytes, local_bytes;
    ptx_operand *parameters; /* its results, then its arguments */
    uint32_t result_count, argument_count;
} ptx_function;

typedef struct ptx_parameter {
    uint32_t offset, size_bytes;
} ptx_parameter;

typedef GH_LIST(ptx_variable) ptx_variables;

struct gh_ptx_kernel {
    gh_ptx_kernel *next; /* of its module's */
    GH_LIST(ptx_instruction) code;
    GH_LIST(ptx_function) functions; /* the kernel itself is the first */
    GH_LIST(gh_ptx_line) lines;
    GH_LIST(ptx_parameter) parameters;
    ptx_variables variables; /* those that it names */
    const ptx_variables *module_variables;
    char *constants;
    uint64_t special_registers; /* a bit for each one that it reads */
    ptx_source sources[MAX_SOURCES];
    uint32_t source_count, address_count;
    ptx_origins written; /* the origins of all that it may write to global memory */
    uint32_t parameter_bytes, static_shared_bytes;
    uint64_t max_threads;         /* 0: any number */
    uint32_t required_threads[3]; /* zeros: any */
};
