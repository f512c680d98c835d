/* Loads, stores and fences. */
#include "device/ptx/memory.h"
#include "device/ptx/ordering.h"

#include <xxhash.h>

void gh_ptx_pack(const ptx_warp *warp, const ptx_operand *values, const ptx_access *access, uint32_t mask)
{
    uint32_t size_bytes = access->size_bytes, element_bytes = access->element_bytes;
    for (uint32_t byte = 0; byte < size_bytes; byte += element_bytes, values++) {
        const char *lanes = lanes_of(warp, values);
        for (unsigned lane = 0; lane < LANES; lane++)
            copy_value(access->data + lane * size_bytes + byte, lanes + lane * values->width, element_bytes);
    }
}

void gh_ptx_unpack(ptx_warp *warp, const ptx_operand *values, const ptx_access *access, uint32_t mask)
{
    uint32_t size_bytes = access->size_bytes, element_bytes = access->element_bytes;
    for (uint32_t byte = 0; byte < size_bytes; byte += element_bytes, values++) {
        const char *data = access->data + byte;
        char *lanes = lanes_of(warp, values);
        if (element_bytes == 4 && values->width == 4) {
            EACH_LANE(lane, mask)
                memcpy(lanes + lane * 4, data + lane * size_bytes, 4);
            continue;
        }
        EACH_LANE(lane, mask) {
            uint64_t value = 0;
            copy_value((char *)&value, data + lane * size_bytes, element_bytes);
            put_lane(warp, values, lane, extended(value, access->instruction->types[0]));
        }
    }
}

void gh_ptx_note_strong_read(ptx_warp *warp, const ptx_access *access, uint32_t mask)
{
    uint64_t hash = mask;
    EACH_LANE(lane, mask)
        hash = XXH3_64bits_withSeed(access->data + lane * access->size_bytes, access->size_bytes,
                                    hash + access->addresses[lane]);
    gh_ptx_note_poll(warp, access->instruction, hash);
    gh_ptx_acquire(warp);
}

static bool is_strong(const ptx_instruction *i)
{
    return HAS(i, volatile) || HAS(i, relaxed) || HAS(i, acquire) || HAS(i, release);
}

/* One register of just the right width is the access's data as it stands. Returns whether that is so. */
static bool begin(ptx_warp *warp, const ptx_instruction *i, const ptx_operand *address,
                  const ptx_operand *values, char *buffer, ptx_access *access)
{
    uint32_t element_bytes = bits_of(i->types[0]) / 8;
    gh_ptx_access_begin(warp, i, address, i->space, element_bytes * i->repeats, access);
    access->element_bytes = element_bytes;
    access->is_strong = is_strong(i);
    bool is_direct = i->repeats == 1 && values->width == element_bytes;
    access->data = is_direct ? lanes_of(warp, values) : buffer;
    return is_direct;
}

static void load(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    char buffer[LANES * MAX_ACCESS_BYTES];
    ptx_access access;
    bool is_direct = begin(warp, i, group_at(i, 1), i->operands, buffer, &access);
    gh_ptx_access(warp, &access, mask);
    if (!is_direct)
        gh_ptx_unpack(warp, i->operands, &access, mask);
    if (access.is_strong)
        gh_ptx_note_strong_read(warp, &access, mask);
}

/* The decoder has seen that it lies within the parameters. */
static void load_parameter(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    uint32_t element_bytes = bits_of(i->types[0]) / 8;
    const char *data = grid_of(warp)->parameters + group_at(i, 1)->displacement;
    for (const ptx_operand *result = i->operands; result < i->operands + i->repeats;
         result++, data += element_bytes) {
        uint64_t value = 0;
        copy_value((char *)&value, data, element_bytes);
        gh_ptx_broadcast(warp, result, mask, extended(value, i->types[0]));
    }
}

static void store(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    char buffer[LANES * MAX_ACCESS_BYTES];
    ptx_access access;
    if (!begin(warp, i, i->operands, group_at(i, 1), buffer, &access))
        gh_ptx_pack(warp, group_at(i, 1), &access, mask);
    access.action = ACTION_WRITE;
    if (HAS(i, release))
        gh_ptx_fence(warp, HAS(i, cta));
    gh_ptx_access(warp, &access, mask);
}

static bool moves_whole_values(const ptx_instruction *i, unsigned group)
{
    for (unsigned at = 0; at < group_size(i, group); at++)
        if (!group_at(i, group)[at].width || group_at(i, group)[at].displacement)
            return false;
    return i->types[0] && group_size(i, group) == i->repeats &&
           i->repeats * bits_of(i->types[0]) / 8 <= MAX_ACCESS_BYTES;
}

static bool prepare_load(ptx_instruction *i, const gh_ptx_kernel *kernel)
{
    const ptx_operand *address = group_at(i, 1);
    if (is_parameter_base(address) && address->displacement >= 0 &&
        address->displacement <= (int64_t)kernel->parameter_bytes - i->repeats * bits_of(i->types[0]) / 8)
        i->run = load_parameter;
    return moves_whole_values(i, 0);
}

static bool prepare_store(ptx_instruction *i, const gh_ptx_kernel *kernel)
{
    return moves_whole_values(i, 1);
}

static void fence(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    gh_ptx_fence(warp, HAS(i, cta));
}

#define MOVED                                                                                                \
    " b8 b128 u8 s8 f32 f64 v2 v4 v8 global local param param::entry param::func weak volatile "             \
    "mmio" BIT_TYPES INTEGER_TYPES SHARED_SPACES ORDERINGS CACHE_HINTS

const ptx_opcode gh_ptx_load_opcodes[] = {
    {"ld", "Dm?U", "const" MOVED, .run = load, ROLE_LOAD, prepare_load},
    {"ldu", "Dm", MOVED, .run = load, ROLE_LOAD, prepare_load},
    {"st", "mA?U", MOVED, .run = store, ROLE_STORE, prepare_store},
    {"membar", "", "cta gl sys", .run = fence},
    {"fence", "", "sc proxy alias async global mbarrier_init" SHARED_SPACES ORDERINGS, .run = fence},
    {0},
};
