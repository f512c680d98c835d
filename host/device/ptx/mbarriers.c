/* Barriers in shared memory, which count arrivals and bytes in phases. Their state is kept beside that
 * memory. */
#include "device/ptx/memory.h"
#include "device/ptx/ordering.h"

/* Checks the address as a write or a volatile read would, and returns it. */
static uint32_t touch(ptx_warp *warp, const ptx_instruction *i, const ptx_operand *address, unsigned lane,
                      ptx_action action)
{
    uint64_t data[LANES] = {0};
    ptx_access access;
    gh_ptx_access_begin(warp, i, address, i->space, sizeof *data, &access);
    if (access.space == SPACE_GENERIC && !is_shared_address(access.addresses[lane]))
        gh_ptx_fail(warp, i, GH_PTX_ILLEGAL_ADDRESS, "%s uses an mbarrier that is not in shared memory",
                    gh_ptx_lane_text(warp, lane).text);
    access.data = (char *)data;
    access.action = action;
    access.is_strong = action == ACTION_READ;
    access.is_free = true;
    gh_ptx_access(warp, &access, 1U << lane);
    return (uint32_t)access.addresses[lane];
}

static ptx_mbarrier *find(const ptx_block *block, uint32_t address)
{
    for (size_t at = 0; at < block->mbarriers.count; at++)
        if (block->mbarriers.items[at].address == address)
            return &block->mbarriers.items[at];
    return NULL;
}

ptx_mbarrier *gh_ptx_mbarrier_at(ptx_warp *warp, const ptx_instruction *i, const ptx_operand *address,
                                 unsigned lane)
{
    ptx_mbarrier *mbarrier = find(warp->block, touch(warp, i, address, lane, ACTION_READ));
    if (!mbarrier || mbarrier->expected < 0)
        gh_ptx_fail(warp, i, GH_PTX_OTHER_FAULT, "%s uses an mbarrier that is not initialised",
                    gh_ptx_lane_text(warp, lane).text);
    return mbarrier;
}

void gh_ptx_mbarrier_advance(ptx_warp *warp, const ptx_instruction *i, ptx_mbarrier *mbarrier,
                             int64_t arrivals, int64_t size_bytes)
{
    gh_ptx_tell(warp, &mbarrier->arriving);
    mbarrier->pending -= arrivals;
    mbarrier->pending_bytes -= size_bytes;
    warp->block->idle_polls = 0;
    if (mbarrier->pending < 0)
        gh_ptx_fail(warp, i, GH_PTX_OTHER_FAULT,
                    "more threads arrive at an mbarrier than the %d that it expects, such as %s",
                    (int)mbarrier->expected, gh_ptx_lane_text(warp, __builtin_ctz(warp->active)).text);
    if (mbarrier->pending == 0 && mbarrier->pending_bytes == 0) {
        mbarrier->phase++;
        mbarrier->pending = mbarrier->expected;
        mbarrier->completed = mbarrier->arriving;
        mbarrier->has_new_copies = true;
    }
}

static void initialise(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    ptx_block *block = warp->block;
    EACH_LANE(lane, mask) {
        int64_t count = (int64_t)get_lane(warp, group_at(i, 1), lane);
        ptx_mbarrier made = {
            .address = touch(warp, i, i->operands, lane, ACTION_WRITE), .expected = count, .pending = count};
        ptx_mbarrier *earlier = find(block, made.address);
        if (earlier)
            *earlier = made;
        else
            KEEP(block->worker, block->mbarriers, made);
    }
}

static void invalidate(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    EACH_LANE(lane, mask) {
        ptx_mbarrier *mbarrier = find(warp->block, touch(warp, i, i->operands, lane, ACTION_READ));
        if (mbarrier)
            mbarrier->expected = -1;
    }
}

/* The state that an arrival returns is the phase above the number that was still pending. */
static void arrive_or_drop(ptx_warp *warp, const ptx_instruction *i, uint32_t mask, bool drops)
{
    EACH_LANE(lane, mask) {
        ptx_mbarrier *mbarrier = gh_ptx_mbarrier_at(warp, i, group_at(i, 1), lane);
        int64_t given = i->group_count > 2 ? (int64_t)get_lane(warp, group_at(i, 2), lane) : 1;
        int64_t count = HAS(i, expect_tx) ? 1 : given;
        put_lane(warp, i->operands, lane, (uint64_t)mbarrier->phase << 32 | (uint64_t)mbarrier->pending);
        mbarrier->expected -= drops ? count : 0;
        gh_ptx_mbarrier_advance(warp, i, mbarrier, count, HAS(i, expect_tx) ? -given : 0);
    }
}

static void arrive(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    arrive_or_drop(warp, i, mask, false);
}

static void drop(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    arrive_or_drop(warp, i, mask, true);
}

static void count_bytes(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    EACH_LANE(lane, mask) {
        int64_t size_bytes = (int64_t)get_lane(warp, group_at(i, 1), lane);
        gh_ptx_mbarrier_advance(warp, i, gh_ptx_mbarrier_at(warp, i, i->operands, lane), 0,
                                HAS(i, expect_tx) ? -size_bytes : size_bytes);
    }
}

static void arrive_after_copies(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    EACH_LANE(lane, mask) {
        ptx_mbarrier *mbarrier = gh_ptx_mbarrier_at(warp, i, i->operands, lane);
        gh_ptx_track_copies(warp, 1U << lane, mbarrier);
        gh_ptx_mbarrier_advance(warp, i, mbarrier, HAS(i, noinc), 0);
    }
}

static void test_phase(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    ptx_mbarrier *mbarrier = NULL;
    uint64_t last_address = 0;
    EACH_LANE(lane, mask) {
        uint64_t address = raw_lane(warp, group_at(i, 1), lane),
                 awaited = get_lane(warp, group_at(i, 2), lane);
        mbarrier = mbarrier && address == last_address ? mbarrier
                                                       : gh_ptx_mbarrier_at(warp, i, group_at(i, 1), lane);
        last_address = address;
        bool is_complete =
            HAS(i, parity) ? (mbarrier->phase ^ awaited) & 1 : mbarrier->phase != awaited >> 32;
        put_lane(warp, i->operands, lane, is_complete);
        if (!is_complete) {
            gh_ptx_note_poll(warp, i, (uint64_t)mbarrier->phase << 32 | mbarrier->address);
            continue;
        }
        if (mbarrier->has_new_copies)
            gh_ptx_complete_tracked_copies(warp->block, mbarrier);
        mbarrier->has_new_copies = false;
        gh_ptx_learn(&warp->known, &mbarrier->completed);
    }
}

FORMULA(pending_count)
{
    return (uint32_t)x[0];
}

#define PLACED " b64" SHARED_SPACES ORDERINGS

const ptx_opcode gh_ptx_mbarrier_opcodes[] = {
    {"mbarrier.init", "mu", PLACED, .run = initialise},
    {"mbarrier.inval", "m", PLACED, .run = invalidate},
    {"mbarrier.arrive", "dm?u", "noComplete expect_tx" PLACED, .run = arrive},
    {"mbarrier.arrive_drop", "dm?u", "noComplete expect_tx" PLACED, .run = drop},
    {"mbarrier.expect_tx", "mu", PLACED, .run = count_bytes},
    {"mbarrier.complete_tx", "mu", PLACED, .run = count_bytes},
    {"mbarrier.test_wait", "qmU", PLACED, .run = test_phase},
    {"mbarrier.test_wait", "qmu", "parity" PLACED, .run = test_phase},
    {"mbarrier.try_wait", "qmU?u", PLACED, .run = test_phase},
    {"mbarrier.try_wait", "qmu?u", "parity" PLACED, .run = test_phase},
    {"mbarrier.pending_count", "nU", "b64", pending_count},
    {"cp.async.mbarrier.arrive", "m", "noinc" PLACED, .run = arrive_after_copies},
    {0},
};
