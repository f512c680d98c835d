/* The special registers, such as %tid.x. */
#pragma once
#include "device/ptx/code.h"

enum {
    SPECIAL_TID, /* each of these four is x, y and z */
    SPECIAL_NTID = 3,
    SPECIAL_CTAID = 6,
    SPECIAL_NCTAID = 9,
    SPECIAL_LANEID = 12,
    SPECIAL_WARPID,
    SPECIAL_NWARPID,
    SPECIAL_SMID,
    SPECIAL_NSMID,
    SPECIAL_LANEMASK_EQ,
    SPECIAL_LANEMASK_LT,
    SPECIAL_LANEMASK_LE,
    SPECIAL_LANEMASK_GT,
    SPECIAL_LANEMASK_GE,
    SPECIAL_DYNAMIC_SMEM_SIZE,
    SPECIAL_TOTAL_SMEM_SIZE,
    SPECIAL_ENVREG1, /* with the next: where cooperative groups keep a grid's barrier */
    SPECIAL_ENVREG2,
    SPECIAL_RESERVED_SMEM, /* where they keep the scratch memory of tiles that span warps */
    SPECIAL_CLOCK,
    FIRST_WIDE_SPECIAL,
    SPECIAL_CLOCK64 = FIRST_WIDE_SPECIAL,
    SPECIAL_GLOBALTIMER,
    SPECIAL_GRIDID,
    SPECIAL_PARAMETERS, /* the address of the kernel's; it has no name */
    SPECIAL_COUNT,
    SPECIAL_SLOT_BYTES = 256,
};

/* The shared memory that a GPU sets aside for each block starts as zeros, and ends where the static memory
 * starts. */
enum { RESERVED_SHARED_BYTES = 512, RESERVED_SHARED_START = STATIC_SHARED_START - RESERVED_SHARED_BYTES };

/* -1 for any other name. */
int gh_ptx_special_named(const char *text, size_t length);

/* Gives a warp that is about to start the ones that its kernel reads. */
void gh_ptx_fill_specials(ptx_warp *warp);

static inline int special_of(const ptx_operand *operand)
{
    return operand->bank == BANK_SPECIAL ? (int)(operand->offset / SPECIAL_SLOT_BYTES) : -1;
}

static inline bool is_parameter_base(const ptx_operand *operand)
{
    return special_of(operand) == SPECIAL_PARAMETERS;
}
