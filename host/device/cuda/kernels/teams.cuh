/* Rows shared by teams. A team is blockDim.x threads, a power of two, and a block has blockDim.y of them.
 * Every thread of a block must reach each team_ function, so a team without a row gets an empty one. */
#pragma once
#include "device/cuda/kernels/places.cuh"

#include <float.h>

constexpr int warp_threads = 32;

DEVICE int64_t team_number()
{
    return int64_t(blockIdx.x) * blockDim.y + threadIdx.y;
}

/* Gives every thread the same combination of its team's values, in a fixed order. */
template <class Value, class Exchange, class Combine>
DEVICE Value team_combine(Value value, Exchange exchange, Combine combine)
{
    for (int distance = 1; distance < int(blockDim.x) && distance < warp_threads; distance *= 2)
        value = combine(value, exchange(value, distance));
    if (blockDim.x <= warp_threads)
        return value;

    __shared__ Value of_warp[GH_CUDA_LONE_BLOCK / warp_threads];
    int warps = int(blockDim.x) / warp_threads, first = int(threadIdx.y) * warps;
    if (threadIdx.x % warp_threads == 0)
        of_warp[first + threadIdx.x / warp_threads] = value;
    __syncthreads();
    value = of_warp[first];
    for (int warp = 1; warp < warps; warp++)
        value = combine(value, of_warp[first + warp]);
    __syncthreads(); /* The next call writes the same places. */
    return value;
}

template <class Number>
DEVICE Number exchanged(Number value, int distance)
{
    return __shfl_xor_sync(0xffffffffu, value, distance);
}

template <class Number>
DEVICE Number team_sum(Number value)
{
    return team_combine(
        value, [](Number own, int distance) { return exchanged(own, distance); },
        [](Number a, Number b) { return a + b; });
}

DEVICE float team_max(float value)
{
    return team_combine(
        value, [](float own, int distance) { return exchanged(own, distance); },
        [](float a, float b) { return fmaxf(a, b); });
}

/* The team's row of N operands. */
template <int N>
struct TeamRow {
    char *rows[N];
    int64_t number, length;
};

template <int N>
DEVICE TeamRow<N> team_row(const gh_cuda_rows &rows, const gh_cuda_operand *operands)
{
    TeamRow<N> row;
    row.number = team_number();
    row.length = row.number < rows.count ? rows.length : 0;
    Offsets<N> offsets = offsets_of<N>(rows, operands, row.length ? row.number : 0);
    UNROLL for (int i = 0; i < N; i++) row.rows[i] = operands[i].data + offsets.bytes[i];
    return row;
}

/* Calls use(column, count, gather(column)) for the thread's packs of a row, gathering a batch ahead. A kernel
 * that passes over its row again finds it in the cache. */
template <class T, int batch = GH_CUDA_ROW_BATCH, class Gather, class Use>
DEVICE void each_team_pack(int64_t length, Gather gather, Use use)
{
    int stride = int(blockDim.x) * T::width;
    NO_UNROLL for (int64_t first = threadIdx.x * T::width; first < length; first += batch * stride)
    {
        decltype(gather(first)) gathered[batch] = {};
        UNROLL for (int k = 0; k < batch; k++)
        {
            if (first + k * stride < length)
                gathered[k] = gather(first + k * stride);
        }
        UNROLL for (int k = 0; k < batch; k++)
        {
            if (first + k * stride < length)
                use(first + k * stride, elements_at<T>(first + k * stride, length), gathered[k]);
        }
    }
}

/* The values, with `padding` in place of those past the row's end. */
template <class T>
DEVICE Values<T> padded(Values<T> values, int count, typename T::Value padding)
{
    if (count < T::width)
        EACH_ELEMENT(i) values.at[i] = i < count ? values.at[i] : padding;
    return values;
}

/* The sum of exponentials in one pass: it is sum * exp(highest). */
struct ExponentialSum {
    float highest = -FLT_MAX, sum = 0;

    template <class T>
    MEMBER void add(const Values<T> &values)
    {
        float before = highest;
        EACH_ELEMENT(i) highest = fmaxf(highest, values.at[i]);
        sum *= __expf(before - highest);
        EACH_ELEMENT(i) sum += __expf(values.at[i] - highest);
    }

    MEMBER void join_team()
    {
        float own = highest;
        highest = team_max(own);
        sum = team_sum(sum * __expf(own - highest));
    }
};
