/* Asynchronous copies to shared memory. The bytes move at once, but nothing may touch them before a wait. */
#include "device/ptx/memory.h"

enum { PIECE_BYTES = 16, MAX_UNFINISHED = 1 << 20 };

/* Reads the first `sizes` bytes for each lane, in as few pieces as that takes. The rest stay zero. */
static void read_source(ptx_warp *warp, const ptx_access *whole, const uint32_t *sizes, uint32_t mask)
{
    ptx_access piece = *whole;
    char pieces[LANES * PIECE_BYTES];
    for (uint32_t piece_bytes = whole->size_bytes; piece_bytes > 0; piece_bytes /= 2) {
        uint32_t lanes = 0;
        EACH_LANE(lane, mask) {
            lanes |= (uint32_t)((sizes[lane] & piece_bytes) != 0) << lane;
            piece.addresses[lane] = whole->addresses[lane] + (sizes[lane] & ~(2 * piece_bytes - 1));
        }
        piece.size_bytes = piece.element_bytes = piece_bytes;
        piece.data = pieces;
        if (lanes)
            gh_ptx_access(warp, &piece, lanes);
        EACH_LANE(lane, lanes)
            copy_bytes(whole->data + lane * whole->size_bytes + (sizes[lane] & ~(2 * piece_bytes - 1)),
                       pieces + lane * piece_bytes, piece_bytes);
    }
}

static void write_target(ptx_warp *warp, ptx_access *target, uint32_t mask, const ptx_mbarrier *mbarrier)
{
    target->action = ACTION_COPY;
    gh_ptx_access(warp, target, mask);
    if (warp->copies.count > MAX_UNFINISHED)
        gh_ptx_fail(warp, target->instruction, GH_PTX_OTHER_FAULT,
                    "%s starts copies and never waits for them",
                    gh_ptx_lane_text(warp, __builtin_ctz(mask)).text);
    EACH_LANE(lane, mask) {
        ptx_copy copy = {
            (uint32_t)target->addresses[lane], target->size_bytes, lane, warp->commits[lane], 0, 0};
        if (mbarrier)
            copy = (ptx_copy){copy.address, copy.size_bytes,   lane,
                              UINT32_MAX,   mbarrier->address, mbarrier->phase};
        KEEP(warp->block->worker, warp->copies, copy);
    }
}

/* cp.async [TARGET], [SOURCE], SIZE, and perhaps how many bytes to read, or a predicate that says none. */
static void start_copy(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    uint64_t size_bytes = get_lane(warp, group_at(i, 2), __builtin_ctz(mask));
    const ptx_operand *limit = i->group_count > 3 && group_at(i, 3)->width != 8 ? group_at(i, 3) : NULL;
    uint32_t sizes[LANES] = {0};
    EACH_LANE(lane, mask) {
        uint64_t given = limit ? get_lane(warp, limit, lane) : size_bytes;
        sizes[lane] = (uint32_t)(limit && !limit->width ? (given ? 0 : size_bytes) : given);
        if ((size_bytes != 4 && size_bytes != 8 && size_bytes != PIECE_BYTES) || sizes[lane] > size_bytes)
            gh_ptx_fail(warp, i, GH_PTX_OTHER_FAULT,
                        "%s reads %u bytes for an asynchronous copy of %u, which must have 4, 8 or 16",
                        gh_ptx_lane_text(warp, lane).text, sizes[lane], (unsigned)size_bytes);
    }
    char data[LANES * PIECE_BYTES] = {0};
    ptx_access source, target;
    gh_ptx_access_begin(warp, i, group_at(i, 1), SPACE_GLOBAL, (uint32_t)size_bytes, &source);
    gh_ptx_access_begin(warp, i, i->operands, SPACE_SHARED, (uint32_t)size_bytes, &target);
    source.data = target.data = data;
    read_source(warp, &source, sizes, mask);
    write_target(warp, &target, mask, NULL);
}

/* One thread copies a stretch of global memory, and an mbarrier counts the bytes. Its pieces count as if
 * neighbouring lanes had copied them. */
static void copy_in_bulk(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    char data[LANES * PIECE_BYTES];
    EACH_LANE(lane, mask) {
        uint64_t size_bytes = get_lane(warp, group_at(i, 2), lane);
        ptx_mbarrier *mbarrier = gh_ptx_mbarrier_at(warp, i, group_at(i, 3), lane);
        if (size_bytes % PIECE_BYTES)
            gh_ptx_fail(warp, i, GH_PTX_OTHER_FAULT, "%s copies %u bytes in bulk, which is no multiple of 16",
                        gh_ptx_lane_text(warp, lane).text, (unsigned)size_bytes);
        for (uint64_t done = 0; done < size_bytes; done += PIECE_BYTES) {
            ptx_access source, target;
            gh_ptx_access_begin(warp, i, group_at(i, 1), SPACE_GLOBAL, PIECE_BYTES, &source);
            gh_ptx_access_begin(warp, i, i->operands, SPACE_SHARED, PIECE_BYTES, &target);
            source.addresses[lane] += done;
            target.addresses[lane] += done;
            source.data = target.data = data;
            source.is_free = done % 32 != 0;
            target.is_free = done % 128 != 0;
            gh_ptx_access(warp, &source, 1U << lane);
            write_target(warp, &target, 1U << lane, mbarrier);
        }
        gh_ptx_mbarrier_advance(warp, i, mbarrier, 0, (int64_t)size_bytes);
    }
}

static void commit(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    EACH_LANE(lane, mask)
        warp->commits[lane]++;
}

/* Waits for all but the latest groups. With no number, it commits one first and waits for all. */
static void wait_for_groups(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    uint64_t spared = i->group_count ? get_lane(warp, i->operands, __builtin_ctz(mask)) : 0;
    if (!i->group_count)
        commit(warp, i, mask);
    size_t kept = 0;
    for (size_t at = 0; at < warp->copies.count; at++) {
        const ptx_copy *copy = &warp->copies.items[at];
        if ((mask >> copy->lane & 1) && copy->group + spared < warp->commits[copy->lane])
            gh_ptx_finish_copy(warp, copy, warp->block->now);
        else
            warp->copies.items[kept++] = *copy;
    }
    warp->copies.count = kept;
}

void gh_ptx_track_copies(ptx_warp *warp, uint32_t lanes, const ptx_mbarrier *mbarrier)
{
    for (size_t at = 0; at < warp->copies.count; at++) {
        ptx_copy *copy = &warp->copies.items[at];
        if ((lanes >> copy->lane & 1) && !copy->mbarrier) {
            copy->mbarrier = mbarrier->address;
            copy->phase = mbarrier->phase;
        }
    }
}

void gh_ptx_complete_tracked_copies(ptx_block *block, const ptx_mbarrier *mbarrier)
{
    for (ptx_warp *warp = block->warps; warp < block->warps + block->warp_count; warp++) {
        size_t kept = 0;
        for (size_t at = 0; at < warp->copies.count; at++) {
            const ptx_copy *copy = &warp->copies.items[at];
            if (copy->mbarrier == mbarrier->address && copy->phase != mbarrier->phase)
                gh_ptx_finish_copy(warp, copy, 0);
            else
                warp->copies.items[kept++] = *copy;
        }
        warp->copies.count = kept;
    }
}

const ptx_opcode gh_ptx_copy_opcodes[] = {
    {"cp.async.commit_group", "", "", .run = commit},
    {"cp.async.wait_group", "u", "", .run = wait_for_groups},
    {"cp.async.wait_all", "", "", .run = wait_for_groups},
    {"cp.async", "mmu?xU", "global" SHARED_SPACES CACHE_HINTS, .run = start_copy},
    {"cp.async.bulk.shared::cluster.global", "mmum?U", "mbarrier::complete_tx::bytes L2::cache_hint",
     .run = copy_in_bulk},
    {"cp.async.bulk.shared::cta.global", "mmum?U", "mbarrier::complete_tx::bytes L2::cache_hint",
     .run = copy_in_bulk},
    {0},
};
