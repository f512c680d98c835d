/* Kernels for the tests of the fake driver. Several are wrong on purpose. */
#include <assert.h>
#include <cuda_bf16.h>

#define KERNEL extern "C" __global__ void

KERNEL __launch_bounds__(256) add(float *values, int count, float amount)
{
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count)
        values[index] += amount;
}

KERNEL number_threads(float *out)
{
    int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    int index = block * blockDim.x * blockDim.y * blockDim.z + thread;
    out[index] = index;
}

KERNEL block_sum(const float *values, float *total, int has_barrier)
{
    __shared__ float of_warp[32];
    float sum = values[blockIdx.x * blockDim.x + threadIdx.x];
    for (int distance = 16; distance > 0; distance /= 2)
        sum += __shfl_xor_sync(~0u, sum, distance);
    if (threadIdx.x % 32 == 0)
        of_warp[threadIdx.x / 32] = sum;
    if (has_barrier)
        __syncthreads();
    if (threadIdx.x == 0)
        for (unsigned warp = 0; warp < blockDim.x / 32; warp++)
            atomicAdd(total, of_warp[warp]);
}

KERNEL warp_exchanges(float *out)
{
    int lane = threadIdx.x;
    out[lane] = __shfl_up_sync(~0u, lane, 3, 8);
    out[32 + lane] = __shfl_down_sync(~0u, lane, 3, 8);
    out[64 + lane] = __shfl_sync(~0u, lane, 2, 16);
    out[96 + lane] = __popc(__ballot_sync(~0u, lane % 3 == 0));
    out[128 + lane] = __syncthreads_count(lane < 5);
}

KERNEL reverse(float *values)
{
    extern __shared__ float staged[];
    staged[threadIdx.x] = values[threadIdx.x];
    __syncthreads();
    values[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x];
}

KERNEL round_to_bf16(float *values)
{
    values[threadIdx.x] = __bfloat162float(__float2bfloat16(values[threadIdx.x]));
}

KERNEL copy_vector(float4 *to, const float4 *from)
{
    *to = *from;
}

KERNEL exit_before_barrier()
{
    if (threadIdx.x != 40)
        __syncthreads();
}

KERNEL two_barriers(float *out)
{
    if (threadIdx.x < 32) {
        __syncthreads();
        *out = 1;
    } else {
        __syncthreads();
    }
}

KERNEL shuffle_without_lanes(float *out)
{
    if (threadIdx.x < 16)
        *out = __shfl_xor_sync(~0u, 1.0f, 1);
}

KERNEL require_positive(int value)
{
    assert(value > 0);
}
