/* What the two forms of attention share: tiles for many queries, and a pass over the keys for a few. */
#pragma once
#include "device/cpu/kernels/kernel.hpp"

extern "C" {
#include "device/cpu/gemm.h"
}

namespace GH_ISA::attention {

enum { BATCH, HEAD, POSITION, CHANNEL };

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
    const gh_launch &launch;
    const gh_array &q, &k, &v;
    const gh_attention_attrs &attrs = launch.attrs.attention;
    const gh_array &mask = launch.inputs[GH_ATTENTION_MASK], &lengths = launch.inputs[GH_ATTENTION_LENGTHS];
    int64_t queries = q.shape[POSITION], keys = k.shape[POSITION], heads = q.shape[HEAD];
    int64_t group = heads / k.shape[HEAD], depth = q.shape[CHANNEL], value_depth = v.shape[CHANNEL];
    float scale = float(attrs.scale);

    int64_t given_length(int64_t batch) const
    {
        return lengths.data ? index_at(lengths, batch * lengths.stride[0]) : keys;
    }

    /* A length that is out of range counts as 0. */
    Span keys_seen_by(int64_t batch, Span rows) const
    {
        int64_t length = given_length(batch), first, last, unused;
        if (length <= 0 || length > keys)
            return {0, 0};
        gh_attention_span(&attrs, rows.first, queries, length, &first, &unused);
        gh_attention_span(&attrs, rows.end - 1, queries, length, &unused, &last);
        return {first, larger(first, last + 1)};
    }

    /* The places in a tile of the keys that one query sees. */
    Span places_seen_by(int64_t batch, int64_t query, Span tile) const
    {
        Span seen = keys_seen_by(batch, {query, query + 1});
        int64_t first = smaller(larger(seen.first, tile.first), tile.end) - tile.first;
        return {first, larger(smaller(seen.end, tile.end) - tile.first, first)};
    }

    /* Applies the mask to one query's scores, which are those of `some_keys`. */
    void apply_mask(int64_t batch, int64_t head, int64_t query, Span some_keys, float *scores,
                    float *buffer) const
    {
        if (!mask.data)
            return;
        const float *values =
            Head{mask, batch, head}.row(query).from(some_keys.first).read(some_keys.count(), buffer);
        bool selects = mask.dtype == GH_BOOL;
        each_vector(some_keys.count(), [=](auto at) {
            Vec value = at.get(values), score = at.get(scores);
            at.put(scores, selects ? (value != 0 ? score : splat(-infinity)) : score + value);
        });
    }

    int64_t row_number(int64_t batch, int64_t head, int64_t query) const
    {
        return (batch * heads + head) * queries + query;
    }
};

/* Writes a query's result, from its weighted sum of values and the sum of its weights exp(score - highest).
 */
inline void finish_row(const Problem &p, int64_t batch, int64_t head, int64_t query, float *sum,
                       float highest, float total)
{
    if (total == 0)
        fill(sum, p.value_depth, 0.0f);
    else
        scale_into(sum, sum, p.value_depth, 1 / total);
    Head{p.launch.outputs[0], batch, head}.write({query, query + 1}, sum);
    static_cast<float *>(p.launch.outputs[1].data)[p.row_number(batch, head, query)] =
        total == 0 ? infinity : highest + __builtin_logf(total);
}

/* Whether run_few_queries is the faster way. */
bool has_few_queries(const Problem &p);
gh_status run_few_queries(const Problem &p, const Context &context);

} // namespace GH_ISA::attention
