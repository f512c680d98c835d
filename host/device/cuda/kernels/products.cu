/* What goes with cuBLASLt: the softmax between attention's products, and a product for what it refuses. */
#define WANTED_BLOCKS 2
#include "device/cuda/kernels/sight.cuh"

namespace {

/* The team's row of scores, and the columns of it that its query sees. */
template <class T>
struct ScoreRow {
    const gh_cuda_scores &p;
    int64_t number, length, first, last;
    int64_t row; /* among the queries of all heads and sequences */
    const char *mask_row;

    MEMBER explicit ScoreRow(const gh_cuda_scores &work) : p(work), number(team_number())
    {
        length = number < p.rows ? p.length : 0;
        number = length ? number : 0;
        int64_t position = quotient(number, p.group), member = number - position * p.group;
        int64_t key_head = quotient(position, p.block_queries);
        int64_t query = p.first_query + position - key_head * p.block_queries;
        int64_t head = key_head * p.group + member, batch = quotient(head, p.sight.heads);
        gh_attention_span(&p.sight.attrs, query, p.sight.queries, length_of(p.sight, batch), &first, &last);
        first -= p.first_key;
        last -= p.first_key;
        row = head * p.sight.queries + query;
        mask_row = row_at(p.sight.mask, batch, head - batch * p.sight.heads, query);
    }

    MEMBER char *in(const gh_cuda_operand &operand) const
    {
        return operand.data + number * p.pitch * operand.step_bytes;
    }

    MEMBER typename T::Bits gather(const gh_cuda_operand &operand, int64_t column) const
    {
        bool is_seen = column <= last && column + T::width > first;
        return is_seen ? fetch<T>(operand, in(operand), column) : typename T::Bits{};
    }

    MEMBER Values<T> masked(const typename T::Bits &bits, int64_t column, float hidden) const
    {
        Values<T> values = widen<T>(bits);
        if (column < first || column + T::width - 1 > last)
            EACH_ELEMENT(i) values.at[i] = column + i >= first && column + i <= last ? values.at[i] : hidden;
        return values;
    }

    MEMBER Values<T> scores(const typename T::Bits &bits, int64_t column) const
    {
        Values<T> values = masked(bits, column, -INFINITY);
        if (p.sight.mask.data)
            EACH_ELEMENT(i)
        if (column + i >= first && column + i <= last)
            values.at[i] = under_mask(p.sight, mask_row, p.first_key + column + i, values.at[i]);
        return values;
    }

    /* The values times dropout's factors. A pack starts on a multiple of four keys. */
    MEMBER Values<T> dropped(Values<T> values, int64_t column) const
    {
        auto dropout = float(p.sight.attrs.dropout);
        UNROLL for (int i = 0; i < T::width; i += 4)
        {
            if (!p.seed)
                break;
            gh_philox_words words = gh_philox(*p.seed, row, (p.first_key + column + i) / 4);
            values.at[i] *= gh_attention_keep(words.w0, dropout);
            values.at[i + 1] *= gh_attention_keep(words.w1, dropout);
            values.at[i + 2] *= gh_attention_keep(words.w2, dropout);
            values.at[i + 3] *= gh_attention_keep(words.w3, dropout);
        }
        return values;
    }
};

template <class T>
DEVICE void attention_softmax(const gh_cuda_scores &p)
{
    ScoreRow<T> row(p);
    auto over_scores = [&](auto use) {
        each_team_pack<T>(
            row.length, [&](int64_t column) { return row.gather(p.scores, column); },
            [&](int64_t column, int count, const typename T::Bits &bits) {
                use(column, count, row.scores(bits, column));
            });
    };
    ExponentialSum total;
    over_scores([&](int64_t, int, const Values<T> &scores) { total.add<T>(scores); });
    total.join_team();
    float share = total.sum == 0 ? 0 : 1 / total.sum;
    over_scores([&](int64_t column, int count, Values<T> scores) {
        EACH_ELEMENT(i) scores.at[i] = __expf(scores.at[i] - total.highest) * share;
        store<T>(p.weights, row.in(p.weights), column, count, row.dropped(scores, column));
    });
    if (threadIdx.x == 0 && row.length)
        p.log_sums[row.row] = total.sum == 0 ? INFINITY : total.highest + logf(total.sum);
}

/* Gives the weights again, and the gradient of the scores before their scale. */
template <class T>
DEVICE void attention_softmax_backward(const gh_cuda_scores &p)
{
    struct Inputs {
        typename T::Bits scores, grads;
    };
    ScoreRow<T> row(p);
    float log_sum = p.log_sums[row.row], expected = 0, total = 0;
    auto over_weights = [&](auto use) {
        each_team_pack<T, 2>(
            row.length,
            [&](int64_t column) {
                return Inputs{row.gather(p.scores, column), row.gather(p.score_grads, column)};
            },
            [&](int64_t column, int count, const Inputs &inputs) {
                Values<T> weights = row.scores(inputs.scores, column);
                EACH_ELEMENT(i) weights.at[i] = __expf(weights.at[i] - log_sum);
                use(column, count, weights, row.dropped(row.masked(inputs.grads, column, 0), column));
            });
    };
    over_weights([&](int64_t, int, const Values<T> &weights, const Values<T> &grads) {
        EACH_ELEMENT(i) expected += weights.at[i] * grads.at[i];
        EACH_ELEMENT(i) total += weights.at[i];
    });
    /* The total is 1, unless a mask such as -1e9 on all keys has rounded the logsumexp. */
    total = team_sum(total);
    float share = total == 0 ? 0 : 1 / total;
    expected = share * team_sum(expected);
    over_weights([&](int64_t column, int count, Values<T> weights, Values<T> grads) {
        EACH_ELEMENT(i) weights.at[i] *= share;
        EACH_ELEMENT(i) grads.at[i] = weights.at[i] * (grads.at[i] - expected);
        store<T>(p.weights, row.in(p.weights), column, count, row.dropped(weights, column));
        store<T>(p.weighted_grads, row.in(p.weighted_grads), column, count, grads);
        if (p.mask_grad)
            EACH_ELEMENT(i)
        if (i < count)
            p.mask_grad[row.row * p.sight.keys + p.first_key + column + i] = grads.at[i];
    });
}

DEVICE char *element_of(const gh_cuda_matrices &matrices, int64_t batch, int64_t row, int64_t column)
{
    int64_t offset =
        batch * matrices.batch_stride + row * matrices.row_stride + column * matrices.column_stride;
    return matrices.data + offset * (matrices.dtype == GH_F32 ? 4 : 2);
}

DEVICE float value_of(const gh_cuda_matrices &matrices, int64_t batch, int64_t row, int64_t column)
{
    return load_element<float>(element_of(matrices, batch, row, column), matrices.dtype);
}

} // namespace

VARIANT(attention_softmax, vec4, gh_cuda_scores, attention_softmax<T>(p))
VARIANT(attention_softmax_backward, vec4, gh_cuda_scores, attention_softmax_backward<T>(p))

/* A block for each square tile of the results. It uses no tensor cores. */
KERNEL(product, gh_cuda_product)
{
    constexpr int tile = GH_CUDA_TILE;
    __shared__ float left[tile][tile], right[tile][tile];
    int64_t across = (p.n + tile - 1) / tile, down = (p.m + tile - 1) / tile,
            batch = blockIdx.x / (across * down);
    int64_t row = blockIdx.x / across % down * tile + threadIdx.y,
            column = blockIdx.x % across * tile + threadIdx.x;

    float sum = 0;
    for (int64_t first = 0; first < p.k; first += tile) {
        left[threadIdx.y][threadIdx.x] =
            row < p.m && first + threadIdx.x < p.k ? value_of(p.a, batch, row, first + threadIdx.x) : 0;
        right[threadIdx.y][threadIdx.x] =
            column < p.n && first + threadIdx.y < p.k ? value_of(p.b, batch, first + threadIdx.y, column) : 0;
        __syncthreads();
        UNROLL for (int i = 0; i < tile; i++) sum += left[threadIdx.y][i] * right[i][threadIdx.x];
        __syncthreads();
    }
    if (row < p.m && column < p.n)
        store_element(element_of(p.result, batch, row, column), p.result.dtype,
                      p.alpha * sum + (p.beta != 0 ? p.beta * value_of(p.c, batch, row, column) : 0));
}
