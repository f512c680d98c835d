/* Sorts an access's lanes by the memory that they reach, and holds each to its bounds and its alignment. */
#include "device/ptx/doubts.h"

#include <inttypes.h>

const char *gh_ptx_verb(const ptx_access *access)
{
    static const char *const verbs[] = {"reads", "writes", "atomically changes", "copies to"};
    return verbs[access->action];
}

VECTORISED void gh_ptx_access_begin(const ptx_warp *warp, const ptx_instruction *i,
                                    const ptx_operand *operand, ptx_space space, uint32_t size_bytes,
                                    ptx_access *access)
{
    uint64_t displacement = (uint64_t)operand->displacement, *restrict addresses = access->addresses;
    const char *base = lanes_of(warp, operand);
    if (operand->width == 8)
        for (int lane = 0; lane < LANES; lane++)
            addresses[lane] = ((const uint64_t *)base)[lane] + displacement;
    else
        for (int lane = 0; lane < LANES; lane++)
            addresses[lane] = ((const uint32_t *)base)[lane] + (uint32_t)displacement;
    if (space == SPACE_SHARED || space == SPACE_LOCAL) /* A GPU looks at no more of these. */
        for (int lane = 0; lane < LANES; lane++)
            addresses[lane] &= UINT32_MAX;
    addresses[LANES] = 0;
    access->instruction = i;
    access->operand = operand;
    access->data = NULL;
    access->exchanged = NULL;
    access->space = space;
    access->action = ACTION_READ;
    access->size_bytes = access->element_bytes = size_bytes;
    access->is_strong = access->is_free = false;
}

static _Noreturn void fail_misaligned(ptx_warp *warp, const ptx_access *access, unsigned lane,
                                      const char *place)
{
    gh_ptx_fail(warp, access->instruction, GH_PTX_MISALIGNED_ADDRESS,
                "a misaligned access: %s %s %u bytes at %s, which is not aligned to %u bytes",
                gh_ptx_lane_text(warp, lane).text, gh_ptx_verb(access), access->size_bytes, place,
                access->size_bytes);
}

static void access_local(ptx_warp *warp, const ptx_access *access, uint32_t mask)
{
    uint32_t size_bytes = access->size_bytes;
    EACH_LANE(lane, mask) {
        uint64_t address = access->addresses[lane];
        const ptx_frame *frame = warp->frame;
        while (frame->caller && address < frame->local_start)
            frame = frame->caller;
        uint64_t offset = address - frame->local_start, frame_bytes = frame->function->local_bytes;
        if (offset >= frame_bytes || size_bytes > frame_bytes - offset)
            gh_ptx_fail(warp, access->instruction, GH_PTX_ILLEGAL_ADDRESS,
                        "out of bounds: %s %s %u bytes at byte %" PRId64 " of its local arrays (%" PRIu64
                        " bytes)",
                        gh_ptx_lane_text(warp, lane).text, gh_ptx_verb(access), size_bytes, (int64_t)offset,
                        frame_bytes);
        if (address & (size_bytes - 1))
            fail_misaligned(warp, access, lane, "a place in its local arrays");
        char *memory = frame->locals + lane * frame_bytes + offset, *data = access->data + lane * size_bytes;
        if (access->action == ACTION_ATOMIC)
            gh_ptx_fail(warp, access->instruction, GH_PTX_ILLEGAL_ADDRESS,
                        "%s uses an atomic on its local memory, which a GPU refuses",
                        gh_ptx_lane_text(warp, lane).text);
        copy_bytes(access->action == ACTION_READ ? data : memory,
                   access->action == ACTION_READ ? memory : data, size_bytes);
    }
}

/* The lanes whose access is aligned and lies in the region. */
static uint32_t lanes_inside(const ptx_region *region, const ptx_access *access, uint32_t mask)
{
    uint64_t start = region->start, last = region->size_bytes - access->size_bytes,
             low_bits = access->size_bytes - 1;
    if (region->size_bytes < access->size_bytes)
        return 0;
    uint64_t outside = 0,
             joined = 0; /* All 32 are tried at once first. The top bit says if one is outside. */
    for (int lane = 0; lane < LANES; lane++) {
        uint64_t offset = access->addresses[lane] - start;
        outside |= offset | (last - offset);
        joined |= access->addresses[lane];
    }
    if (!(outside >> 63) && !(joined & low_bits))
        return mask;
    uint32_t inside = 0;
    EACH_LANE(lane, mask)
        inside |= (uint32_t)(access->addresses[lane] - start <= last && !(access->addresses[lane] & low_bits))
                  << lane;
    return inside;
}

static inline __attribute__((always_inline)) void gather(const ptx_access *access, uint32_t mask,
                                                         uint64_t base, uint32_t size_bytes)
{
    char *restrict data = access->data;
    if (mask == ALL_LANES)
        for (unsigned lane = 0; lane < LANES; lane++)
            memcpy(data + lane * size_bytes, host_pointer(base + access->addresses[lane]), size_bytes);
    else
        EACH_LANE(lane, mask)
            memcpy(data + lane * size_bytes, host_pointer(base + access->addresses[lane]), size_bytes);
}

static void read_lanes(const ptx_access *access, uint32_t mask, uint64_t base)
{
    switch (access->size_bytes) {
    case 2:
        gather(access, mask, base, 2);
        break;
    case 4:
        gather(access, mask, base, 4);
        break;
    case 8:
        gather(access, mask, base, 8);
        break;
    case 16:
        gather(access, mask, base, 16);
        break;
    default:
        gather(access, mask, base, access->size_bytes);
    }
}

/* What to add to an address in the region to get the host's. */
static uint64_t host_base(const ptx_warp *warp, const ptx_region *region)
{
    if (region->space != SPACE_SHARED)
        return 0;
    uint64_t memory = (uintptr_t)warp->block->shared;
    return region->start < DYNAMIC_SHARED_START
               ? memory - STATIC_SHARED_START
               : memory + warp->kernel->static_shared_bytes - DYNAMIC_SHARED_START;
}

static void count(const ptx_warp *warp, const ptx_access *access, uint32_t mask, ptx_space space)
{
    gh_ptx_counts *counts = &warp->counts[access->instruction->line];
    if (space == SPACE_SHARED) {
        gh_ptx_count_wavefronts(counts, access, mask);
        return;
    }
    gh_ptx_count_sectors(counts, access, mask);
    const gh_ptx_launch *launch = warp->block->worker->grid->launch;
    if (launch->observe)
        launch->observe(launch->observer, access->addresses, mask, access->action != ACTION_READ);
}

VECTORISED static void access_regions(ptx_warp *warp, const ptx_access *access, uint32_t mask,
                                      ptx_space space)
{
    ptx_region once = {0}, *region = access->operand->is_address
                                         ? &warp->block->worker->regions[access->operand->number]
                                         : &once;
    uint32_t costly = 0;
    for (uint32_t rest = mask, lanes; rest; rest &= ~lanes) {
        unsigned first = __builtin_ctz(rest);
        lanes = (region->space == SPACE_SHARED) == (space == SPACE_SHARED)
                    ? lanes_inside(region, access, rest)
                    : 0;
        if (!(lanes >> first & 1)) {
            *region = gh_ptx_find_region(warp, access, space, first);
            lanes = lanes_inside(region, access, rest);
        }
        if (!(lanes >> first & 1))
            fail_misaligned(warp, access, first, gh_ptx_place_text(region, access->addresses[first]).text);
        uint64_t base = host_base(warp, region);
        if (region->is_watched && !access->instruction->is_unwatched)
            gh_ptx_watch(warp, access, lanes, region, base);
        if (access->action == ACTION_READ)
            read_lanes(access, lanes, base);
        costly |= region->space == SPACE_CONST || region->space == SPACE_PARAM ? 0 : lanes;
    }
    if (warp->counts && costly && !access->is_free)
        count(warp, access, costly, space);
}

static void note_store(ptx_warp *warp, const ptx_access *access, uint32_t mask)
{
    warp->stored_meanwhile |= mask;
    if (access->action != ACTION_WRITE || access->is_strong)
        return;
    __auto_type store = &warp->recent_stores[warp->store_count++ % RECENT_STORES];
    memcpy(store->addresses, access->addresses, sizeof store->addresses);
    store->lanes = mask;
    store->time = warp->block->now;
}

/* Whether the result can depend on what other blocks have done by now. A sum of integers cannot. */
static bool shows_its_order(const ptx_access *access)
{
    const ptx_instruction *i = access->instruction;
    if (access->action != ACTION_ATOMIC)
        return access->is_strong || i->is_peek;
    return is_float(i->types[0]) || HAS(i, exch) || HAS(i, cas) ||
           (i->operands->is_written && !i->operands->is_unused);
}

void gh_ptx_access(ptx_warp *warp, ptx_access *access, uint32_t mask)
{
    uint32_t shared = access->space == SPACE_SHARED ? mask : 0,
             local = access->space == SPACE_LOCAL ? mask : 0;
    if (access->space == SPACE_GENERIC)
        EACH_LANE(lane, mask) {
            shared |= (uint32_t)is_shared_address(access->addresses[lane]) << lane;
            local |= (uint32_t)is_local_address(access->addresses[lane]) << lane;
        }
    if (access->space == SPACE_GENERIC)
        EACH_LANE(lane, shared | local)
            access->addresses[lane] &= UINT32_MAX;
    uint32_t global = mask & ~shared & ~local;
    if (local)
        access_local(warp, access, local);
    if (shared)
        access_regions(warp, access, shared, SPACE_SHARED);
    if (shared && warp->block->causes.count > 0)
        gh_ptx_follow_shared_doubts(warp, access, shared);
    if (global) {
        if (shows_its_order(access))
            gh_ptx_wait_for_turn(warp->block);
        access_regions(warp, access, global, SPACE_GLOBAL);
        warp->block->has_polled_global |= access->is_strong;
        if (access->action == ACTION_WRITE && !access->is_strong)
            warp->block->idle_polls = 0;
    }
    if (access->action != ACTION_READ && (shared || global))
        note_store(warp, access, shared | global);
}
