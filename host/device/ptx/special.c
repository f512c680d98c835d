#include "device/ptx/machine.h"

enum { MULTIPROCESSORS = 132, RESIDENT_WARPS = 64 };

int gh_ptx_special_named(const char *text, size_t length)
{
    // clang-format off
    static const char *const names[] = {
        "tid.x", "tid.y", "tid.z", "ntid.x", "ntid.y", "ntid.z", "ctaid.x", "ctaid.y", "ctaid.z",
        "nctaid.x", "nctaid.y", "nctaid.z", "laneid", "warpid", "nwarpid", "smid", "nsmid",
        "lanemask_eq", "lanemask_lt", "lanemask_le", "lanemask_gt", "lanemask_ge",
        "dynamic_smem_size", "total_smem_size", "envreg1", "envreg2", "reserved_smem_offset_1",
        "clock", "clock64", "globaltimer", "gridid"};
    // clang-format on
    _Static_assert(sizeof names / sizeof *names == SPECIAL_PARAMETERS, "each has a name");
    for (int number = 0; number < SPECIAL_PARAMETERS; number++)
        if (strncmp(names[number], text + 1, length - 1) == 0 && !names[number][length - 1])
            return number;
    return -1;
}

static uint64_t uniform_value(const ptx_warp *warp, int number)
{
    const ptx_grid *grid = grid_of(warp);
    const gh_ptx_launch *launch = grid->launch;
    if (number < SPECIAL_LANEID)
        return (number < SPECIAL_CTAID    ? launch->block
                : number < SPECIAL_NCTAID ? warp->block->index
                                          : launch->grid)[number % 3];
    switch (number) {
    case SPECIAL_WARPID:
        return warp->number;
    case SPECIAL_NWARPID:
        return RESIDENT_WARPS;
    case SPECIAL_SMID:
        return warp->block->ordinal % MULTIPROCESSORS;
    case SPECIAL_NSMID:
        return MULTIPROCESSORS;
    case SPECIAL_DYNAMIC_SMEM_SIZE:
        return launch->shared_bytes;
    case SPECIAL_TOTAL_SMEM_SIZE:
        return launch->shared_bytes + warp->kernel->static_shared_bytes;
    case SPECIAL_ENVREG1:
        return (uintptr_t)grid->workspace >> 32;
    case SPECIAL_ENVREG2:
        return (uint32_t)(uintptr_t)grid->workspace;
    case SPECIAL_RESERVED_SMEM:
        return RESERVED_SHARED_START;
    case SPECIAL_PARAMETERS:
        return (uintptr_t)grid->parameters;
    default:
        return 0; /* The instruction that reads a clock sets it. */
    }
}

static uint32_t lane_value(const ptx_warp *warp, int number, uint32_t lane)
{
    const uint32_t *shape = grid_of(warp)->launch->block;
    uint32_t thread = thread_of(warp, lane), own = 1U << lane;
    switch (number) {
    case SPECIAL_TID:
        return thread % shape[0];
    case SPECIAL_TID + 1:
        return thread / shape[0] % shape[1];
    case SPECIAL_TID + 2:
        return thread / shape[0] / shape[1];
    case SPECIAL_LANEMASK_EQ:
        return own;
    case SPECIAL_LANEMASK_LT:
        return own - 1;
    case SPECIAL_LANEMASK_LE:
        return own | (own - 1);
    case SPECIAL_LANEMASK_GT:
        return ~(own | (own - 1));
    case SPECIAL_LANEMASK_GE:
        return ~(own - 1);
    default:
        return lane;
    }
}

void gh_ptx_fill_specials(ptx_warp *warp)
{
    /* The rest stay as they were for the block that ran here before. */
    const uint64_t of_block = UINT64_C(7) << SPECIAL_CTAID | UINT64_C(1) << SPECIAL_SMID;
    uint64_t wanted = warp->kernel->special_registers & (warp->has_specials ? of_block : UINT64_MAX);
    warp->has_specials = true;
    for (; wanted; wanted &= wanted - 1) {
        int number = __builtin_ctzll(wanted);
        char *slot = (char *)warp->specials + number * SPECIAL_SLOT_BYTES;
        bool differs = number < SPECIAL_NTID || number == SPECIAL_LANEID ||
                       (number >= SPECIAL_LANEMASK_EQ && number <= SPECIAL_LANEMASK_GE);
        uint64_t value = differs ? 0 : uniform_value(warp, number);
        if (number >= FIRST_WIDE_SPECIAL)
            for (uint32_t lane = 0; lane < LANES; lane++)
                ((uint64_t *)slot)[lane] = value;
        else
            for (uint32_t lane = 0; lane < LANES; lane++)
                ((uint32_t *)slot)[lane] = differs ? lane_value(warp, number, lane) : (uint32_t)value;
    }
}
