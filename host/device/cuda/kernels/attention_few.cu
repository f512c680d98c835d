/* Attention for a few queries, as in decoding. It needs no plan, so it serves every number of keys.
 *
 * The keys are cut into parts, which gives one sequence enough blocks to fill a GPU. A block reads its part
 * once for several queries that share a key head. Each of its teams takes a key at a time, a pack a thread.
 */
#define WANTED_BLOCKS 2
#include "device/cuda/kernels/columns.cuh"
#include "device/cuda/kernels/sight.cuh"

namespace {

constexpr int rows = GH_CUDA_FEW_ROWS;

/* Adds up each row's shares over the team, and gives thread x the total of row x % rows. The first two steps
 * each hand half of a thread's rows to its partner, so that one shuffle serves two rows. */
DEVICE float own_rows_total(const float (&shares)[rows])
{
    static_assert(rows == 4);
    auto halve = [](float low, float high, int distance) {
        const bool is_high = threadIdx.x & distance;
        return (is_high ? high : low) + exchanged(is_high ? low : high, distance);
    };
    float total = halve(halve(shares[0], shares[1], 1), halve(shares[2], shares[3], 1), 2);
    UNROLL for (int distance = rows; distance < warp_threads; distance *= 2)
    {
        if (distance < int(blockDim.x))
            total += exchanged(total, distance);
    }
    return total;
}

/* The highest score of a query's part, and the total of its weights. They follow all the weighted sums. */
DEVICE float *statistics_of(const gh_cuda_few_queries &p, int64_t part_number)
{
    return p.partials + p.rows * p.parts * p.value_depth + 2 * part_number;
}

template <class T>
DEVICE void attention_few(const gh_cuda_few_queries &p)
{
    constexpr int pitch = GH_CUDA_FEW_KEYS + warp_threads / rows; /* A warp writes to all rows at once. */
    __shared__ float scores[rows][pitch];
    const gh_cuda_sight &sight = p.sight;
    int members = int(p.group * sight.queries), bundles = (members + rows - 1) / rows;
    int64_t bundle_number = quotient(blockIdx.x, p.parts), part = blockIdx.x - bundle_number * p.parts;
    RowPlace own = row_place(bundle_number, sight.heads / p.group, bundles);
    int64_t length = length_of(sight, own.batch), base = part * GH_CUDA_FEW_KEYS, first, last;
    gh_attention_span(&sight.attrs, 0, sight.queries, length, &first, &last);
    if (base >= length || base + GH_CUDA_FEW_KEYS <= first)
        return;

    int count = int(length - base < GH_CUDA_FEW_KEYS ? length - base : GH_CUDA_FEW_KEYS);
    int first_member = int(own.position) * rows, own_rows = min(rows, members - first_member);
    int column = int(threadIdx.x) * T::width, teams = int(blockDim.y), thread = int(thread_in_block());
    auto place_of_row = [&](int row) {
        const unsigned member = first_member + row, head = member / unsigned(sight.queries);
        return RowPlace{0, head, member - head * unsigned(sight.queries)};
    };
    auto part_number = [&](int row) {
        int64_t number = (own.batch * sight.heads + own.head * p.group) * sight.queries + first_member + row;
        return number * p.parts + part;
    };
    /* Calls use(key, its pack, its elements) for the team's keys. A warp's threads all make as many calls,
     * some with zeros. */
    auto over_keys = [&](const gh_cuda_operand &operand, int64_t depth, auto use) {
        constexpr int batch = GH_CUDA_ROW_BATCH;
        const int warps_first_team = int(thread / warp_threads * warp_threads / blockDim.x);
        int elements = column < depth ? elements_at<T>(column, depth) : 0;
        NO_UNROLL for (int start = 0; warps_first_team + start < count; start += batch * teams)
        {
            typename T::Bits bits[batch] = {};
            UNROLL for (int k = 0; k < batch; k++)
            {
                int key = start + k * teams + int(threadIdx.y);
                if (key < count && elements)
                    bits[k] = fetch<T>(operand, row_at(operand, own.batch, own.head, base + key), column);
            }
            UNROLL for (int k = 0; k < batch; k++)
                use(start + k * teams + int(threadIdx.y), widen<T>(bits[k]), elements);
        }
    };

    Values<T> queries[rows] = {};
    UNROLL for (int row = 0; row < rows; row++)
    {
        RowPlace at = place_of_row(row);
        if (row < own_rows && column < p.depth)
            queries[row] = padded<T>(
                load<T>(p.q, row_at(p.q, own.batch, own.head * p.group + at.head, at.position), column),
                elements_at<T>(column, p.depth), 0);
    }
    over_keys(p.k, p.depth, [&](int key, Values<T> k, int elements) {
        if (p.depth % T::width)
            k = padded<T>(k, elements, 0);
        float shares[rows] = {};
        UNROLL for (int row = 0; row < rows; row++) EACH_ELEMENT(i) shares[row] +=
            queries[row].at[i] * k.at[i];
        const float score = own_rows_total(shares);
        if (threadIdx.x < rows && key < count)
            scores[threadIdx.x][key] = score * float(sight.attrs.scale);
    });
    __syncthreads();

    /* A warp turns each row of scores into weights. */
    int row = thread / warp_threads, lane = thread % warp_threads;
    if (row < own_rows) {
        RowPlace at = place_of_row(row);
        const char *mask_row = row_at(sight.mask, own.batch, own.head * p.group + at.head, at.position);
        gh_attention_span(&sight.attrs, at.position, sight.queries, length, &first, &last);
        float highest = -FLT_MAX, total = 0;
        for (int key = lane; key < count; key += warp_threads) {
            float score = base + key < first || base + key > last ? -INFINITY
                          : sight.mask.data ? under_mask(sight, mask_row, base + key, scores[row][key])
                                            : scores[row][key];
            scores[row][key] = score;
            highest = fmaxf(highest, score);
        }
        for (int distance = 1; distance < warp_threads; distance *= 2)
            highest = fmaxf(highest, exchanged(highest, distance));
        for (int key = lane; key < count; key += warp_threads)
            total += scores[row][key] = __expf(scores[row][key] - highest);
        for (int distance = 1; distance < warp_threads; distance *= 2)
            total += exchanged(total, distance);
        if (lane < 2)
            statistics_of(p, part_number(row))[lane] = lane == 0 ? highest : total;
    }
    __syncthreads();

    float sums[rows * T::width] = {};
    over_keys(p.v, p.value_depth, [&](int key, const Values<T> &v, int) {
        UNROLL for (int r = 0; r < rows; r++)
        {
            const float weight = key < count ? scores[r][key] : 0;
            EACH_ELEMENT(i) sums[r * T::width + i] += weight * v.at[i];
        }
    });
    sum_columns(sums, [&](int element, float sum) {
        const int r = element / T::width % rows,
                  channel = element / (rows * T::width) * T::width + element % T::width;
        if (r < own_rows && channel < p.value_depth)
            p.partials[part_number(r) * p.value_depth + channel] = sum;
    });
}

} // namespace

FLOAT_VARIANTS(attention_few, gh_cuda_few_queries, attention_few<T>(p))

/* A thread for each element of the result. */
KERNEL(attention_few_join, gh_cuda_few_queries)
{
    const gh_cuda_sight &sight = p.sight;
    int64_t row = quotient(thread_number(), p.value_depth), channel = thread_number() - row * p.value_depth;
    if (row >= p.rows)
        return;
    RowPlace own = row_place(row, sight.heads, sight.queries);
    int64_t length = length_of(sight, own.batch), first, last;
    gh_attention_span(&sight.attrs, 0, sight.queries, length, &first, &last);

    float highest = -FLT_MAX, total = 0, sum = 0;
    for (int64_t part = first / GH_CUDA_FEW_KEYS; part * GH_CUDA_FEW_KEYS < length; part++) {
        const int64_t number = row * p.parts + part;
        const float *statistics = statistics_of(p, number);
        float raised = fmaxf(highest, statistics[0]);
        float kept = __expf(highest - raised), added = __expf(statistics[0] - raised);
        total = kept * total + added * statistics[1];
        sum = kept * sum + added * p.partials[number * p.value_depth + channel];
        highest = raised;
    }
    store_element(row_at(p.result, own.batch, own.head, own.position) + channel * p.result.step_bytes,
                  p.result.dtype, total == 0 ? 0.0f : sum / total);
    if (channel == 0)
        p.log_sums[row] = total == 0 ? INFINITY : highest + logf(total);
}
