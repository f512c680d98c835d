/* What goes with cuBLASLt: the softmax between attention's products, and a product for what it refuses. */
#include "device/cuda/kernels/teams.cuh"

namespace {

/* The team's row of scores, and the columns of it that its query sees. */
template <class T>
struct ScoreRow {
    const gh_cuda_scores &p;
    int64_t number, length, first, last;
    float *log_sum;

    MEMBER explicit ScoreRow(const gh_cuda_scores &work) : p(work), number(team_number())
    {
        length = number < p.rows ? p.length : 0;
        number = length ? number : 0;
        int64_t position = quotient(number, p.group), member = number - position * p.group;
        int64_t key_head = quotient(position, p.block_queries);
        int64_t query = p.first_query + position - key_head * p.block_queries;
        gh_attention_span(&p.attrs, query, p.queries, p.keys, &first, &last);
        first -= p.first_key;
        last -= p.first_key;
        log_sum = p.log_sums + (key_head * p.group + member) * p.queries + query;
    }

    MEMBER char *in(const gh_cuda_operand &operand) const
    {
        return operand.data + number * p.pitch * operand.step_bytes;
    }

    MEMBER SideBits<T> gather(const gh_cuda_operand &operand, int64_t column) const
    {
        bool is_seen = column <= last && column + T::width > first;
        return is_seen ? fetch_side<T>(operand, in(operand), column, T::width) : SideBits<T>{};
    }

    MEMBER Values<T> masked(const gh_cuda_operand &operand, const SideBits<T> &bits, int64_t column,
                            float hidden) const
    {
        Values<T> values = widen_side<T>(operand, bits);
        if (column < first || column + T::width - 1 > last)
            EACH_ELEMENT(i) values.at[i] = column + i >= first && column + i <= last ? values.at[i] : hidden;
        return values;
    }
};

template <class T>
DEVICE void attention_softmax(const gh_cuda_scores &p)
{
    ScoreRow<T> row(p);
    auto over_scores = [&](auto use) {
        each_team_pack<T, 2>(
            row.length, [&](int64_t column) { return row.gather(p.scores, column); },
            [&](int64_t column, int count, const SideBits<T> &bits) {
                use(column, count, row.masked(p.scores, bits, column, -INFINITY));
            });
    };
    ExponentialSum total;
    over_scores([&](int64_t, int, const Values<T> &scores) { total.add<T>(scores); });
    total.join_team();
    float share = 1 / total.sum;
    over_scores([&](int64_t column, int count, Values<T> scores) {
        EACH_ELEMENT(i) scores.at[i] = __expf(scores.at[i] - total.highest) * share;
        store<T>(p.weights, row.in(p.weights), column, count, scores);
    });
    if (threadIdx.x == 0 && row.length)
        *row.log_sum = total.highest + logf(total.sum);
}

/* Gives the weights again, and the gradient of the scores before their scale. */
template <class T>
DEVICE void attention_softmax_backward(const gh_cuda_scores &p)
{
    struct Inputs {
        SideBits<T> scores, grads;
    };
    ScoreRow<T> row(p);
    float log_sum = *row.log_sum, expected = 0;
    auto over_weights = [&](auto use) {
        each_team_pack<T, 1>(
            row.length,
            [&](int64_t column) {
                return Inputs{row.gather(p.scores, column), row.gather(p.score_grads, column)};
            },
            [&](int64_t column, int count, const Inputs &inputs) {
                Values<T> weights = row.masked(p.scores, inputs.scores, column, -INFINITY);
                EACH_ELEMENT(i) weights.at[i] = __expf(weights.at[i] - log_sum);
                use(column, count, weights, row.masked(p.score_grads, inputs.grads, column, 0));
            });
    };
    over_weights([&](int64_t, int, const Values<T> &weights, const Values<T> &grads) {
        EACH_ELEMENT(i) expected += weights.at[i] * grads.at[i];
    });
    expected = team_sum(expected);
    over_weights([&](int64_t column, int count, const Values<T> &weights, Values<T> grads) {
        EACH_ELEMENT(i) grads.at[i] = weights.at[i] * (grads.at[i] - expected);
        store<T>(p.weights, row.in(p.weights), column, count, weights);
        store<T>(p.weighted_grads, row.in(p.weighted_grads), column, count, grads);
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

PACKED_VARIANTS(attention_softmax, gh_cuda_scores, attention_softmax<T>(p))
PACKED_VARIANTS(attention_softmax_backward, gh_cuda_scores, attention_softmax_backward<T>(p))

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
