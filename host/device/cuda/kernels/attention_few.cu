/* Attention for a few queries, as in decoding. It needs no plan, so it serves every number of keys.
 *
 * The keys are cut into parts, which gives one sequence enough blocks to fill a GPU. A block reads its part
 * once for several queries that share a key head. Each of its teams takes a key at a time, a pack a thread.
 */
#define WANTED_BLOCKS 2
#include "device/cuda/kernels/sight.cuh"

namespace {

constexpr int rows = GH_CUDA_FEW_ROWS;

template <class T>
DEVICE Values<T> zero_padded(typename T::Bits bits, int count)
{
    return padded<T>(widen<T>(bits), count, 0);
}

DEVICE float team_total(float value)
{
    for (int distance = 1; distance < int(blockDim.x); distance *= 2)
        value += exchanged(value, distance);
    return value;
}

template <class T>
DEVICE void attention_few(const gh_cuda_few_queries &p)
{
    __shared__ float scores[rows][GH_CUDA_FEW_KEYS], sums[GH_CUDA_BLOCK * T::width];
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
    int column = int(threadIdx.x) * T::width, teams = int(blockDim.y),
        thread = threadIdx.y * blockDim.x + threadIdx.x;
    auto place_of_row = [&](int row) { return row_place(first_member + row, p.group, sight.queries); };
    auto partial_of = [&](int row) {
        int64_t number = (own.batch * sight.heads + own.head * p.group) * sight.queries + first_member + row;
        return p.partials + (number * p.parts + part) * (p.value_depth + 2);
    };
    /* Calls use(key, its pack) for the team's keys. Every thread makes as many calls, some with zeros. */
    auto over_keys = [&](const gh_cuda_operand &operand, int64_t depth, auto use) {
        constexpr int batch = GH_CUDA_ROW_BATCH;
        int elements = column < depth ? elements_at<T>(column, depth) : 0;
        NO_UNROLL for (int start = 0; start < count; start += batch * teams)
        {
            typename T::Bits bits[batch] = {};
            UNROLL for (int k = 0; k < batch; k++)
            {
                int key = start + k * teams + int(threadIdx.y);
                if (key < count && elements)
                    bits[k] = fetch<T>(operand, row_at(operand, own.batch, own.head, base + key), column);
            }
            UNROLL for (int k = 0; k < batch; k++)
            {
                if (start + k * teams < count)
                    use(start + k * teams + int(threadIdx.y), zero_padded<T>(bits[k], elements));
            }
        }
    };

    Values<T> held[rows] = {}; /* first the queries, and then the weighted sums */
    UNROLL for (int row = 0; row < rows; row++)
    {
        RowPlace at = place_of_row(row);
        if (row < own_rows && column < p.depth)
            held[row] = zero_padded<T>(
                fetch<T>(p.q, row_at(p.q, own.batch, own.head * p.group + at.head, at.position), column),
                elements_at<T>(column, p.depth));
    }
    over_keys(p.k, p.depth, [&](int key, const Values<T> &k) {
        UNROLL for (int row = 0; row < rows; row++)
        {
            float score = 0;
            EACH_ELEMENT(i) score += held[row].at[i] * k.at[i];
            score = team_total(score);
            if (threadIdx.x == 0 && key < count)
                scores[row][key] = score * float(sight.attrs.scale);
        }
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
            partial_of(row)[p.value_depth + lane] = lane == 0 ? highest : total;
    }
    __syncthreads();

    UNROLL for (int r = 0; r < rows; r++) held[r] = repeated<T>(0);
    over_keys(p.v, p.value_depth, [&](int key, const Values<T> &v) {
        UNROLL for (int r = 0; r < rows; r++)
        {
            float weight = key < count ? scores[r][key] : 0;
            EACH_ELEMENT(i) held[r].at[i] += weight * v.at[i];
        }
    });
    int pitch = int(blockDim.x) * T::width;
    UNROLL for (int r = 0; r < rows; r++)
    {
        if (r >= own_rows)
            break;
        EACH_ELEMENT(i) sums[thread * T::width + i] = held[r].at[i];
        __syncthreads();
        if (thread < p.value_depth) {
            float sum = 0;
            for (int team = 0; team < teams; team++)
                sum += sums[team * pitch + thread];
            partial_of(r)[thread] = sum;
        }
        __syncthreads();
    }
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
        const float *partial = p.partials + (row * p.parts + part) * (p.value_depth + 2);
        float raised = fmaxf(highest, partial[p.value_depth]);
        float kept = __expf(highest - raised), added = __expf(partial[p.value_depth] - raised);
        total = kept * total + added * partial[p.value_depth + 1];
        sum = kept * sum + added * partial[channel];
        highest = raised;
    }
    store_element(row_at(p.result, own.batch, own.head, own.position) + channel * p.result.step_bytes,
                  p.result.dtype, total == 0 ? 0.0f : sum / total);
    if (channel == 0)
        p.log_sums[row] = total == 0 ? INFINITY : highest + logf(total);
}
