/* index_select and index_add. A slice is everything under one position of the first axis.
 *
 * index_add first lists each slice's sources in their order, so that the sum repeats and a 16-bit result is
 * rounded once; atomic additions would give neither. A thread adds up one pack of a slice. A crowded slice,
 * such as that of the padding token, gets a column of threads for each pack instead. */
#define WANTED_BLOCKS 3
#include "device/cuda/kernels/columns.cuh"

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

/* Adds every `step`-th of a slice's sources, from the one at `first`. */
template <class T>
DEVICE void add_sources(const gh_cuda_slices &p, int64_t slice, const Place<3> &place, uint32_t first,
                        uint32_t step, Values<T> &sum)
{
    const uint32_t count = p.counts[slice];
    const uint32_t *sources = p.sorted + (count ? p.starts[slice] : 0);
    NO_UNROLL for (; first < count; first += GH_CUDA_ROW_BATCH * step)
    {
        typename T::Bits bits[GH_CUDA_ROW_BATCH] = {};
        UNROLL for (uint32_t k = 0; k < GH_CUDA_ROW_BATCH; k++)
        {
            if (first + k * step < count)
                bits[k] = fetch<T>(p.operands[SOURCE],
                                   place.rows[SOURCE] + sources[first + k * step] * p.slice_bytes[SOURCE],
                                   place.column);
        }
        UNROLL for (int k = 0; k < GH_CUDA_ROW_BATCH; k++)
        {
            Values<T> values = widen<T>(bits[k]);
            EACH_ELEMENT(i) sum.at[i] += values.at[i];
        }
    }
}

template <class T>
DEVICE Values<T> base_of(const gh_cuda_slices &p, int64_t slice, const Place<3> &place, int64_t column)
{
    const gh_cuda_operand &base = p.operands[BASE];
    return base.data ? load<T>(base, place.rows[BASE] + slice * p.slice_bytes[BASE], column) : Values<T>{};
}

template <class T>
DEVICE void add_uncrowded_slices(const gh_cuda_slices &p)
{
    const int64_t pack = int64_t(blockIdx.x - p.crowd_blocks) * GH_CUDA_BLOCK + thread_in_block();
    const int64_t slice = quotient(pack, slice_packs<T>(p));
    if (slice >= p.limit || p.counts[slice] > GH_CUDA_MOST_UNCROWDED)
        return;
    const Place<3> place = place_of<T, 3>(p.rows, p.operands, pack - slice * slice_packs<T>(p));
    Values<T> sum = base_of<T>(p, slice, place, place.column);
    add_sources<T>(p, slice, place, 0, 1, sum);
    store<T>(p.operands[RESULT], place.rows[RESULT] + slice * p.slice_bytes[RESULT], place.column,
             place.count, sum);
}

/* The blocks take turns at the strips of those slices. A strip is a pack for each column. */
template <class T>
DEVICE void add_crowded_slices(const gh_cuda_slices &p)
{
    using Single = variants::Single<typename T::Value>;
    const int64_t strips = quotient(slice_packs<T>(p) + blockDim.x - 1, blockDim.x);
    NO_UNROLL for (int64_t turn = blockIdx.x; turn < p.totals->crowded * strips; turn += p.crowd_blocks)
    {
        const int64_t number = quotient(turn, strips), slice = p.crowded[number];
        const int64_t first_pack = (turn - number * strips) * blockDim.x;
        const Place<3> own = place_of<T, 3>(p.rows, p.operands, first_pack + threadIdx.x);
        Values<T> sum{};
        if (own.count)
            add_sources<T>(p, slice, own, threadIdx.y, blockDim.y, sum);
        sum_columns(sum.at, [&](int element, typename T::Value total) {
            const Place<3> place = place_of<T, 3>(p.rows, p.operands, first_pack + element / T::width);
            const int64_t column = place.column + element % T::width;
            if (element % T::width < place.count)
                store<Single>(p.operands[RESULT], place.rows[RESULT] + slice * p.slice_bytes[RESULT], column,
                              1, {{base_of<Single>(p, slice, place, column).at[0] + total}});
        });
    }
}

/* The sources of one warp that go to the same slice as the thread's. Its first lane acts for them all. */
struct Group {
    int64_t slice = -1; /* if the thread has no source, or a bad index */
    uint32_t lanes, size, place;

    MEMBER explicit Group(const gh_cuda_slices &p)
    {
        if (thread_number() < p.index_count) {
            const int64_t index = index_at(p.index, thread_number());
            slice = check_index(index, p.limit, p.blame) ? index : -1;
        }
        lanes = __match_any_sync(0xffffffffu, slice);
        size = __popc(lanes);
        place = __popc(lanes & ~(~0u << threadIdx.x % warp_threads));
    }

    MEMBER bool is_led_by_thread() const { return slice >= 0 && place == 0; }
};

} // namespace

ALL_VARIANTS(index_select, gh_cuda_slices, select_slices<T>(p))
ALL_VARIANTS(index_add, gh_cuda_slices,
             blockIdx.x < p.crowd_blocks ? add_crowded_slices<T>(p) : add_uncrowded_slices<T>(p))

/* The four steps of the listing, each with a thread for each source. Until the last, `sorted` holds the order
 * in which the groups arrived at their slices. */

KERNEL(index_count, gh_cuda_slices)
{
    const Group group(p);
    if (!group.is_led_by_thread())
        return;
    atomicAdd(&p.counts[group.slice], group.size);
    p.sorted[thread_number()] = atomicAdd(&p.group_counts[group.slice], 1u);
}

KERNEL(index_reserve, gh_cuda_slices)
{
    const Group group(p);
    if (!group.is_led_by_thread() || p.sorted[thread_number()] != 0)
        return;
    const uint32_t count = p.counts[group.slice];
    p.starts[group.slice] = atomicAdd(&p.totals->sources, count);
    if (count > GH_CUDA_MOST_UNCROWDED)
        p.crowded[atomicAdd(&p.totals->crowded, 1u)] = group.slice;
}

/* A group is listed as its warp's first source plus its size less one. */
KERNEL(index_list, gh_cuda_slices)
{
    const Group group(p);
    if (group.is_led_by_thread())
        p.groups[p.starts[group.slice] + p.sorted[thread_number()]] =
            uint32_t(thread_number()) / warp_threads * warp_threads + group.size - 1;
}

/* A group's threads share the counting of the sources in earlier groups. */
KERNEL(index_sort, gh_cuda_slices)
{
    const Group group(p);
    if (group.slice < 0)
        return;
    const uint32_t source = uint32_t(thread_number()), warps_first = source / warp_threads * warp_threads;
    const uint32_t start = p.starts[group.slice], group_count = p.group_counts[group.slice];
    uint32_t earlier = 0;
    for (uint32_t i = group.place; i < group_count; i += group.size) {
        const uint32_t listed = p.groups[start + i];
        earlier += listed < warps_first ? listed % warp_threads + 1 : 0;
    }
    if (group.size > 1)
        earlier = __reduce_add_sync(group.lanes, earlier);
    p.sorted[start + earlier + group.place] = source;
}
