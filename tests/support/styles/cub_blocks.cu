// CUB's block-wide and warp-wide algorithms, on a tile that is not full.
#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_reduce.cuh>

constexpr int threads = 128, items = 4;

__global__ void sort_scan_and_sum(const float *x, float *sorted, float *running, float *sums, int count)
{
    using Load = cub::BlockLoad<float, threads, items, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
    using Store = cub::BlockStore<float, threads, items, cub::BLOCK_STORE_TRANSPOSE>;
    using Sort = cub::BlockRadixSort<float, threads, items>;
    using Scan = cub::BlockScan<float, threads>;
    using Reduce = cub::BlockReduce<float, threads>;
    using HalfWarp = cub::WarpReduce<float, 16>;
    __shared__ union {
        Load::TempStorage load;
        Store::TempStorage store;
        Sort::TempStorage sort;
        Scan::TempStorage scan;
        Reduce::TempStorage reduce;
    } shared;
    __shared__ HalfWarp::TempStorage halves[threads / 16];

    float values[items], scanned[items];
    Load(shared.load).Load(x, values, count, INFINITY);
    __syncthreads();
    Sort(shared.sort).Sort(values);
    __syncthreads();
    Scan(shared.scan).InclusiveSum(values, scanned);
    __syncthreads();
    Store(shared.store).Store(sorted, values, count);
    __syncthreads();
    Store(shared.store).Store(running, scanned, count);
    __syncthreads();
    float first_hundred = Reduce(shared.reduce).Sum(x[threadIdx.x], 100);
    float first_sixteen = HalfWarp(halves[threadIdx.x / 16]).Sum(x[threadIdx.x]);
    if (threadIdx.x == 0)
        sums[0] = first_hundred, sums[1] = first_sixteen;
}
