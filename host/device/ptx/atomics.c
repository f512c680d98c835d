/* atom and red. */
#include "device/ptx/formats.h"
#include "device/ptx/memory.h"
#include "device/ptx/ordering.h"

static uint64_t combine_floats(const ptx_access *access, ptx_type type, uint64_t old, uint64_t given,
                               bool is_global)
{
    const ptx_instruction *i = access->instruction;
    /* In global memory, an addition of f32 flushes subnormals. */
    bool flushes = type == TYPE_f32 && is_global;
    double a = gh_ptx_widen(flushes ? gh_ptx_flush(old, type) : old, type);
    double b = gh_ptx_widen(flushes ? gh_ptx_flush(given, type) : given, type);
    uint64_t result =
        gh_ptx_narrow(HAS(i, add) ? a + b : gh_ptx_extreme(a, b, HAS(i, max)), type, ROUND_NEAREST);
    return flushes ? gh_ptx_flush(result, type) : result;
}

static uint64_t combine_integers(const ptx_instruction *i, uint64_t old, uint64_t given, uint64_t exchanged)
{
    bool is_less = is_signed(i->types[0]) ? (int64_t)old < (int64_t)given : old < given;
    return HAS(i, add)   ? old + given
           : HAS(i, cas) ? (old == given ? exchanged : old)
           : HAS(i, min) ? (is_less ? old : given)
           : HAS(i, max) ? (is_less ? given : old)
           : HAS(i, inc) ? (is_less ? old + 1 : 0)
           : HAS(i, dec) ? (old == 0 || old > given ? given : old - 1)
           : HAS(i, and) ? old & given
           : HAS(i, or)  ? old | given
           : HAS(i, xor) ? old ^ given
                         : given;
}

/* Its new values take two places for each lane. */
static void compare_and_swap_128(const ptx_access *access, unsigned lane, char *memory)
{
    char old[16], *data = access->data + lane * sizeof old;
    memcpy(old, memory, sizeof old);
    if (memcmp(old, data, sizeof old) == 0)
        memcpy(memory, access->exchanged + 2 * lane, sizeof old);
    memcpy(data, old, sizeof old);
}

void gh_ptx_apply_atomic(const ptx_access *access, unsigned lane, char *memory)
{
    const ptx_instruction *i = access->instruction;
    if (HAS(i, cas) && HAS(i, b128)) {
        compare_and_swap_128(access, lane, memory);
        return;
    }
    ptx_type type = element_of(i->types[0]);
    uint32_t size_bytes = bits_of(type) / 8;
    bool is_global = access->addresses[lane] >= SHARED_END;
    for (uint32_t byte = 0; byte < access->size_bytes; byte += size_bytes) {
        char *data = access->data + lane * access->size_bytes + byte;
        uint64_t old = 0, given = 0;
        copy_value((char *)&old, memory + byte, size_bytes);
        copy_value((char *)&given, data, size_bytes);
        uint64_t result =
            is_float(type) && !HAS(i, exch)
                ? combine_floats(access, type, old, given, is_global)
                : combine_integers(i, extended(old, type), extended(given, type), access->exchanged[lane]);
        copy_value(memory + byte, (char *)&result, size_bytes);
        copy_value(data, (char *)&old, size_bytes);
    }
}

static void atomic(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    unsigned has_result = i->operands->is_written;
    uint32_t element_bytes = bits_of(i->types[0]) / 8;
    char data[LANES * MAX_ACCESS_BYTES];
    uint64_t exchanged[2 * LANES] = {0};
    ptx_access access;
    gh_ptx_access_begin(warp, i, group_at(i, has_result), i->space, element_bytes * i->repeats, &access);
    access.element_bytes = element_bytes;
    access.action = ACTION_ATOMIC;
    access.is_strong = true;
    access.data = data;
    access.exchanged = exchanged;
    gh_ptx_pack(warp, group_at(i, has_result + 1), &access, mask);
    EACH_LANE(lane, HAS(i, cas) ? mask : 0)
        for (unsigned at = 0; at < i->repeats; at++)
            exchanged[lane * i->repeats + at] = get_lane(warp, group_at(i, 3) + at, lane);
    if (HAS(i, release) || HAS(i, acq_rel))
        gh_ptx_fence(warp, HAS(i, cta));
    gh_ptx_access(warp, &access, mask);
    if (has_result)
        gh_ptx_unpack(warp, i->operands, &access, mask);
    if (has_result && !i->operands->is_unused)
        gh_ptx_note_strong_read(warp, &access, mask);
}

static bool prepare_atomic(ptx_instruction *i, const gh_ptx_kernel *kernel)
{
    unsigned has_result = i->operands->is_written;
    for (unsigned at = 0; at < operand_count(i); at++)
        if (!i->operands[at].width)
            return false;
    if (HAS(i, cas) && group_size(i, 3) != i->repeats)
        return false;
    return i->types[0] && group_size(i, has_result + 1) == i->repeats &&
           (!has_result || group_size(i, 0) == i->repeats) &&
           i->repeats * bits_of(i->types[0]) / 8 <= MAX_ACCESS_BYTES;
}

#define CHANGED " global noftz L2::cache_hint " SHARED_SPACES ORDERINGS
#define ON_INTEGERS "add inc dec min max and or xor u32 u64 s32 s64 b32 b64" CHANGED
#define ON_FLOATS "add min max f32 f64 v2 v4 v8" HALF_TYPES CHANGED

const ptx_opcode gh_ptx_atomic_opcodes[] = {
    {"atom", "DmA?U", "exch b128 " ON_INTEGERS, .run = atomic, ROLE_ATOMIC, prepare_atomic},
    {"atom", "DmA?U", ON_FLOATS, .run = atomic, ROLE_ATOMIC, prepare_atomic},
    {"atom", "DmAa?U", "cas b128" BIT_TYPES CHANGED, .run = atomic, ROLE_ATOMIC, prepare_atomic},
    {"red", "mA?U", ON_INTEGERS, .run = atomic, ROLE_ATOMIC, prepare_atomic},
    {"red", "mA?U", ON_FLOATS, .run = atomic, ROLE_ATOMIC, prepare_atomic},
    {0},
};
