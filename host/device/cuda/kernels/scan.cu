/* cumsum, and the running sums and draws of multinomial and dropout. Compiled without FMA contraction, as
 * device/sampling.h requires.
 *
 * Floats are added in f64, in an order that depends on the shape alone, so results repeat. */
#define WANTED_BLOCKS 2
#include "device/cuda/kernels/ordering_parameters.h"
#include "device/cuda/kernels/teams.cuh"
#include "device/sampling.h"

#include <cub/block/block_scan.cuh>

namespace {

enum { INPUT, RESULT };

template <class T>
using Total = cuda::std::conditional_t<sizeof(typename T::Value) == sizeof(float), double, int64_t>;

/* The block calls write(i, total + read(first) + ... + read(i)) for each i from `first` up to `end`. */
template <class Number, class Read, class Write>
DEVICE void scan_span(int64_t first, int64_t end, Number total, Read read, Write write)
{
    using Scan = cub::BlockScan<Number, GH_CUDA_BLOCK, cub::BLOCK_SCAN_WARP_SCANS>;
    __shared__ typename Scan::TempStorage storage;
    NO_UNROLL for (; first < end; first += GH_CUDA_TILE_LENGTH)
    {
        int64_t own = first + threadIdx.x * GH_CUDA_TILE_ITEMS;
        Number sums[GH_CUDA_TILE_ITEMS], of_tile;
        UNROLL for (int k = 0; k < GH_CUDA_TILE_ITEMS; k++) sums[k] = own + k < end ? read(own + k) : 0;
        Scan(storage).InclusiveSum(sums, sums, of_tile);
        UNROLL for (int k = 0; k < GH_CUDA_TILE_ITEMS; k++)
        {
            if (own + k < end)
                write(own + k, total + sums[k]);
        }
        total += of_tile;
        __syncthreads(); /* The next tile uses the same storage. */
    }
}

template <class T>
struct Row {
    const gh_cuda_scan &p;
    Offsets<2> offsets;

    MEMBER Row(const gh_cuda_scan &parameters, int64_t row)
        : p(parameters), offsets(offsets_of<2>(parameters.rows, parameters.operands, row))
    {
    }
    MEMBER Total<T> read(int64_t position) const
    {
        return fetch<T>(p.operands[INPUT], p.operands[INPUT].data + offsets.bytes[INPUT], position);
    }
    MEMBER void write(int64_t position, Total<T> sum) const
    {
        store<T>(p.operands[RESULT], p.operands[RESULT].data + offsets.bytes[RESULT], position, 1,
                 {{typename T::Value(sum)}});
    }
};

/* A thread for each row. */
template <class T>
DEVICE void scan_rows(const gh_cuda_scan &p)
{
    if (thread_number() >= p.rows.count)
        return;
    Row<T> row(p, thread_number());
    Total<T> total = 0;
    NO_UNROLL for (int64_t first = 0; first < p.rows.length; first += GH_CUDA_ROW_BATCH)
    {
        Total<T> values[GH_CUDA_ROW_BATCH];
        UNROLL for (int k = 0; k < GH_CUDA_ROW_BATCH; k++) values[k] =
            first + k < p.rows.length ? row.read(first + k) : 0;
        UNROLL for (int k = 0; k < GH_CUDA_ROW_BATCH; k++)
        {
            if (first + k < p.rows.length)
                row.write(first + k, total += values[k]);
        }
    }
}

template <class T>
DEVICE void add_up_part(const gh_cuda_scan &p)
{
    int64_t number = quotient(blockIdx.x, p.parts), first = (blockIdx.x - number * p.parts) * p.part_length;
    Row<T> row(p, number);
    Total<T> total = 0;
    each_team_pack<T>(
        min(p.part_length, p.rows.length - first), [&](int64_t at) { return row.read(first + at); },
        [&](int64_t, int, Total<T> value) { total += value; });
    total = team_sum(total);
    if (threadIdx.x == 0)
        static_cast<Total<T> *>(p.totals)[blockIdx.x] = total;
}

/* A row has no more parts than a block has threads. */
template <class T>
DEVICE void scan_part(const gh_cuda_scan &p)
{
    int64_t number = quotient(blockIdx.x, p.parts), part = blockIdx.x - number * p.parts;
    Row<T> row(p, number);
    Total<T> before = 0;
    if (part > 0)
        before = team_sum(
            threadIdx.x < part ? static_cast<Total<T> *>(p.totals)[number * p.parts + threadIdx.x] : 0);
    scan_span(
        part * p.part_length, min((part + 1) * p.part_length, p.rows.length), before,
        [&](int64_t at) { return row.read(at); }, [&](int64_t at, Total<T> sum) { row.write(at, sum); });
}

} // namespace

SINGLE_VARIANTS(cumsum_rows, gh_cuda_scan, scan_rows<T>(p))
SINGLE_VARIANTS(cumsum_totals, gh_cuda_scan, add_up_part<T>(p))
SINGLE_VARIANTS(cumsum_parts, gh_cuda_scan, scan_part<T>(p))

namespace {

DEVICE gh_philox_words words_of(const gh_cuda_sampling &p, uint64_t block)
{
    return gh_philox(p.seed + (p.start ? p.start[0] : 0), p.draw + (p.start ? p.start[1] : 0), block);
}

DEVICE uint32_t word_of(const gh_cuda_sampling &p, uint64_t element)
{
    gh_philox_words words = words_of(p, element / 4);
    return element & 2 ? (element & 1 ? words.w3 : words.w2) : element & 1 ? words.w1 : words.w0;
}

DEVICE float weight_at(const gh_cuda_sampling &p, int64_t position)
{
    const gh_cuda_operand &weights = p.operands[INPUT];
    return fetch<variants::any>(weights, weights.data + blockIdx.x * weights.stride_bytes[0], position);
}

/* The largest weight of the block's row, or 0 after a note in the error slot if nothing can be drawn from it.
 */
DEVICE float largest_weight(const gh_cuda_sampling &p)
{
    float largest = 0;
    each_team_pack<variants::any>(
        p.rows.length, [&](int64_t at) { return weight_at(p, at); },
        [&](int64_t, int, float weight) {
            largest = fmaxf(largest, gh_weight_is_valid(weight) ? weight : INFINITY);
        });
    largest = team_max(largest);
    if (largest > 0 && largest < INFINITY)
        return largest;
    check_index(blockIdx.x, largest > 0 ? GH_FAULT_BAD_WEIGHT : GH_FAULT_NO_WEIGHT, p.blame);
    return 0;
}

template <class T>
DEVICE void drop_out(const gh_cuda_sampling &p)
{
    each_own_pack<T, 2>(
        p.rows, p.operands,
        [&](const Place<2> &place) { return fetch<T>(p.operands[INPUT], place.rows[INPUT], place.column); },
        [&](const Place<2> &place, typename T::Bits bits) {
            Values<T> values = widen<T>(bits);
            if constexpr (T::width == 1) {
                values.at[0] *= gh_dropout_factor(word_of(p, place.column), p.p, p.scale);
            } else {
                UNROLL for (int first = 0; first < T::width; first += 4)
                {
                    gh_philox_words four = words_of(p, uint64_t(place.column + first) / 4);
                    const uint32_t words[] = {four.w0, four.w1, four.w2, four.w3};
                    UNROLL for (int i = 0; i < 4; i++) values.at[first + i] *=
                        gh_dropout_factor(words[i], p.p, p.scale);
                }
            }
            store<T>(p.operands[RESULT], place.rows[RESULT], place.column, place.count, values);
        });
}

} // namespace

/* A block for each row. Of a bad row, only the first position gets a weight. */
KERNEL(multinomial_sums, gh_cuda_sampling)
{
    float largest = largest_weight(p);
    double scale = gh_weight_scale(largest, p.rows.length);
    int64_t *sums = static_cast<int64_t *>(p.work) + blockIdx.x * p.rows.length;
    scan_span(
        0, p.rows.length, int64_t{0},
        [&](int64_t at) { return largest > 0 ? gh_whole_weight(weight_at(p, at), scale) : int64_t{at == 0}; },
        [&](int64_t at, int64_t sum) { sums[at] = sum; });
}

/* A thread for each sample. */
KERNEL(multinomial_draws, gh_cuda_sampling)
{
    int64_t row = quotient(thread_number(), p.count);
    if (row < p.rows.count)
        reinterpret_cast<int64_t *>(p.operands[RESULT].data)[thread_number()] =
            gh_sample_position(static_cast<int64_t *>(p.work) + row * p.rows.length, p.rows.length,
                               words_of(p, thread_number()));
}

/* A block for each row. */
KERNEL(multinomial_scores, gh_cuda_sampling)
{
    float largest = largest_weight(p);
    int64_t first = blockIdx.x * p.rows.length;
    NO_UNROLL for (int64_t at = threadIdx.x; at < p.rows.length; at += GH_CUDA_BLOCK) static_cast<float *>(
        p.work)[first + at] = gh_weight_score(weight_at(p, at), largest, word_of(p, first + at));
}

FLOAT_VARIANTS(dropout, gh_cuda_sampling, drop_out<T>(p))
