/* Attention in tiles. Scores exist for one tile of queries and keys at a time, and tiles that the mask hides
 * wholly are never visited. The backward pass computes the weights again from each row's logsumexp. */
#include "device/cpu/kernels/attention.hpp"

namespace GH_ISA {
namespace {

using namespace attention;

constexpr int64_t query_tile = 64, key_tile = 256;
constexpr float coarse_log_sum = 128; /* From here on, its rounding alone is over 1e-5. */

gh_matrix transposed(gh_matrix matrix)
{
    return {matrix.data, matrix.column_stride, matrix.row_stride};
}

/* c = alpha * a @ b + beta * c */
gh_status multiply(int64_t m, int64_t n, int64_t k, float alpha, gh_matrix a, gh_matrix b, float beta,
                   gh_matrix c)
{
    gh_gemm gemm{GH_F32, m, n, k, a, b, c, alpha, beta, false};
    return gh_gemm_run_tile(&gemm);
}

/* Zeroes a row of a tile outside the visible places. */
void clear_around(Span visible, int64_t count, float *row)
{
    fill(row, visible.first, 0.0f);
    fill(row + visible.end, count - visible.end, 0.0f);
}

/* Dropout's factor for each of one query's keys. `buffer` has room for 8 more. */
const float *keep_factors(const Problem &p, int64_t row_number, Span keys, float *buffer)
{
    auto seed = uint64_t(index_at(p.launch.inputs[GH_ATTENTION_SEED], 0));
    auto dropout = float(p.attrs.dropout);
    int64_t first_block = keys.first / 4, blocks = divide_up(keys.end, 4) - first_block;
    for (int64_t i = 0; i < blocks; i++) {
        gh_philox_words words = gh_philox(seed, uint64_t(row_number), uint64_t(first_block + i));
        buffer[4 * i] = gh_attention_keep(words.w0, dropout);
        buffer[4 * i + 1] = gh_attention_keep(words.w1, dropout);
        buffer[4 * i + 2] = gh_attention_keep(words.w2, dropout);
        buffer[4 * i + 3] = gh_attention_keep(words.w3, dropout);
    }
    return buffer + keys.first % 4;
}

void multiply_by(float *values, const float *factors, int64_t count)
{
    each_vector(count, [=](auto at) { at.put(values, at.get(values) * at.get(factors)); });
}

void check_lengths(const Problem &p, const Context &context)
{
    for (int64_t batch = 0; p.lengths.data && !context.is_dry && batch < p.q.shape[BATCH]; batch++)
        if (p.given_length(batch) < 0 || p.given_length(batch) > p.keys)
            check_index(p.given_length(batch), GH_FAULT_KEY_LENGTH, p.launch, context);
}

struct Forward {
    const Problem &p;
    Arena arena;
    float *q_rows = arena.take(query_tile * p.depth), *k_rows = arena.take(key_tile * p.depth);
    float *v_rows = arena.take(key_tile * p.value_depth), *scores = arena.take(query_tile * key_tile);
    float *result = arena.take(query_tile * p.value_depth);
    float *highest = arena.take(query_tile), *total = arena.take(query_tile);
    float *spare = arena.take(key_tile + 8);

    /* Turns a row of scores into weights, and rescales what earlier tiles gave if the maximum has risen. */
    void weigh(int64_t row, float *seen, int64_t count) const
    {
        float new_highest = larger(highest[row], max_of(seen, count));
        float shift = new_highest == -infinity ? 0 : new_highest;
        if (total[row] != 0 && new_highest > highest[row]) {
            float correction = __builtin_expf(highest[row] - shift);
            total[row] *= correction;
            scale_into(result + row * p.value_depth, result + row * p.value_depth, p.value_depth, correction);
        }
        highest[row] = new_highest;
        total[row] += exp_into(seen, seen, count, shift);
    }

    gh_status run(int64_t batch, int64_t head, Span rows) const
    {
        gh_matrix q = Head{p.q, batch, head}.read(rows, q_rows), weights{scores, key_tile, 1};
        fill(highest, query_tile, -infinity);
        fill(total, query_tile, 0.0f);
        Span seen = p.keys_seen_by(batch, rows);
        for (int64_t first = seen.first; first < seen.end; first += key_tile) {
            Span tile{first, smaller(first + key_tile, seen.end)};
            gh_matrix k = Head{p.k, batch, head / p.group}.read(tile, k_rows);
            gh_matrix v = Head{p.v, batch, head / p.group}.read(tile, v_rows);
            GH_TRY(multiply(rows.count(), tile.count(), p.depth, p.scale, q, transposed(k), 0, weights));
            for (int64_t row = 0; row < rows.count(); row++) {
                int64_t query = rows.first + row;
                Span visible = p.places_seen_by(batch, query, tile),
                     keys{first + visible.first, first + visible.end};
                float *own = scores + row * key_tile + visible.first;
                clear_around(visible, tile.count(), scores + row * key_tile);
                p.apply_mask(batch, head, query, keys, own, spare);
                weigh(row, own, keys.count());
                if (p.attrs.dropout != 0)
                    multiply_by(own, keep_factors(p, p.row_number(batch, head, query), keys, spare),
                                keys.count());
            }
            GH_TRY(multiply(rows.count(), p.value_depth, tile.count(), 1, weights, v,
                            first == seen.first ? 0 : 1, {result, p.value_depth, 1}));
        }
        for (int64_t row = 0; row < rows.count(); row++)
            finish_row(p, batch, head, rows.first + row, result + row * p.value_depth, highest[row],
                       total[row]);
        return GH_OK;
    }
};

struct Backward {
    const Problem &p;
    Arena arena;
    float *q_rows = arena.take(query_tile * p.depth), *k_rows = arena.take(key_tile * p.depth);
    float *v_rows = arena.take(key_tile * p.value_depth), *grad_rows = arena.take(query_tile * p.value_depth);
    float *scores = arena.take(query_tile * key_tile), *score_grads = arena.take(query_tile * key_tile);
    float *result_row = arena.take(p.value_depth), *expected = arena.take(query_tile);
    float *q_grad = arena.take(query_tile * p.depth), *k_grad = arena.take(p.keys * p.depth);
    float *v_grad = arena.take(p.keys * p.value_depth);
    float *spare = arena.take(key_tile + 8), *shares = arena.take(query_tile);

    /* A mask such as -1e9 on all of a row's keys leaves a logsumexp that has lost the logarithm of the sum to
     * rounding. Such rows' weights are added up again, and `shares` scales them to a sum of 1. */
    gh_status find_shares(int64_t batch, int64_t head, Span rows, gh_matrix q) const
    {
        const float *log_sums =
            static_cast<const float *>(p.launch.inputs[5].data) + p.row_number(batch, head, rows.first);
        bool is_coarse = false;
        for (int64_t row = 0; row < rows.count() && p.mask.data; row++)
            is_coarse |= log_sums[row] < -coarse_log_sum;
        fill(shares, query_tile, is_coarse ? 0.0f : 1.0f);
        if (!is_coarse)
            return GH_OK;
        Span seen = p.keys_seen_by(batch, rows);
        for (int64_t first = seen.first; first < seen.end; first += key_tile) {
            Span tile{first, smaller(first + key_tile, seen.end)};
            gh_matrix k = Head{p.k, batch, head / p.group}.read(tile, k_rows);
            GH_TRY(multiply(rows.count(), tile.count(), p.depth, p.scale, q, transposed(k), 0,
                            {scores, key_tile, 1}));
            for (int64_t row = 0; row < rows.count(); row++) {
                Span visible = p.places_seen_by(batch, rows.first + row, tile);
                float *own = scores + row * key_tile + visible.first;
                p.apply_mask(batch, head, rows.first + row, {first + visible.first, first + visible.end}, own,
                             spare);
                shares[row] += exp_into(own, own, visible.count(), log_sums[row]);
            }
        }
        for (int64_t row = 0; row < rows.count(); row++)
            shares[row] = shares[row] == 0 ? 0 : 1 / shares[row];
        return GH_OK;
    }

    /* Turns a row of scores into the weights that met the values, and their gradients into the scores'. */
    void differentiate(int64_t batch, int64_t head, int64_t query, int64_t row, Span tile) const
    {
        int64_t number = p.row_number(batch, head, query);
        float log_sum = static_cast<const float *>(p.launch.inputs[5].data)[number], mean = expected[row],
              share = shares[row];
        Span visible = p.places_seen_by(batch, query, tile),
             keys{tile.first + visible.first, tile.first + visible.end};
        clear_around(visible, tile.count(), scores + row * key_tile);
        clear_around(visible, tile.count(), score_grads + row * key_tile);
        float *weights = scores + row * key_tile + visible.first,
              *grads = score_grads + row * key_tile + visible.first;
        p.apply_mask(batch, head, query, keys, weights, spare);
        const float *factors = p.attrs.dropout != 0 ? keep_factors(p, number, keys, spare) : nullptr;
        if (factors)
            multiply_by(grads, factors, keys.count());
        each_vector(keys.count(), [=](auto at) {
            Vec weight = share * exp_weight(at.get(weights) - log_sum);
            at.put(weights, weight);
            at.put(grads, weight * (at.get(grads) - mean));
        });
        if (factors)
            multiply_by(weights, factors, keys.count());
        if (p.attrs.wants_mask_grad)
            Head{p.launch.outputs[3], batch, head}.row(query).from(keys.first).store(keys.count(), grads);
    }

    gh_status run_rows(const gh_launch &launch, int64_t batch, int64_t head, Span rows) const
    {
        gh_matrix q = Head{p.q, batch, head}.read(rows, q_rows);
        gh_matrix grad = Head{launch.inputs[0], batch, head}.read(rows, grad_rows);
        gh_matrix weights{scores, key_tile, 1}, grads{score_grads, key_tile, 1};
        if (p.attrs.wants_mask_grad)
            fill(static_cast<float *>(launch.outputs[3].data) +
                     p.row_number(batch, head, rows.first) * p.keys,
                 rows.count() * p.keys, 0.0f);
        for (int64_t row = 0; row < rows.count(); row++) {
            const float *y =
                Head{launch.inputs[4], batch, head}.row(rows.first + row).read(p.value_depth, result_row);
            const float *g = static_cast<float *>(grad.data) + row * grad.row_stride;
            expected[row] = float(sum_over(p.value_depth, [=](auto at) { return at.get(g) * at.get(y); }));
        }

        GH_TRY(find_shares(batch, head, rows, q));
        Span seen = p.keys_seen_by(batch, rows);
        for (int64_t first = seen.first; first < seen.end; first += key_tile) {
            Span tile{first, smaller(first + key_tile, seen.end)};
            int64_t m = rows.count(), n = tile.count();
            gh_matrix k = Head{p.k, batch, head / p.group}.read(tile, k_rows);
            gh_matrix v = Head{p.v, batch, head / p.group}.read(tile, v_rows);
            GH_TRY(multiply(m, n, p.depth, p.scale, q, transposed(k), 0, weights));
            GH_TRY(multiply(m, n, p.value_depth, 1, grad, transposed(v), 0, grads));
            for (int64_t row = 0; row < m; row++)
                differentiate(batch, head, rows.first + row, row, tile);
            GH_TRY(multiply(n, p.value_depth, m, 1, transposed(weights), grad, 1,
                            {v_grad + first * p.value_depth, p.value_depth, 1}));
            GH_TRY(multiply(n, p.depth, m, p.scale, transposed(grads), q, 1,
                            {k_grad + first * p.depth, p.depth, 1}));
            GH_TRY(multiply(m, p.depth, n, p.scale, grads, k, first == seen.first ? 0 : 1,
                            {q_grad, p.depth, 1}));
        }
        if (seen.count() == 0)
            fill(q_grad, rows.count() * p.depth, 0.0f);
        Head{launch.outputs[0], batch, head}.write(rows, q_grad);
        return GH_OK;
    }

    /* One task has all the query heads of a key head, so that no two threads add to one gradient. */
    gh_status run(const gh_launch &launch, int64_t batch, int64_t key_head) const
    {
        fill(k_grad, p.keys * p.depth, 0.0f);
        fill(v_grad, p.keys * p.value_depth, 0.0f);
        for (int64_t head = key_head * p.group; head < (key_head + 1) * p.group; head++)
            for (int64_t first = 0; first < p.queries; first += query_tile)
                GH_TRY(run_rows(launch, batch, head, {first, smaller(first + query_tile, p.queries)}));
        Head{launch.outputs[1], batch, key_head}.write({0, p.keys}, k_grad);
        Head{launch.outputs[2], batch, key_head}.write({0, p.keys}, v_grad);
        return GH_OK;
    }
};

/* Calls task(worker, number) with a Forward or Backward that has its thread's scratch memory. */
template <class Worker, class Task>
gh_status run_workers(const Problem &problem, int64_t tasks, const Context &context, Task task)
{
    int64_t scores = gh_array_count(&problem.q, BATCH, CHANNEL) * problem.keys;
    int32_t threads = threads_for(context, tasks, 4 * scores / tasks);
    int64_t floats = Worker{problem, {nullptr}}.arena.used;
    float *memory = take_scratch<float>(context, threads * floats);
    if (!memory || context.is_dry)
        return memory ? GH_OK : GH_ERR_DEVICE_MEMORY;
    return run_tasks(threads, tasks, [&](int64_t number, int32_t thread) {
        return task(Worker{problem, {memory + thread * floats}}, number);
    });
}

} // namespace

gh_status run_attention(const gh_launch &launch, const Context &context)
{
    Problem p{launch, launch.inputs[0], launch.inputs[1], launch.inputs[2]};
    check_lengths(p, context);
    if (has_few_queries(p))
        return run_few_queries(p, context);
    int64_t tiles = divide_up(p.queries, query_tile), tasks = p.q.shape[BATCH] * p.heads * tiles;
    return run_workers<Forward>(p, tasks, context, [&](const Forward &worker, int64_t task) {
        int64_t first = (tiles - 1 - task % tiles) * query_tile, head = task / tiles; /* Long rows first. */
        return worker.run(head / p.heads, head % p.heads, {first, smaller(first + query_tile, p.queries)});
    });
}

gh_status run_attention_backward(const gh_launch &launch, const Context &context)
{
    Problem p{launch, launch.inputs[1], launch.inputs[2], launch.inputs[3]};
    check_lengths(p, context);
    int64_t key_heads = p.k.shape[HEAD];
    return run_workers<Backward>(p, p.q.shape[BATCH] * key_heads, context,
                                 [&](const Backward &worker, int64_t task) {
                                     return worker.run(launch, task / key_heads, task % key_heads);
                                 });
}

} // namespace GH_ISA
