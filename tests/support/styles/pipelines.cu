// Each kernel adds up the rows of x, which are 128 wide, and reverses the result. It copies rows ahead of
// their use.
#include <cooperative_groups.h>
#include <cuda/barrier>
#include <cuda/pipeline>
#include <cuda_pipeline.h>

#pragma nv_diag_suppress static_var_with_dynamic_init

constexpr int width = 128, stages = 3;

__global__ void with_groups(const float *x, float *y, int rows)
{
    __shared__ alignas(16) float staged[stages][width];
    float sum = 0;
    for (int row = 1 - stages; row < rows; row++) {
        int ahead = row + stages - 1;
        if (ahead < rows && threadIdx.x < width / 4)
            __pipeline_memcpy_async(&staged[ahead % stages][4 * threadIdx.x],
                                    x + ahead * width + 4 * threadIdx.x, 16);
        __pipeline_commit();
        __pipeline_wait_prior(stages - 1);
        __syncthreads();
        if (row >= 0)
            sum += staged[row % stages][width - 1 - threadIdx.x];
        __syncthreads();
    }
    y[threadIdx.x] = sum;
}

__global__ void with_pipeline(const float *x, float *y, int rows)
{
    __shared__ alignas(16) float staged[stages][width];
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, stages> state;
    auto block = cooperative_groups::this_thread_block();
    auto pipeline = cuda::make_pipeline(block, &state);
    float sum = 0;
    for (int row = 0, ahead = 0; row < rows; row++) {
        for (; ahead < rows && ahead < row + stages; ahead++) {
            pipeline.producer_acquire();
            cuda::memcpy_async(block, staged[ahead % stages], x + ahead * width, sizeof staged[0], pipeline);
            pipeline.producer_commit();
        }
        pipeline.consumer_wait();
        sum += staged[row % stages][width - 1 - threadIdx.x];
        pipeline.consumer_release();
    }
    y[threadIdx.x] = sum;
}

// On Hopper, one thread copies a whole row.
__global__ void with_barrier(const float *x, float *y, int rows)
{
    __shared__ alignas(16) float staged[width];
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    auto block = cooperative_groups::this_thread_block();
    if (threadIdx.x == 0)
        init(&barrier, blockDim.x);
    block.sync();
    float sum = 0;
    for (int row = 0; row < rows; row++) {
        cuda::memcpy_async(block, staged, x + row * width, cuda::aligned_size_t<16>(sizeof staged), barrier);
        barrier.arrive_and_wait();
        sum += staged[width - 1 - threadIdx.x];
        barrier.arrive_and_wait();
    }
    y[threadIdx.x] = sum;
}

// The block has a second set of 128 threads, which only produce. Named barriers say "full" and "empty".
__global__ void with_producers(const float *x, float *y, int rows)
{
    __shared__ float staged[width];
    float sum = 0;
    for (int row = 0; row < rows; row++) {
        if (threadIdx.x >= width) {
            staged[threadIdx.x - width] = x[row * width + threadIdx.x - width];
            asm volatile("bar.arrive 1, 256; bar.sync 2, 256;" ::: "memory");
        } else {
            asm volatile("bar.sync 1, 256;" ::: "memory");
            sum += staged[width - 1 - threadIdx.x];
            asm volatile("bar.arrive 2, 256;" ::: "memory");
        }
    }
    if (threadIdx.x < width)
        y[threadIdx.x] = sum;
}
