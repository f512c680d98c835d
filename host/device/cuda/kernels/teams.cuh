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

/* A value's bytes, in the form that moves through shuffles, and to memory in one access. */
template <class Value>
struct alignas(sizeof(Value)) Words {
    static constexpr int count = sizeof(Value) / sizeof(uint32_t);
    uint32_t at[count];
};

template <class To, class From>
DEVICE To with_bytes_of(const From &from)
{
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

/* The value of the lane whose number differs by this bit. */
template <class Value>
DEVICE Value exchanged(const Value &value, int distance)
{
    auto words = with_bytes_of<Words<Value>>(value);
    UNROLL for (uint32_t &word : words.at) word = __shfl_xor_sync(0xffffffffu, word, distance);
    return with_bytes_of<Value>(words);
}

/* Gives every thread the same combination of its team's values, in a fixed order. `combine` must commute. */
template <class Value, class Combine>
DEVICE Value team_combine(Value value, Combine combine)
{
    auto over_lanes = [&](int lanes) {
        NO_UNROLL for (int distance = 1; distance < lanes; distance *= 2) value =
            combine(value, exchanged(value, distance));
    };
    if (blockDim.x < warp_threads) {
        over_lanes(int(blockDim.x));
        return value;
    }
    UNROLL for (int distance = 1; distance < warp_threads; distance *= 2) value =
        combine(value, exchanged(value, distance));
    if (blockDim.x == warp_threads)
        return value;

    __shared__ Value of_warp[GH_CUDA_LONE_BLOCK / warp_threads];
    unsigned warps = blockDim.x / warp_threads, first = threadIdx.y * warps;
    if (threadIdx.x % warp_threads == 0)
        of_warp[first + threadIdx.x / warp_threads] = value;
    __syncthreads();
    value = of_warp[first + (threadIdx.x & (warps - 1))];
    over_lanes(int(warps));
    __syncthreads(); /* The next call writes the same places. */
    return value;
}

template <class Number>
DEVICE Number team_sum(Number value)
{
    return team_combine(value, [](Number a, Number b) { return a + b; });
}

DEVICE float team_max(float value)
{
    return team_combine(value, [](float a, float b) { return fmaxf(a, b); });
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

/* Some of a thread's packs of a row, which it fetches at once. */
template <class T, int size>
struct TeamBatch {
    int64_t first;
    int stride; /* in elements */
    int rest;   /* the elements from `first` to the end of the row or of the batch */

    /* Calls visit(k, column, count) for those that lie in the row. */
    template <class Visit>
    MEMBER void each(Visit visit) const
    {
        UNROLL for (int k = 0; k < size; k++)
        {
            if (k == 0 || k * stride < rest)
                visit(k, first + k * stride, T::width == 1 ? 1 : min(rest - k * stride, T::width));
        }
    }
};

template <class T, int size, class Visit>
DEVICE void each_team_batch(int64_t length, Visit visit)
{
    const int stride = int(blockDim.x) * T::width;
    NO_UNROLL for (int64_t first = threadIdx.x * T::width; first < length; first += size * stride)
    {
        visit(TeamBatch<T, size>{first, stride, int(min(length - first, int64_t(size * stride)))});
    }
}

/* Calls use(column, count, gather(column)) for the thread's packs of a row, gathering a batch ahead. A kernel
 * that passes over its row again finds it in the cache. */
template <class T, int batch = GH_CUDA_ROW_BATCH, class Gather, class Use>
DEVICE void each_team_pack(int64_t length, Gather gather, Use use)
{
    each_team_batch<T, batch>(length, [&](const TeamBatch<T, batch> &own) {
        decltype(gather(own.first)) gathered[batch] = {};
        own.each([&](int k, int64_t column, int) { gathered[k] = gather(column); });
        own.each([&](int k, int64_t column, int count) { use(column, count, gathered[k]); });
    });
}

/* The values, with `padding` in place of those past the row's end. */
template <class T>
DEVICE Values<T> padded(Values<T> values, int count, typename T::Value padding)
{
    if (count < T::width)
        EACH_ELEMENT(i) values.at[i] = i < count ? values.at[i] : padding;
    return values;
}

/* As __expf, but a result below 2^-126 is 0, which saves the three instructions that scale it. */
DEVICE float flushed_exp(float x)
{
    float result;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x * 1.442695041f));
    return result;
}

/* The sum of exponentials in one pass: it is sum * exp(highest). */
struct ExponentialSum {
    float highest = -FLT_MAX, sum = 0;

    template <class T>
    MEMBER void add(const Values<T> &values)
    {
        float before = highest;
        EACH_ELEMENT(i) highest = fmaxf(highest, values.at[i]);
        sum *= flushed_exp(before - highest);
        EACH_ELEMENT(i) sum += flushed_exp(values.at[i] - highest);
    }

    MEMBER void join_team()
    {
        float own = highest;
        highest = team_max(own);
        sum = team_sum(sum * flushed_exp(own - highest));
    }
};
