/* Columns: the threads of a full block that have the same threadIdx.x. blockDim.x is a power of two. */
#pragma once
#include "device/cuda/kernels/teams.cuh"

DEVICE unsigned thread_in_block()
{
    return threadIdx.y * blockDim.x + threadIdx.x;
}

/* A row of shared memory for each of a thread's `width` values. With this pitch a warp meets no bank conflict
 * along a row, nor in the order of the elements: all the values of one thread, then of the next. */
template <int width>
constexpr int column_pitch = GH_CUDA_BLOCK + warp_threads / width;

/* Merges each column's values, in a fixed order. Calls use(threadIdx.x * width + i, the column's i-th result)
 * on neighbouring threads, so that they can store the results in whole sectors. All threads must come. */
template <class Value, int width, class Merge, class Use>
DEVICE void merge_columns(Value (&own)[width], Merge merge, Use use)
{
    constexpr int words = Words<Value>::count;
    __shared__ uint32_t table[words][width][column_pitch<width>];
    const unsigned columns = blockDim.x, thread = thread_in_block();
    unsigned step = columns; /* Shuffles take the first steps, if the rest would leave threads idle. */
    NO_UNROLL for (; step < warp_threads && step * width < GH_CUDA_BLOCK; step *= 2)
    {
        UNROLL for (int i = 0; i < width; i++) own[i] = merge(own[i], exchanged(own[i], int(step)));
    }
    UNROLL for (int i = 0; i < width; i++)
    {
        const auto parts = with_bytes_of<Words<Value>>(own[i]);
        UNROLL for (int word = 0; word < words; word++) table[word][i][thread] = parts.at[word];
    }
    __syncthreads();

    NO_UNROLL for (unsigned element = thread; element < columns * width; element += GH_CUDA_BLOCK)
    {
        auto of_thread = [&](unsigned other) {
            Words<Value> parts;
            UNROLL for (int word = 0; word < words; word++) parts.at[word] =
                table[word][element % width][other];
            return with_bytes_of<Value>(parts);
        };
        Value total = of_thread(element / width);
        const unsigned others = GH_CUDA_BLOCK >> (__ffs(int(step)) - 1);
        _Pragma("unroll 4") for (unsigned other = 1; other < others; other++)
        {
            total = merge(total, of_thread(element / width + other * step));
        }
        use(int(element), total);
    }
    __syncthreads(); /* The next call writes the same places. */
}

template <class Number, int width, class Use>
DEVICE void sum_columns(Number (&own)[width], Use use)
{
    merge_columns(
        own, [](Number a, Number b) { return a + b; }, use);
}
