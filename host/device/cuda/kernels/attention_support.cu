/* What runs before and after other kernels of attention, for a mask or key lengths. */
#include "device/cuda/kernels/sight.cuh"

namespace {

DEVICE int64_t target_rows(const gh_cuda_fused_support &p)
{
    return p.shape[0] * p.shape[1] * p.shape[2];
}

DEVICE float &share_at(const gh_cuda_fused_support &p, const RowPlace &at)
{
    return *reinterpret_cast<float *>(row_at(p.shares, at.batch, at.head, at.position));
}

DEVICE void clear_row(const gh_cuda_fused_support &p, const RowPlace &at)
{
    char *row = row_at(p.target, at.batch, at.head, at.position);
    for (int64_t column = threadIdx.x; column < p.shape[3]; column += blockDim.x)
        store_element(row + column * p.target.step_bytes, p.target.dtype, 0.0f);
}

} // namespace

/* A thread for each sequence. */
KERNEL(attention_lengths, gh_cuda_fused_support)
{
    if (thread_number() < p.shape[0]) {
        p.key_lengths[thread_number()] = int32_t(length_of(p.sight, thread_number()));
        p.query_lengths[thread_number()] = int32_t(p.sight.queries);
    }
}

/* The rest have a team for each row of the target. */

/* Zeroes the rows of keys from each sequence's length on. */
KERNEL(attention_clear_keys, gh_cuda_fused_support)
{
    RowPlace at = row_place(team_number(), p.shape[1], p.shape[2]);
    if (team_number() < target_rows(p) && at.position >= length_of(p.sight, at.batch))
        clear_row(p, at);
}

/* Writes what to add to each score, for all that hides keys, and each row's share. A bias as low as
 * `absorbing` swallows the scores, and then the logsumexp's logarithm of the sum. So cuDNN's backward pass
 * finds a weight of 1 for each of the n highest, and the share that mends it is 1 / n. */
KERNEL(attention_bias, gh_cuda_fused_support)
{
    constexpr float absorbing = -0x1p28f;
    bool has_row = team_number() < target_rows(p);
    RowPlace at = row_place(has_row ? team_number() : 0, p.shape[1], p.shape[2]);
    int64_t first, last;
    gh_attention_span(&p.sight.attrs, at.position, p.sight.queries, length_of(p.sight, at.batch), &first,
                      &last);
    const char *mask_row = row_at(p.sight.mask, at.batch, at.head, at.position);
    char *row = row_at(p.target, at.batch, at.head, at.position);
    float highest = -INFINITY;
    int count = 0;
    for (int64_t key = threadIdx.x; has_row && key < p.shape[3]; key += blockDim.x) {
        float bias = key < first || key > last ? -INFINITY : under_mask(p.sight, mask_row, key, 0);
        store_element(row + key * p.target.step_bytes, p.target.dtype, bias);
        bias = bias == bias ? bias : 0; /* A NaN must reach the result. */
        count = bias > highest ? 1 : count + (bias == highest);
        highest = fmaxf(highest, bias);
    }
    float own = highest;
    highest = team_max(own);
    count = team_sum(own == highest ? count : 0);
    if (has_row && threadIdx.x == 0)
        share_at(p, at) = highest == -INFINITY ? 0 : highest <= absorbing ? 1.0f / float(count) : 1;
}

/* Overwrites what cuDNN, which leaves that open, gave the queries that see no key. */
KERNEL(attention_empty_rows, gh_cuda_fused_support)
{
    if (team_number() >= target_rows(p))
        return;
    RowPlace at = row_place(team_number(), p.shape[1], p.shape[2]);
    int64_t first, last;
    gh_attention_span(&p.sight.attrs, at.position, p.sight.queries, length_of(p.sight, at.batch), &first,
                      &last);
    if (last >= first && !(p.shares.data && share_at(p, at) == 0))
        return;
    clear_row(p, at);
    if (p.log_sums && threadIdx.x == 0)
        p.log_sums[team_number()] = INFINITY;
}
