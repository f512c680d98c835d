/* sort and topk. An item is an element's key and its position, so no two are equal and every order is stable.
 *
 * A short row is ranked by counting. A longer one is cut into tiles, which CUB sorts; then passes join the
 * sorted runs, and drop what is not among the first `wanted`. */
#define WANTED_BLOCKS 2
#include "device/cuda/kernels/ordering_parameters.h"
#include "device/cuda/kernels/teams.cuh"
#include "device/order_keys.h"

#include <cub/block/block_merge_sort.cuh>

namespace {

enum { INPUT, VALUES, POSITIONS };

template <class Value>
struct Item;

template <>
struct Item<float> {
    uint64_t bits;

    DEVICE Item of(float value, uint32_t position, bool descending)
    {
        return {uint64_t(descending ? ~gh_float_key(value) : gh_float_key(value)) << 32 | position};
    }
    DEVICE Item last() { return {UINT64_MAX}; }
    MEMBER uint32_t position() const { return uint32_t(bits); }
    MEMBER bool operator<(const Item &other) const { return bits < other.bits; }
};

template <>
struct Item<int64_t> {
    uint64_t key, place;

    DEVICE Item of(int64_t value, uint32_t position, bool descending)
    {
        return {descending ? ~gh_integer_key(value) : gh_integer_key(value), position};
    }
    DEVICE Item last() { return {UINT64_MAX, UINT64_MAX}; }
    MEMBER uint32_t position() const { return uint32_t(place); }
    MEMBER bool operator<(const Item &other) const
    {
        return key < other.key || (key == other.key && place < other.place);
    }
};

struct Ascending {
    template <class Sorted>
    MEMBER bool operator()(const Sorted &a, const Sorted &b) const
    {
        return a < b;
    }
};

/* One row of the operands. */
template <class T>
struct Row {
    using Sorted = Item<typename T::Value>;
    const gh_cuda_sort &p;
    int64_t number;
    Offsets<3> offsets;

    MEMBER Row(const gh_cuda_sort &parameters, int64_t row)
        : p(parameters), number(row), offsets(offsets_of<3>(parameters.rows, parameters.operands, row))
    {
    }
    MEMBER char *start(int operand) const { return p.operands[operand].data + offsets.bytes[operand]; }
    MEMBER Sorted item(int64_t position) const
    {
        return Sorted::of(fetch<T>(p.operands[INPUT], start(INPUT), position), uint32_t(position),
                          p.descending);
    }

    /* Puts an item at its rank in one of the row's `runs`, which have run_length elements each. */
    MEMBER void deliver(Sorted sorted, int64_t rank, int64_t run, int64_t runs, int64_t run_length) const
    {
        if (rank >= p.wanted)
            return;
        if (p.to) {
            static_cast<Sorted *>(p.to)[(number * runs + run) * min(p.wanted, run_length) + rank] = sorted;
            return;
        }
        *reinterpret_cast<int64_t *>(start(POSITIONS) + rank * p.operands[POSITIONS].step_bytes) =
            sorted.position();
        if (p.operands[VALUES].data)
            store<T>(p.operands[VALUES], start(VALUES), rank, 1,
                     {{fetch<T>(p.operands[INPUT], start(INPUT), sorted.position())}});
    }
};

/* A team for each row, with a thread for each element. */
template <class T>
DEVICE void sort_by_counting(const gh_cuda_sort &p)
{
    __shared__ typename Row<T>::Sorted items[GH_CUDA_BLOCK];
    auto *own = items + threadIdx.y * blockDim.x;
    bool has_work = team_number() < p.rows.count && threadIdx.x < p.rows.length;
    Row<T> row(p, has_work ? team_number() : 0);
    if (has_work)
        own[threadIdx.x] = row.item(threadIdx.x);
    __syncthreads();
    if (!has_work)
        return;
    int rank = 0;
    for (int other = 0; other < int(p.rows.length); other++)
        rank += own[other] < own[threadIdx.x];
    row.deliver(own[threadIdx.x], rank, 0, 1, p.rows.length);
}

/* A block for each tile. */
template <class T>
DEVICE void sort_tile(const gh_cuda_sort &p)
{
    using Sorted = typename Row<T>::Sorted;
    using Sorter = cub::BlockMergeSort<Sorted, GH_CUDA_BLOCK, GH_CUDA_TILE_ITEMS>;
    __shared__ typename Sorter::TempStorage storage;
    Row<T> row(p, quotient(blockIdx.x, p.runs));
    int64_t tile = blockIdx.x - row.number * p.runs, first = tile * GH_CUDA_TILE_LENGTH;

    Sorted items[GH_CUDA_TILE_ITEMS];
    UNROLL for (int k = 0; k < GH_CUDA_TILE_ITEMS; k++)
    {
        int64_t position = first + k * GH_CUDA_BLOCK + threadIdx.x;
        items[k] = position < p.rows.length ? row.item(position) : Sorted::last();
    }
    Sorter(storage).Sort(items, Ascending{});
    UNROLL for (int k = 0; k < GH_CUDA_TILE_ITEMS; k++)
    {
        int64_t rank = threadIdx.x * GH_CUDA_TILE_ITEMS + k;
        if (first + rank < p.rows.length)
            row.deliver(items[k], rank, tile, p.runs, GH_CUDA_TILE_LENGTH);
    }
}

template <class Sorted>
DEVICE int count_below(const Sorted *items, int count, Sorted item)
{
    int low = 0;
    while (low < count) {
        int middle = low + (count - low) / 2;
        if (items[middle] < item)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/* A thread for each item. Its rank in the joined run is the number of lower items in the runs that are
 * joined. */
template <class T>
DEVICE void join_runs(const gh_cuda_sort &p)
{
    using Sorted = typename Row<T>::Sorted;
    int64_t pitch = min(p.wanted, p.run_length), line = quotient(thread_number(), pitch);
    int64_t number = quotient(line, p.runs), run = line - number * p.runs,
            rank = thread_number() - line * pitch;
    auto count_of = [&](int64_t which) { return int(min(pitch, p.rows.length - which * p.run_length)); };
    if (number >= p.rows.count || rank >= count_of(run))
        return;

    const Sorted *runs = static_cast<const Sorted *>(p.from) + number * p.runs * pitch;
    Sorted item = runs[run * pitch + rank];
    int64_t joined = quotient(run, p.ways), end = min((joined + 1) * p.ways, p.runs);
    NO_UNROLL for (int64_t other = joined * p.ways; other < end && rank < p.wanted; other++)
    {
        if (other != run)
            rank += count_below(runs + other * pitch, count_of(other), item);
    }
    Row<T>(p, number).deliver(item, rank, joined, quotient(p.runs + p.ways - 1, p.ways),
                              p.run_length * p.ways);
}

} // namespace

SINGLE_VARIANTS(sort_short, gh_cuda_sort, sort_by_counting<T>(p))
SINGLE_VARIANTS(sort_tiles, gh_cuda_sort, sort_tile<T>(p))
SINGLE_VARIANTS(sort_join, gh_cuda_sort, join_runs<T>(p))
