// clang-format off
// Kernels with one bug each. Before each stands its launch, and a pattern for its error, in which <a> and <b> are
// the lines that end with those marks. x and y are tensors of 256 floats, and x counts up from 0.
#include <cassert>

#define KERNEL(name) __global__ void name(float *x, float *y)
#define TID threadIdx.x

// 1 x 256: <a>: a race on shared memory: thread %d+ of block 0 writes .* 'sum'.* thread %d+ of block 0 read at <a>
KERNEL(sum_without_atomic)
{
    __shared__ float sum;
    if (TID == 0)
        sum = 0;
    __syncthreads();
    sum += 1; // <a>
    __syncthreads();
    y[TID] = sum;
}

// 1 x 64: <a>: a race on shared memory: thread 32 .* writes byte 128 of .* thread 31 .* read at <b>, and no __syncthreads
KERNEL(read_before_barrier)
{
    __shared__ float tile[64];
    tile[TID] = x[TID];      // <a>
    y[TID] = tile[63 - TID]; // <b>
}

// 1 x 64: <[ab]>: a race on shared memory: .* at <[ab]>, and no __syncthreads
KERNEL(tile_reused_too_soon)
{
    __shared__ float tile[64];
    for (int turn = 0; turn < 2; turn++) {
        tile[TID] = 1; // <a>
        __syncthreads();
        y[64 * turn + TID] = tile[63 - TID]; // <b>
    }
}

// 1 x 32: <a>: a race on shared memory: thread %d+ .* at <a>, and no __syncwarp
KERNEL(warp_without_syncwarp)
{
    __shared__ float part[64];
    part[TID] = x[TID], part[TID + 32] = 0;
    __syncthreads();
    for (int distance = 16; distance > 0; distance /= 2)
        part[TID] += part[TID + distance]; // <a>
    y[TID] = part[TID];
}

// 1 x 32: <b>: a race on shared memory: thread 0 .* which thread 16 of block 0 wrote at <a>
KERNEL(syncwarp_of_one_half)
{
    __shared__ float part[32];
    part[TID] = x[TID]; // <a>
    __syncwarp(TID < 16 ? 0xffff : 0xffff0000);
    y[TID] = part[TID ^ 16]; // <b>
}

// 1 x 64: <b>: a race on shared memory: thread 1 .* atomically changes .* thread 0 of block 0 wrote at <a>
KERNEL(atomic_before_it_is_zero)
{
    __shared__ int count;
    if (TID == 0)
        count = 0;        // <a>
    atomicAdd(&count, TID); // <b>
    __syncthreads();
    y[TID] = count;
}

// 1 x 64: <[ab]>: a race on shared memory: .*'bins'.* at <[ab]>
KERNEL(histogram_read_too_soon)
{
    __shared__ int bins[64];
    bins[TID] = 0;
    __syncthreads();
    atomicAdd(&bins[int(x[TID]) * 7 % 64], 1); // <a>
    y[TID] = bins[TID];                          // <b>
}

// 1 x 2: <a>: a race on global memory: thread 1 of block 0 writes element 0 of argument 2 %(f32 %[256%]%), which thread 0 of block 0 gave another value at <a>
KERNEL(different_values)
{
    y[0] = x[TID]; // <a>
}

// 2 x 1: <a>: a race on global memory: thread 0 of block %d .* thread 0 of block %d .* at <a>, and nothing orders the two blocks
KERNEL(blocks_add_without_atomic)
{
    y[0] += 1; // <a>
}

// 4 x 64: <[ab]>: a race on global memory: .* of argument 1 .* at <[ab]>, and nothing orders the two blocks
KERNEL(shift_in_place)
{
    float next = x[(blockIdx.x * 64 + TID + 1) % 256]; // <a>
    __syncthreads();
    x[blockIdx.x * 64 + TID] = next; // <b>
}

// 4 x 1: <b>: a race on global memory: thread 0 of block 3 reads element 0 of argument 1 .* block 0 wrote at <a>
KERNEL(last_block_without_fence)
{
    x[blockIdx.x] = 1; // <a>
    if (atomicAdd((int *)y, 1) == 3)
        y[1] = x[0]; // <b>
}

// 2 x 1: <b>: a race on global memory: thread 0 of block 1 reads .* block 0 wrote at <a>
KERNEL(fence_of_too_small_a_scope)
{
    volatile float *flag = y;
    if (blockIdx.x == 0) {
        x[0] = 7; // <a>
        __threadfence_block();
        *flag = 1;
    } else {
        while (*flag == 0)
            ;
        y[1] = x[0]; // <b>
    }
}

// 2 x 160: <a>: out of bounds: thread 96 of block 1 writes 4 bytes at element 256 of argument 1 %(f32 %[256%]%)
KERNEL(overrun_into_the_next_argument)
{
    x[blockIdx.x * blockDim.x + TID] = y[0]; // <a>
}

// 1 x 32: <a>: out of bounds: thread 0 of block 0 reads 4 bytes at element %-1 of argument 2
KERNEL(read_before_the_start)
{
    x[TID] = y[int(TID) - 1]; // <a>
}

// 1 x 32: <a>: out of bounds: thread 16 of block 0 reads 4 bytes at element 256 of argument 2
KERNEL(index_from_data)
{
    x[TID] = y[int(x[TID]) * 16]; // <a>
}

// 1 x 33: <a>: out of bounds: thread 32 of block 0 writes 4 bytes at byte 128 of the shared variable 'first' %(128 bytes%)
KERNEL(overrun_into_the_next_array)
{
    __shared__ float first[32], second[64];
    first[TID] = x[TID]; // <a>
    second[TID] = 1;
    __syncthreads();
    y[TID] = first[TID / 2] + second[TID / 2];
}

// 1 x 32 + 64: <a>: out of bounds: thread 16 .* byte 64 of the dynamic shared memory 'given' %(64 bytes%)
KERNEL(too_little_dynamic_memory)
{
    extern __shared__ float given[];
    given[TID] = x[TID]; // <a>
    __syncthreads();
    y[TID] = given[TID / 2];
}

// 1 x 32: <a>: out of bounds: thread 8 of block 0 writes 4 bytes at byte 32 of its local arrays
KERNEL(local_array_overrun)
{
    float own[8] = {};
    own[int(x[TID])] = 1; // <a>
    y[TID] = own[TID % 8];
}

// 1 x 64: <a>: thread 2 of block 0 reads byte 8 of the shared variable 'of_warp' %(128 bytes%), which was never written
KERNEL(reads_warps_that_do_not_exist)
{
    __shared__ float of_warp[32];
    if (TID % 32 == 0)
        of_warp[TID / 32] = x[TID];
    __syncthreads();
    if (TID < 32)
        y[TID] = of_warp[TID]; // <a>
}

// 1 x 32: <a>: thread 16 of block 0 reads byte 64 of .*'tile'.* never written, and thread 0 of block 0 uses such a value at <b>
KERNEL(garbage_that_travels)
{
    __shared__ float tile[32], other[32];
    if (TID < 16)
        tile[TID] = x[TID];
    __syncthreads();
    other[TID] = fmaxf(tile[TID], 0); // <a>
    __syncthreads();
    float value = __shfl_xor_sync(0xffffffff, other[TID], 16);
    if (TID == 0)
        *y = value > 1 ? sqrtf(value) : 1; // <b>
}

// 1 x 32: <a>: thread 1 of block 0 reads byte 4 of .*'flags'.* never written, and thread 1 of block 0 uses such a value at <a>
KERNEL(garbage_that_decides)
{
    __shared__ int flags[32];
    flags[int(x[0])] = 1;
    __syncthreads();
    if (flags[TID]) // <a>
        y[TID] = 1;
}

// 1 x 32: <a>: .*'tile'.* never written, and thread 10 of block 0 uses such a value at <b>
KERNEL(garbage_in_a_condition_that_is_open)
{
    __shared__ float tile[32];
    if (TID < 10)
        tile[TID] = x[TID];
    __syncthreads();
    float value = ((volatile float *)tile)[TID]; // <a>
    if ((TID < x[20]) & ((TID >= x[11]) | (value > 4))) // <b>
        y[TID] = 1;
}

// 2 x 32: <a>: thread 0 of block 1 reads byte 0 of .* which was never written
KERNEL(left_over_from_another_block)
{
    __shared__ float tile[32];
    if (blockIdx.x == 0)
        tile[TID] = x[TID];
    __syncthreads();
    y[32 * blockIdx.x + TID] = tile[TID]; // <a>
}

// 1 x 32: <a>: thread 0 of block 0 atomically changes byte 0 of the shared variable 'total' .* never written
KERNEL(atomic_on_garbage)
{
    __shared__ float total;
    atomicAdd(&total, x[TID]); // <a>
    __syncthreads();
    y[TID] = total;
}

// 1 x 32: <b>: thread 0 of block 0 reads byte 0 of .* before the asynchronous copy that thread 0 of block 0 started at <a> has been waited for
#include <cuda_pipeline.h>
KERNEL(copy_never_waited_for)
{
    __shared__ float tile[32];
    __pipeline_memcpy_async(tile + TID, x + TID, 4); // <a>
    __pipeline_commit();
    __syncthreads();
    y[TID] = tile[TID]; // <b>
}

// 1 x 32: <b>: thread 0 of block 0 reads byte 128 of .* started at <a> has been waited for
#include <cuda_pipeline.h>
KERNEL(wait_for_one_group_too_few)
{
    __shared__ float tile[64];
    __pipeline_memcpy_async(tile + TID, x + TID, 4);
    __pipeline_commit();
    __pipeline_memcpy_async(tile + 32 + TID, x + 32 + TID, 4); // <a>
    __pipeline_commit();
    __pipeline_wait_prior(1);
    y[TID] = tile[TID];
    y[32 + TID] = tile[32 + TID]; // <b>
}

// 1 x 32: <b>: thread 0 of block 0 copies to byte 0 of .* started at <a> has been waited for
#include <cuda_pipeline.h>
KERNEL(more_stages_than_buffers)
{
    __shared__ float tile[32];
    __pipeline_memcpy_async(tile + TID, x + TID, 4); // <a>
    __pipeline_commit();
    __pipeline_memcpy_async(tile + TID, x + 32 + TID, 4); // <b>
    __pipeline_commit();
    __pipeline_wait_prior(1);
    y[TID] = tile[TID];
}

// 1 x 32: <b>: a race on shared memory: thread 0 .* which thread 1 of block 0 wrote at <a>
#include <cuda_pipeline.h>
KERNEL(another_threads_copy)
{
    __shared__ float tile[32];
    __pipeline_memcpy_async(tile + TID, x + TID, 4); // <a>
    __pipeline_commit();
    __pipeline_wait_prior(0);
    y[TID] = tile[TID ^ 1]; // <b>
}

// 1 x 32: <a>: a misaligned access: thread 0 of block 0 reads 16 bytes at element 1 of argument 1 .* not aligned to 16
KERNEL(misaligned_vector)
{
    ((float4 *)y)[TID] = *(float4 *)(x + 1 + 4 * TID); // <a>
}

// 1 x 32: <a>: a misaligned access: thread 1 of block 0 writes 8 bytes at byte 132 of the shared variable 'rows'
KERNEL(padding_that_misaligns)
{
    __shared__ alignas(16) float rows[32][33];
    *(float2 *)rows[TID] = make_float2(x[TID], 1); // <a>
    __syncthreads();
    y[TID] = rows[31 - TID][1];
}

// 1 x 64: <a>: a barrier that some threads miss: 40 of 64 threads wait here, .* thread 40 of block 0 has returned
KERNEL(barrier_in_a_branch)
{
    if (TID < 40)
        __syncthreads(); // <a>
    y[TID] = 1;
}

// 1 x 64: <b>: a barrier that some threads miss: thread 32 of block 0 waits here, and thread 0 of block 0 at <a>
KERNEL(two_barriers)
{
    if (TID < 32) {
        __syncthreads(); // <a>
        y[TID] = 1;
    } else {
        x[TID] = 2;
        __syncthreads(); // <b>
    }
}

// 1 x 64: <a> %(called from <b>%): a barrier that some threads miss: thread 32 .* thread 0 of block 0 at <a> %(called from
__device__ void exchange(float *y, float value)
{
    y[TID] = value;
    __syncthreads(); // <a>
}
KERNEL(one_barrier_called_twice)
{
    if (TID < 32)
        exchange(x, 1), y[TID] = 3;
    else
        exchange(y, sinf(x[TID])); // <b>
}

// 1 x 64: <a>: a barrier that some threads miss: 32 of 64 threads
KERNEL(barrier_in_an_uneven_loop)
{
    for (int i = TID; i < 96; i += 64) {
        y[i] = 1;
        __syncthreads(); // <a>
    }
}

// 1 x 32: <a>: a shuffle that some threads miss: thread 0 .* lanes 0xfff00000 of its mask 0xffffffff, and lane 20 has returned
KERNEL(shuffle_in_a_branch)
{
    if (TID < 20)
        y[TID] = __shfl_xor_sync(0xffffffff, x[TID], 1); // <a>
}

// 1 x 32: <a>: a shuffle that some threads miss: .* lane 16 waits at <b>
KERNEL(shuffle_against_a_barrier)
{
    float value = x[TID];
    if (TID < 16)
        value = __shfl_down_sync(0xffffffff, value, 1); // <a>
    __syncthreads();                                    // <b>
    y[TID] = value;
}

// 1 x 20: <a>: thread 4 of block 0 shuffles from lane 20, which does not exist, and thread 4 of block 0 uses such a value at <a>
KERNEL(shuffle_in_a_partial_warp)
{
    y[TID] = __shfl_down_sync(0xffffffff, x[TID], 16); // <a>
}

// 1 x 32: <a>: thread 16 of block 0 is not in the mask 0x0000ffff of its own shuffle
KERNEL(mask_without_oneself)
{
    y[TID] = __shfl_sync(0xffff, x[TID], 0); // <a>
}

// 1 x 32: <a>: a __syncwarp%(%) that some threads miss
KERNEL(syncwarp_in_a_branch)
{
    if (TID < 16)
        __syncwarp(); // <a>
    y[TID] = 1;
}

// 1 x 128: <a>: its launch bound is 64 threads, and the block has 128
__global__ void __launch_bounds__(64) beyond_its_bounds(float *x, float *y) // <a>
{
    y[TID] = 1;
}

// 1 x 8: <a>: the assertion 'x%[threadIdx.x%] < 5' failed in thread 5 of block 0
KERNEL(failed_assertion)
{
    assert(x[TID] < 5); // <a>
}

// 1 x 1: <a>: the kernel never ends: thread 0 of block 0 waits here for something that no running thread changes
KERNEL(flag_that_nobody_sets)
{
    while (*(volatile float *)y == 0) // <a>
        ;
}
