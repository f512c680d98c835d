// A thread borrows a fibre when it starts. If it ends without waiting, the next thread runs on the same fibre
// with no switch at all.
#include "scheduler.hpp"

#include <algorithm>

namespace simt {

namespace {

constexpr unsigned max_spins = 1 << 24;
static_assert(max_fibres >= max_block_threads);

// The masks have one bit for each lane.
struct Warp {
    unsigned present, unstarted, runnable, exited, in_collective;
    Context context[warp_size];
    Dim3 thread[warp_size];
    uint64_t value[warp_size], result[warp_size];
    unsigned mask[warp_size];
    uint8_t source_lane[warp_size];
    Collective kind[warp_size];
    Site site[warp_size];
};

struct Block {
    const Kernel *kernel;
    const Launch *launch;
    unsigned thread_count, warp_count, exited_count, spins;
    bool lanes_descend, warps_descend;
    Warp *warp; // the running one
    unsigned at_barrier, barrier_votes, barrier_result;
    Site barrier_site;
    Context launcher, idle[max_fibres];
    int idle_count, made_count;
    Warp warps[max_block_threads / warp_size];
};

Block block;
Position *here; // the running kernel's
uint64_t launch_count;

unsigned lowest_lane(unsigned lanes)
{
    return __builtin_ctz(lanes);
}

// Completes the collective that `lane` waits in, if all of `lanes` wait in the same one.
bool try_complete(Warp &warp, unsigned lane, unsigned lanes)
{
    if ((warp.in_collective & lanes) != lanes)
        return false;
    unsigned votes = 0;
    for (unsigned rest = lanes; rest; rest &= rest - 1) {
        unsigned other = lowest_lane(rest);
        if (warp.mask[other] != warp.mask[lane] || warp.kind[other] != warp.kind[lane])
            return false;
        votes |= unsigned(warp.value[other] != 0) << other;
    }
    for (unsigned rest = lanes; rest; rest &= rest - 1) {
        unsigned receiver = lowest_lane(rest), source = warp.source_lane[receiver];
        if (warp.kind[lane] == Collective::shuffle) {
            warp.result[receiver] = lanes >> source & 1 ? warp.value[source] : ~uint64_t(0);
        } else if (warp.kind[lane] == Collective::match) {
            unsigned equal = 0;
            for (unsigned other = 0; other < warp_size; other++)
                equal |= unsigned(warp.value[other] == warp.value[receiver]) << other;
            warp.result[receiver] = equal & lanes;
        } else {
            warp.result[receiver] = votes;
        }
    }
    warp.in_collective &= ~lanes;
    warp.runnable |= lanes;
    return true;
}

// For a warp in which nothing can run. Votes and __syncwarp go on without the lanes that are gone.
void resolve_collectives(Warp &warp)
{
    unsigned live = warp.present & ~warp.exited;
    for (unsigned rest = warp.in_collective; rest; rest &= rest - 1) {
        unsigned lane = lowest_lane(rest);
        if (warp.kind[lane] != Collective::shuffle && try_complete(warp, lane, warp.mask[lane] & live))
            return;
    }
    unsigned lane = lowest_lane(warp.in_collective), mask = warp.mask[lane];
    Site site = warp.site[lane];
    here->thread = warp.thread[lane];
    if (warp.kind[lane] == Collective::shuffle && (mask & ~live))
        fail(Fault::synchronisation,
             "%s:%d: the shuffle's mask %#x names lanes %#x, which exited or are absent", site.file,
             site.line, mask, mask & ~live);
    fail(Fault::synchronisation, "%s:%d: deadlock: some lanes of the mask %#x wait elsewhere", site.file,
         site.line, mask);
}

void release_barrier()
{
    if (block.at_barrier != block.thread_count)
        fail(Fault::synchronisation, "%s:%d: divergent barrier: %u of %u threads exited without reaching it",
             block.barrier_site.file, block.barrier_site.line, block.exited_count, block.thread_count);
    block.barrier_result = block.barrier_votes;
    block.at_barrier = block.barrier_votes = 0;
    for (unsigned index = 0; index < block.warp_count; index++)
        block.warps[index].runnable = block.warps[index].present;
}

Warp *first_warp()
{
    return &block.warps[block.warps_descend ? block.warp_count - 1 : 0];
}

// For when the running warp has no runnable lane. False once every thread has exited.
[[gnu::noinline]] bool find_runnable_warp()
{
    if (block.warp->in_collective) {
        resolve_collectives(*block.warp);
    } else if (block.warp != &block.warps[block.warps_descend ? 0 : block.warp_count - 1]) {
        block.warp += block.warps_descend ? -1 : 1;
    } else if (block.exited_count == block.thread_count) {
        return false;
    } else {
        release_barrier();
        block.warp = first_warp();
    }
    return true;
}

// Makes the next lane of the running warp current, and says whether it has yet to start.
inline bool take_next_lane()
{
    Warp &warp = *block.warp;
    unsigned lane = block.lanes_descend ? 31 - __builtin_clz(warp.runnable) : lowest_lane(warp.runnable);
    bool is_new = warp.unstarted >> lane & 1;
    warp.runnable &= ~(1u << lane);
    warp.unstarted &= ~(1u << lane);
    here->lane = lane;
    here->thread = warp.thread[lane];
    return is_new;
}

// Whoever switches to an idle fibre has made a new thread current.
void fibre_main()
{
    for (;;) {
        block.kernel->run_thread(block.launch->arguments);
        block.warp->exited |= 1u << here->lane;
        block.exited_count++;
        if (!block.warp->runnable && !find_runnable_warp())
            simt_switch(&block.idle[block.idle_count++], block.launcher);
        else if (!take_next_lane())
            simt_switch(&block.idle[block.idle_count++], block.warp->context[here->lane]);
    }
}

Context idle_fibre()
{
    return block.idle_count ? block.idle[--block.idle_count] : make_fibre(block.made_count++, fibre_main);
}

// Returns when the current thread is chosen again.
inline void suspend()
{
    Context *own = &block.warp->context[here->lane];
    if (!block.warp->runnable)
        find_runnable_warp();
    if (take_next_lane())
        simt_switch(own, idle_fibre());
    else if (own != &block.warp->context[here->lane])
        simt_switch(own, block.warp->context[here->lane]);
}

void run_block(uint64_t variation)
{
    size_t shared_bytes = block.launch->dynamic_shared_bytes;
    memset(block.kernel->dynamic_shared, poison_byte, shared_bytes + shared_guard_bytes);
    here->block_serial++;
    block.exited_count = block.spins = block.at_barrier = block.barrier_votes = 0;
    block.warps_descend = variation & 1;
    block.lanes_descend = (variation ^ variation >> 1) & 1;
    for (unsigned index = 0; index < block.warp_count; index++) {
        Warp &warp = block.warps[index];
        warp.unstarted = warp.runnable = warp.present;
        warp.exited = warp.in_collective = 0;
    }
    block.warp = first_warp();
    take_next_lane();
    simt_switch(&block.launcher, idle_fibre());

    const unsigned char *guard = block.kernel->dynamic_shared + shared_bytes;
    if (guard[0] != poison_byte || memcmp(guard, guard + 1, shared_guard_bytes - 1) != 0)
        fail(Fault::illegal_address, "the block wrote past its %zu bytes of dynamic shared memory",
             shared_bytes);
}

void lay_out_threads(Dim3 size)
{
    unsigned count = 0;
    for (unsigned z = 0; z < size.z; z++)
        for (unsigned y = 0; y < size.y; y++)
            for (unsigned x = 0; x < size.x; x++, count++)
                block.warps[count / warp_size].thread[count % warp_size] = {x, y, z};
    block.thread_count = count;
    block.warp_count = (count + warp_size - 1) / warp_size;
    for (unsigned index = 0; index < block.warp_count; index++)
        block.warps[index].present = ~0u >> (warp_size - std::min(warp_size, count - index * warp_size));
}

struct Job {
    const Kernel *kernel;
    const Launch *launch;
};

void run_grid(void *job)
{
    block.kernel = static_cast<Job *>(job)->kernel;
    block.launch = static_cast<Job *>(job)->launch;
    here = block.kernel->position;
    block.idle_count = block.made_count = 0;
    Dim3 grid = here->grid_size = block.launch->grid;
    here->block_size = block.launch->block;
    lay_out_threads(here->block_size);

    // A multiplicative hash, so that a loop of launches does not give each kernel the same order every time.
    uint64_t variation = ++launch_count * 0x9e3779b97f4a7c15u >> 61;
    uint64_t count = uint64_t(grid.x) * grid.y * grid.z;
    for (uint64_t step = 0; step < count; step++) {
        uint64_t index = variation & 4 ? count - 1 - step : step, row = index / grid.x;
        here->block = {unsigned(index % grid.x), unsigned(row % grid.y), unsigned(row / grid.y)};
        run_block(variation + step);
    }
}

std::string to_text(Dim3 index)
{
    return "(" + std::to_string(index.x) + "," + std::to_string(index.y) + "," + std::to_string(index.z) +
           ")";
}

} // namespace

unsigned barrier(bool predicate, Site site)
{
    Site &first = block.barrier_site;
    if (block.at_barrier++ == 0)
        first = site;
    else if (site.line != first.line || (site.file != first.file && strcmp(site.file, first.file) != 0))
        fail(Fault::synchronisation, "%s:%d: divergent barrier: other threads wait at %s:%d", site.file,
             site.line, first.file, first.line);
    block.barrier_votes += predicate;
    suspend();
    return block.barrier_result;
}

uint64_t collective(Collective kind, unsigned mask, uint64_t value, unsigned source_lane, Site site)
{
    Warp &warp = *block.warp;
    unsigned lane = here->lane;
    if (!(mask >> lane & 1))
        fail(Fault::synchronisation, "%s:%d: lane %u is not in its own mask %#x", site.file, site.line, lane,
             mask);
    warp.kind[lane] = kind;
    warp.mask[lane] = mask;
    warp.value[lane] = value;
    warp.source_lane[lane] = source_lane;
    warp.site[lane] = site;
    warp.in_collective |= 1u << lane;
    if ((warp.in_collective & mask) == mask)
        try_complete(warp, lane, mask);
    suspend();
    return warp.result[lane];
}

void spin()
{
    if (++block.spins > max_spins)
        fail(Fault::synchronisation, "deadlock: the thread spins, and no other runs until it stops");
}

Outcome launch(const Kernel &kernel, const Launch &launch)
{
    Job job = {&kernel, &launch};
    Outcome outcome = run_protected(run_grid, &job);
    if (outcome.fault != Fault::none)
        outcome.message +=
            ", in block " + to_text(kernel.position->block) + ", thread " + to_text(kernel.position->thread);
    return outcome;
}

} // namespace simt
