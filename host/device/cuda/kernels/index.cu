/* index_select and index_add. A slice is everything under one position of the first axis.
 *
 * index_add first lists each slice's sources in their order, so that the sum repeats and a 16-bit result is
 * rounded once; atomic additions would give neither. */
#define WANTED_BLOCKS 3
#include "device/cuda/kernels/places.cuh"

namespace {

enum { RESULT, SOURCE, BASE };

template <class T>
DEVICE int64_t slice_packs(const gh_cuda_slices &p)
{
    return p.rows.count * packs_in<T>(p.rows.length);
}

template <class T>
DEVICE void select_slices(const gh_cuda_slices &p)
{
    Place<2> places[GH_CUDA_PACKS];
    int64_t indices[GH_CUDA_PACKS];
    typename T::Bits bits[GH_CUDA_PACKS] = {};
    UNROLL for (int k = 0; k < GH_CUDA_PACKS; k++)
    {
        int64_t slice = quotient(own_pack(k), slice_packs<T>(p));
        places[k] = place_of<T, 2>(p.rows, p.operands, own_pack(k) - slice * slice_packs<T>(p));
        places[k].count = slice < p.index_count ? places[k].count : 0;
        indices[k] = places[k].count ? index_at(p.index, slice) : 0;
        places[k].rows[RESULT] += slice * p.slice_bytes[RESULT];
    }
    UNROLL for (int k = 0; k < GH_CUDA_PACKS; k++)
    {
        if (places[k].count && check_index(indices[k], p.limit, p.blame))
            bits[k] = fetch<T>(p.operands[SOURCE],
                               places[k].rows[SOURCE] + indices[k] * p.slice_bytes[SOURCE], places[k].column);
    }
    UNROLL for (int k = 0; k < GH_CUDA_PACKS; k++)
    {
        if (places[k].count)
            store<T>(p.operands[RESULT], places[k].rows[RESULT], places[k].column, places[k].count,
                     widen<T>(bits[k]));
    }
}

template <class T>
DEVICE void add_slices(const gh_cuda_slices &p)
{
    int64_t slice = quotient(thread_number(), slice_packs<T>(p));
    if (slice >= p.limit)
        return;
    Place<3> place = place_of<T, 3>(p.rows, p.operands, thread_number() - slice * slice_packs<T>(p));
    Values<T> sum{};
    if (p.operands[BASE].data)
        sum = widen<T>(
            fetch<T>(p.operands[BASE], place.rows[BASE] + slice * p.slice_bytes[BASE], place.column));

    uint32_t count = p.counts[slice];
    const uint32_t *sources = p.sorted + (count ? p.starts[slice] : 0);
    NO_UNROLL for (uint32_t first = 0; first < count; first += GH_CUDA_ROW_BATCH)
    {
        typename T::Bits bits[GH_CUDA_ROW_BATCH] = {};
        UNROLL for (uint32_t k = 0; k < GH_CUDA_ROW_BATCH; k++)
        {
            if (first + k < count)
                bits[k] =
                    fetch<T>(p.operands[SOURCE],
                             place.rows[SOURCE] + sources[first + k] * p.slice_bytes[SOURCE], place.column);
        }
        UNROLL for (int k = 0; k < GH_CUDA_ROW_BATCH; k++)
        {
            Values<T> values = widen<T>(bits[k]);
            EACH_ELEMENT(i) sum.at[i] += values.at[i];
        }
    }
    store<T>(p.operands[RESULT], place.rows[RESULT] + slice * p.slice_bytes[RESULT], place.column,
             place.count, sum);
}

/* The slice that the thread's source goes to, or -1. */
DEVICE int64_t own_target(const gh_cuda_slices &p)
{
    if (thread_number() >= p.index_count)
        return -1;
    int64_t index = index_at(p.index, thread_number());
    return check_index(index, p.limit, p.blame) ? index : -1;
}

} // namespace

ALL_VARIANTS(index_select, gh_cuda_slices, select_slices<T>(p))
ALL_VARIANTS(index_add, gh_cuda_slices, add_slices<T>(p))

/* The four steps of the listing, each with a thread for each source. Until the last, `sorted` holds the order
 * in which the sources arrived at their slices. */

KERNEL(index_count, gh_cuda_slices)
{
    int64_t slice = own_target(p);
    if (slice >= 0)
        p.sorted[thread_number()] = atomicAdd(&p.counts[slice], 1u);
}

KERNEL(index_reserve, gh_cuda_slices)
{
    int64_t slice = own_target(p);
    if (slice >= 0 && p.sorted[thread_number()] == 0)
        p.starts[slice] = atomicAdd(&p.counts[p.limit], p.counts[slice]);
}

KERNEL(index_list, gh_cuda_slices)
{
    int64_t slice = own_target(p);
    if (slice >= 0)
        p.unsorted[p.starts[slice] + p.sorted[thread_number()]] = uint32_t(thread_number());
}

KERNEL(index_sort, gh_cuda_slices)
{
    int64_t slice = own_target(p);
    if (slice < 0)
        return;
    uint32_t source = uint32_t(thread_number()), start = p.starts[slice], count = p.counts[slice],
             earlier = 0;
    for (uint32_t i = 0; i < count; i++)
        earlier += p.unsorted[start + i] < source;
    p.sorted[start + earlier] = source;
}
