/* Attention in tiles. Scores exist for one tile of queries and keys at a time, and tiles that the mask hides
 * wholly are never visited. The backward pass computes the weights again from each row's logsumexp. */
#include "device/cpu/kernels/kernel.hpp"

extern "C" {
#include "device/cpu/gemm.h"
}

namespace GH_ISA {
namespace {

enum { BATCH, HEAD, POSITION, CHANNEL };
constexpr int64_t query_tile = 64, key_tile = 256;

/* Positions from `first` up to `end`. */
struct Span {
    int64_t first, end;
    int64_t count() const { return end - first; }
};

/* One head of one batch row. */
struct Head {
    const gh_array &array;
    int64_t batch, head;

    int64_t channels() const { return array.shape[CHANNEL]; }
    Line row(int64_t position) const
    {
        const int64_t *stride = array.stride;
        return line_at(array, batch * stride[BATCH] + head * stride[HEAD] + position * stride[POSITION],
                       stride[CHANNEL]);
    }

    /* The rows as an f32 matrix, where they lie if possible and otherwise in `buffer`. */
    gh_matrix read(Span rows, float *buffer) const
    {
        if (row(rows.first).is_direct<float>() && array.stride[POSITION] >= channels())
            return {row(rows.first).data, array.stride[POSITION], 1};
        for (int64_t i = 0; i < rows.count(); i++)
            row(rows.first + i).load(channels(), buffer + i * channels());
        return {buffer, channels(), 1};
    }

    void write(Span rows, const float *values) const
    {
        for (int64_t i = 0; i < rows.count(); i++)
            row(rows.first + i).store(channels(), values + i * channels());
    }
};

gh_matrix transposed(gh_matrix matrix)
{
    return {matrix.data, matrix.column_stride, matrix.row_stride};
}

/* c = alpha * a @ b + beta * c */
gh_status multiply(int64_t m, int64_t n, int64_t k, float alpha, gh_matrix a, gh_matrix b, float beta,
                   gh_matrix c)
{
    gh_gemm gemm{GH_F32, m, n, k, a, b, c, alpha, beta};
    return gh_gemm_run_tile(&gemm);
}

/* Hands out one thread's scratch memory; with no memory, it only adds up the sizes. */
struct Arena {
    float *memory;
    int64_t used = 0;
    float *take(int64_t count)
    {
        float *taken = memory ? memory + used : nullptr;
        used += divide_up(count, 16) * 16;
        return taken;
    }
};

struct Problem {
    const gh_attention_attrs &attrs;
    const gh_array &q, &k, &v;
    int64_t queries = q.shape[POSITION], keys = k.shape[POSITION], heads = q.shape[HEAD];
    int64_t group = heads / k.shape[HEAD], depth = q.shape[CHANNEL], value_depth = v.shape[CHANNEL];
    float scale = float(attrs.scale);

    Span keys_seen_by(Span rows) const
    {
        int64_t first, last, unused;
        gh_attention_span(&attrs, rows.first, queries, keys, &first, &unused);
        gh_attention_span(&attrs, rows.end - 1, queries, keys, &unused, &last);
        return {first, last + 1};
    }

    /* Zeroes the scores of one query that the mask hides, and gives the others' places in the tile. */
    Span mask(int64_t query, Span tile, float *scores) const
    {
        Span seen = keys_seen_by({query, query + 1});
        int64_t first = smaller(larger(seen.first, tile.first), tile.end) - tile.first;
        int64_t end = larger(smaller(seen.end, tile.end) - tile.first, first);
        fill(scores, first, 0.0f);
        fill(scores + end, tile.count() - end, 0.0f);
        return {first, end};
    }
};

struct Forward {
    const Problem &p;
    Arena arena;
    float *q_rows = arena.take(query_tile * p.depth), *k_rows = arena.take(key_tile * p.depth);
    float *v_rows = arena.take(key_tile * p.value_depth), *scores = arena.take(query_tile * key_tile);
    float *result = arena.take(query_tile * p.value_depth);
    float *highest = arena.take(query_tile), *total = arena.take(query_tile);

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

    gh_status run(const gh_launch &launch, int64_t batch, int64_t head, Span rows) const
    {
        gh_matrix q = Head{p.q, batch, head}.read(rows, q_rows), weights{scores, key_tile, 1};
        fill(highest, query_tile, -infinity);
        fill(total, query_tile, 0.0f);
        Span seen = p.keys_seen_by(rows);
        for (int64_t first = seen.first; first < seen.end; first += key_tile) {
            Span tile{first, smaller(first + key_tile, seen.end)};
            gh_matrix k = Head{p.k, batch, head / p.group}.read(tile, k_rows);
            gh_matrix v = Head{p.v, batch, head / p.group}.read(tile, v_rows);
            GH_TRY(multiply(rows.count(), tile.count(), p.depth, p.scale, q, transposed(k), 0, weights));
            for (int64_t row = 0; row < rows.count(); row++) {
                Span visible = p.mask(rows.first + row, tile, scores + row * key_tile);
                weigh(row, scores + row * key_tile + visible.first, visible.count());
            }
            GH_TRY(multiply(rows.count(), p.value_depth, tile.count(), 1, weights, v,
                            first == seen.first ? 0 : 1, {result, p.value_depth, 1}));
        }

        float *log_sums = static_cast<float *>(launch.outputs[1].data) + (batch * p.heads + head) * p.queries;
        for (int64_t row = 0; row < rows.count(); row++) {
            scale_into(result + row * p.value_depth, result + row * p.value_depth, p.value_depth,
                       1 / total[row]);
            log_sums[rows.first + row] = highest[row] + __builtin_logf(total[row]);
        }
        Head{launch.outputs[0], batch, head}.write(rows, result);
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

    void differentiate(int64_t query, int64_t row, Span tile, float log_sum) const
    {
        float *weights = scores + row * key_tile, *grads = score_grads + row * key_tile, mean = expected[row];
        Span visible = p.mask(query, tile, weights);
        p.mask(query, tile, grads);
        each_vector(visible.first, visible.end, [=](auto at) {
            Vec weight = exp_weight(at.get(weights) - log_sum);
            at.put(weights, weight);
            at.put(grads, weight * (at.get(grads) - mean));
        });
    }

    gh_status run_rows(const gh_launch &launch, int64_t batch, int64_t head, Span rows) const
    {
        gh_matrix q = Head{p.q, batch, head}.read(rows, q_rows);
        gh_matrix grad = Head{launch.inputs[0], batch, head}.read(rows, grad_rows);
        gh_matrix weights{scores, key_tile, 1}, grads{score_grads, key_tile, 1};
        const float *log_sums =
            static_cast<float *>(launch.inputs[5].data) + (batch * p.heads + head) * p.queries;
        for (int64_t row = 0; row < rows.count(); row++) {
            const float *y =
                Head{launch.inputs[4], batch, head}.row(rows.first + row).read(p.value_depth, result_row);
            const float *g = static_cast<float *>(grad.data) + row * grad.row_stride;
            expected[row] = float(sum_over(p.value_depth, [=](auto at) { return at.get(g) * at.get(y); }));
        }

        Span seen = p.keys_seen_by(rows);
        for (int64_t first = seen.first; first < seen.end; first += key_tile) {
            Span tile{first, smaller(first + key_tile, seen.end)};
            int64_t m = rows.count(), n = tile.count();
            gh_matrix k = Head{p.k, batch, head / p.group}.read(tile, k_rows);
            gh_matrix v = Head{p.v, batch, head / p.group}.read(tile, v_rows);
            GH_TRY(multiply(m, n, p.depth, p.scale, q, transposed(k), 0, weights));
            GH_TRY(multiply(m, n, p.value_depth, 1, grad, transposed(v), 0, grads));
            for (int64_t row = 0; row < m; row++)
                differentiate(rows.first + row, row, tile, log_sums[rows.first + row]);
            GH_TRY(multiply(n, p.value_depth, m, 1, transposed(weights), grad, 1,
                            {v_grad + first * p.value_depth, p.value_depth, 1}));
            GH_TRY(multiply(n, p.depth, m, p.scale, transposed(grads), q, 1,
                            {k_grad + first * p.depth, p.depth, 1}));
            GH_TRY(multiply(m, p.depth, n, p.scale, grads, k, first == seen.first ? 0 : 1,
                            {q_grad, p.depth, 1}));
        }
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
    Problem p{launch.attrs.attention, launch.inputs[0], launch.inputs[1], launch.inputs[2]};
    int64_t tiles = divide_up(p.queries, query_tile), tasks = p.q.shape[BATCH] * p.heads * tiles;
    return run_workers<Forward>(p, tasks, context, [&](const Forward &worker, int64_t task) {
        int64_t first = (tiles - 1 - task % tiles) * query_tile, head = task / tiles; /* Long rows first. */
        return worker.run(launch, head / p.heads, head % p.heads,
                          {first, smaller(first + query_tile, p.queries)});
    });
}

gh_status run_attention_backward(const gh_launch &launch, const Context &context)
{
    Problem p{launch.attrs.attention, launch.inputs[1], launch.inputs[2], launch.inputs[3]};
    int64_t key_heads = p.k.shape[HEAD];
    return run_workers<Backward>(p, p.q.shape[BATCH] * key_heads, context,
                                 [&](const Backward &worker, int64_t task) {
                                     return worker.run(launch, task / key_heads, task % key_heads);
                                 });
}

} // namespace GH_ISA
