// Cooperative groups: tiles, coalesced groups, a copy by the block, and the grid's barrier.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

namespace cg = cooperative_groups;

// Each block adds its values to *total. Tiles of 64 threads span two warps.
__global__ void tiled_sum(const float *x, float *total, int count)
{
    cg::thread_block block = cg::this_thread_block();
    auto tile = cg::tiled_partition<64>(block);
    unsigned at = cg::this_grid().thread_rank();
    float sum = cg::reduce(tile, at < count ? x[at] : 0.0f, cg::plus<float>());
    if (tile.thread_rank() == 0)
        atomicAdd(total, sum);
}

// Running sums within each eight values.
__global__ void scan_by_eights(const float *x, float *y)
{
    __shared__ alignas(16) float staged[128];
    cg::thread_block block = cg::this_thread_block();
    cg::memcpy_async(block, staged, x + blockIdx.x * 128, sizeof staged);
    cg::wait(block);
    y[blockIdx.x * 128 + threadIdx.x] =
        cg::inclusive_scan(cg::tiled_partition<8>(block), staged[threadIdx.x]);
}

// Gathers the positive values, with one atomic for the threads of a warp that have one.
__global__ void keep_positive(const float *x, float *kept, int *count)
{
    float value = x[blockIdx.x * blockDim.x + threadIdx.x];
    if (value > 0) {
        cg::coalesced_group active = cg::coalesced_threads();
        int first = active.thread_rank() == 0 ? atomicAdd(count, active.size()) : 0;
        kept[active.shfl(first, 0) + active.thread_rank()] = value;
    }
}

// Rotates x by one place for each turn.
__global__ void rotate(float *x, int turns)
{
    cg::grid_group grid = cg::this_grid();
    for (int turn = 0; turn < turns; turn++) {
        float next = x[(grid.thread_rank() + 1) % grid.size()];
        grid.sync();
        x[grid.thread_rank()] = next;
        grid.sync();
    }
}
