// Kernels that look like races and are right. Before each stands its launch and the sum that it leaves in y.
// x and y are tensors of 256 floats; x counts up from 0, and y starts as zeros.
#define KERNEL(name) __global__ void name(float *x, float *y)
#define TID threadIdx.x

// 4 x 64: 32640
KERNEL(atomics_in_both_memories)
{
    __shared__ float sum;
    if (TID == 0)
        sum = 0;
    __syncthreads();
    atomicAdd(&sum, x[blockIdx.x * 64 + TID]);
    __syncthreads();
    if (TID == 0)
        atomicAdd(y, sum);
}

// 4 x 64: 255
KERNEL(maximum_by_compare_and_swap)
{
    int seen = *(int *)y, assumed;
    do {
        assumed = seen;
        float greater = fmaxf(x[blockIdx.x * 64 + TID], __int_as_float(assumed));
        seen = atomicCAS((int *)y, assumed, __float_as_int(greater));
    } while (seen != assumed);
}

// 4 x 64: 255
KERNEL(maximum_that_looks_first)
{
    float value = x[blockIdx.x * 64 + TID];
    if (value > *y)
        atomicMax((int *)y, __float_as_int(value));
}

// 8 x 32: 28
__device__ unsigned finished;
KERNEL(last_block_adds_up)
{
    __shared__ bool is_last;
    if (TID == 0) {
        x[blockIdx.x] = blockIdx.x;
        __threadfence();
        is_last = atomicInc(&finished, gridDim.x) == gridDim.x - 1;
    }
    __syncthreads();
    if (is_last && TID < 8)
        y[TID] = x[TID];
    if (is_last && TID == 0)
        finished = 0;
}

// 3 x 64: 192
KERNEL(lock_that_lanes_fight_for)
{
    int *lock = (int *)x;
    while (atomicCAS(lock, 0, 1) != 0)
        ;
    __threadfence();
    y[0] += 1;
    __threadfence();
    atomicExch(lock, 0);
}

// 2 x 32: 224
KERNEL(flag_from_a_later_block)
{
    volatile float *flag = x;
    if (blockIdx.x == 1) {
        x[1 + TID] = 7;
        __threadfence();
        __syncthreads();
        if (TID == 0)
            *flag = 1;
    } else {
        while (*flag == 0)
            ;
        y[TID] = x[1 + TID];
    }
}

// 1 x 64: 42
KERNEL(flag_between_warps)
{
    __shared__ float message;
    __shared__ volatile int flag;
    if (TID == 0)
        flag = 0;
    __syncthreads();
    if (TID == 32) {
        message = 42;
        __threadfence_block();
        flag = 1;
    } else if (TID == 0) {
        while (!flag)
            ;
        y[0] = message;
    }
}

// 16 x 1: 136
#include <cuda/atomic>
KERNEL(chain_of_release_and_acquire)
{
    cuda::atomic_ref<int, cuda::thread_scope_device> turn(*(int *)x);
    int own = gridDim.x - 1 - blockIdx.x;
    while (turn.load(cuda::memory_order_acquire) != own)
        ;
    y[own] = own ? y[own - 1] + 1 : 1;
    turn.store(own + 1, cuda::memory_order_release);
}

// 1 x 32: 496
KERNEL(warp_with_syncwarp)
{
    __shared__ float part[64];
    float sum = x[TID];
    part[TID + 32] = 0;
    for (int distance = 16; distance > 0; distance /= 2) {
        part[TID] = sum;
        __syncwarp();
        sum += part[TID + distance];
        __syncwarp();
    }
    if (TID == 0)
        *y = sum;
}

// 1 x 64: 2016
KERNEL(volatile_last_warp)
{
    __shared__ volatile float part[64];
    part[TID] = x[TID];
    __syncthreads();
    for (int distance = 32; distance > 0 && TID < 32; distance /= 2)
        part[TID] += part[TID + distance];
    if (TID == 0)
        *y = part[0];
}

// 1 x 32: 496
KERNEL(halves_that_sync_apart)
{
    __shared__ float part[32];
    part[TID] = x[TID];
    __syncwarp(TID < 16 ? 0xffff : 0xffff0000);
    y[TID] = part[TID ^ 8];
}

// 1 x 32: 512
KERNEL(shuffle_from_both_branches)
{
    if (TID % 2)
        y[TID] = __shfl_xor_sync(0xffffffff, x[TID], 1) + 1;
    else
        y[TID] = __shfl_xor_sync(0xffffffff, x[TID], 1);
}

// 1 x 48: 30
KERNEL(vote_after_a_guard)
{
    if (TID >= 40)
        return;
    __syncwarp();
    unsigned odd = __ballot_sync(0xffffffff, TID % 4 != 0);
    if (TID % 32 == 0)
        y[TID] = __popc(odd);
}

// 4 x 64: 1
KERNEL(all_store_the_same_flag)
{
    if (x[blockIdx.x * 64 + TID] > 10)
        *y = 1;
}

// 1 x 128: 640
KERNEL(all_store_and_read_back)
{
    __shared__ float scale[2];
    scale[int(x[1])] = x[5];
    y[TID] = scale[int(x[2]) - 1];
}

// 1 x 64: 256
#include <cuda_bf16.h>
KERNEL(neighbouring_halves_of_a_word)
{
    __shared__ alignas(8) __nv_bfloat16 halves[64];
    halves[TID] = __float2bfloat16(2);
    __syncthreads();
    float2 pair = __bfloat1622float2(((__nv_bfloat162 *)halves)[TID / 2]);
    y[TID] = pair.x + pair.y;
}

// 1 x 32: 45
KERNEL(garbage_that_is_dropped)
{
    __shared__ float tile[32], doubled[32];
    if (TID < 10)
        tile[TID] = x[TID];
    __syncthreads();
    doubled[31 - TID] = 2 * sqrtf(tile[TID] * tile[TID]);
    __syncthreads();
    float value = doubled[31 - TID];
    y[TID] = TID < int(x[10]) ? value / 2 : 0;
}

// 1 x 32: 15
KERNEL(garbage_in_a_condition_that_is_decided)
{
    __shared__ float tile[32];
    if (TID < 10)
        tile[TID] = x[TID];
    __syncthreads();
    float value = ((volatile float *)tile)[TID];
    if ((TID < x[20]) & ((TID >= x[10]) | (value > 4)))
        y[TID] = 1;
}

// 1 x 16: 120
KERNEL(shuffles_in_half_a_warp)
{
    float sum = x[TID];
    for (int distance = 8; distance > 0; distance /= 2)
        sum += __shfl_down_sync(0xffff, sum, distance);
    if (TID == 0)
        *y = sum;
}

// 1 x 32: 640
KERNEL(product_with_rows_of_garbage)
{
    __shared__ alignas(16) unsigned left[16][4];
    if (TID < 20)
        left[TID / 4][TID % 4] = 0x3c003c00;
    __syncwarp();
    unsigned a[2];
    float sum[4];
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                 : "=r"(a[0]), "=r"(a[1])
                 : "r"((unsigned)__cvta_generic_to_shared(left[TID % 16])));
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%7, %7, %7, %7};"
        : "=f"(sum[0]), "=f"(sum[1]), "=f"(sum[2]), "=f"(sum[3])
        : "r"(a[0]), "r"(a[1]), "r"(0x40004000), "f"(0.0f));
    if (TID < 20)
        y[TID] = sum[0] + sum[1];
}

// 1 x 32: 496
KERNEL(struct_with_padding)
{
    struct alignas(16) Padded {
        float value;
        char tag;
    };
    __shared__ Padded items[32];
    items[TID].value = x[TID], items[TID].tag = 0;
    __syncthreads();
    Padded item = items[31 - TID];
    y[TID] = item.value + item.tag;
}

// 1 x 128: 8128
KERNEL(buffers_that_swap)
{
    float *from = x, *to = y;
    for (int turn = 0; turn < int(x[255]) - 252; turn++) {
        to[TID] = from[127 - TID];
        __syncthreads();
        float *other = from;
        from = to, to = other;
    }
}
