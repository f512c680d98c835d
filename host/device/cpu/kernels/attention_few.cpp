/* Attention for a few queries, as in decoding, where the time goes to reading the keys and values.
 *
 * A task takes one part of one key head's keys, for all the queries that share the head. The parts lie at
 * fixed positions, so the result depends on neither the threads nor the room left in a cache. */
#include "device/cpu/kernels/attention.hpp"
#include "device/cpu/kernels/widening.hpp"

namespace GH_ISA::attention {
namespace {

constexpr int64_t part_keys = 64, most_rows = 16;

/* Rows to prefetch while other rows are multiplied, so that memory and arithmetic overlap. */
struct Ahead {
    const char *first = nullptr;
    int64_t pitch_bytes = 0, size_bytes = 0;

    Ahead() = default;
    Ahead(const Head &head, int64_t position)
        : first(head.row(position).data),
          pitch_bytes(head.array.stride[POSITION] * size_of(head.array.dtype)),
          size_bytes(head.channels() * size_of(head.array.dtype))
    {
    }

    void fetch(int64_t row) const
    {
        for (int64_t at = 0; at < size_bytes; at += 64)
            __builtin_prefetch(first + row * pitch_bytes + at);
    }
};

/* scores[i] = q . keys[i], where q is followed by zeros up to a whole vector. */
template <class Type>
void score(const float *q, Line keys, int64_t pitch_bytes, int64_t count, int64_t depth, float *scores,
           Ahead ahead)
{
    for (int64_t first = 0; first < count; first += 4) {
        const char *rows[4];
        for (int64_t i = 0; i < 4; i++) {
            rows[i] = keys.data + smaller(first + i, count - 1) * pitch_bytes;
            ahead.fetch(first + i);
        }
        Vec sums[4] = {};
        int64_t at = 0;
        for (; at + lanes <= depth; at += lanes)
            for (int64_t i = 0; i < 4; i++)
                sums[i] += WholeVector{at}.get(q) * Type::load(rows[i] + at * Type::size);
        for (int64_t i = 0; i < 4 && at < depth; i++)
            sums[i] += WholeVector{at}.get(q) * Type::load(rows[i] + at * Type::size, depth - at);
        _mm_storeu_ps(scores + first, lane_sums(sums[0], sums[1], sums[2], sums[3]));
    }
}

/* sum = weights @ values, written in whole vectors. */
template <class Type>
void mix(const float *weights, Line values, int64_t pitch_bytes, int64_t count, int64_t depth, float *sum)
{
    int64_t at = 0;
    for (; at + 4 * lanes <= depth; at += 4 * lanes) {
        Vec sums[4] = {};
        for (int64_t key = 0; key < count; key++)
            for (int64_t i = 0; i < 4; i++)
                sums[i] += weights[key] *
                           Type::load(values.data + key * pitch_bytes + (at + i * lanes) * Type::size);
        for (int64_t i = 0; i < 4; i++)
            WholeVector{at + i * lanes}.put(sum, sums[i]);
    }
    for (; at < depth; at += lanes) {
        Vec part{};
        for (int64_t key = 0; key < count; key++) {
            const char *row = values.data + key * pitch_bytes + at * Type::size;
            part += weights[key] * (at + lanes <= depth ? Type::load(row) : Type::load(row, depth - at));
        }
        WholeVector{at}.put(sum, part);
    }
}

struct Pass {
    const Problem &p;
    int64_t q_pitch = divide_up(p.depth, 16) * 16, sum_floats = divide_up(p.value_depth, 16) * 16;
    /* A partial result is the weighted sum, then the highest score and the total of the weights. */
    int64_t partial_floats = sum_floats + 16, parts = divide_up(p.keys, part_keys);
    int64_t rows = p.q.shape[BATCH] * p.heads * p.queries;
    float *scaled_q = nullptr, *partials = nullptr;

    float *partial(int64_t row, int64_t part) const
    {
        return partials + (row * parts + part) * partial_floats;
    }

    Span parts_of(int64_t batch) const
    {
        Span seen = p.keys_seen_by(batch, {0, p.queries});
        return {seen.first / part_keys, divide_up(seen.end, part_keys)};
    }

    template <class Body>
    void each_query(Body body) const
    {
        for (int64_t batch = 0; batch < p.q.shape[BATCH]; batch++)
            for (int64_t head = 0; head < p.heads; head++)
                for (int64_t query = 0; query < p.queries; query++)
                    body(batch, head, query, p.row_number(batch, head, query));
    }

    template <class Type>
    void run_part(int64_t batch, int64_t key_head, int64_t part) const
    {
        Head k{p.k, batch, key_head}, v{p.v, batch, key_head};
        Span tile{part * part_keys, smaller((part + 1) * part_keys, p.given_length(batch))};
        float scores[part_keys + 4], spare[part_keys];
        int64_t turn = 0;
        for (int64_t head = key_head * p.group; head < (key_head + 1) * p.group; head++) {
            for (int64_t query = 0; query < p.queries; query++) {
                int64_t row = p.row_number(batch, head, query);
                Span places = p.places_seen_by(batch, query, tile),
                     keys{tile.first + places.first, tile.first + places.end};
                Ahead ahead = turn == 0 ? Ahead{v, tile.first} : turn == 1 ? Ahead{k, tile.end} : Ahead{};
                turn++;
                score<Type>(scaled_q + row * q_pitch, k.row(keys.first), p.k.stride[POSITION] * Type::size,
                            keys.count(), p.depth, scores, ahead);
                p.apply_mask(batch, head, query, keys, scores, spare);
                float *sum = partial(row, part), highest = max_of(scores, keys.count());
                sum[sum_floats] = highest;
                sum[sum_floats + 1] =
                    exp_into(scores, scores, keys.count(), highest == -infinity ? 0 : highest);
                mix<Type>(scores, v.row(keys.first), p.v.stride[POSITION] * Type::size, keys.count(),
                          p.value_depth, sum);
            }
        }
    }

    void join_parts(int64_t batch, int64_t head, int64_t query, int64_t row) const
    {
        Span own = parts_of(batch);
        float highest = -infinity, total = 0, *sum = partial(row, own.first);
        for (int64_t part = own.first; part < own.end; part++)
            highest = larger(highest, partial(row, part)[sum_floats]);
        for (int64_t part = own.first; part < own.end; part++) {
            const float *other = partial(row, part);
            float factor = highest == -infinity ? 0 : __builtin_expf(other[sum_floats] - highest);
            total += factor * other[sum_floats + 1];
            for (int64_t i = 0; i < sum_floats; i += lanes) {
                WholeVector at{i};
                at.put(sum, factor * at.get(other) + (other == sum ? Vec{} : at.get(sum)));
            }
        }
        finish_row(p, batch, head, query, sum, highest, total);
    }
};

} // namespace

bool has_few_queries(const Problem &p)
{
    return (p.queries == 1 || p.group * p.queries <= most_rows) && p.attrs.dropout == 0 &&
           p.k.stride[CHANNEL] == 1 && p.v.stride[CHANNEL] == 1;
}

gh_status run_few_queries(const Problem &p, const Context &context)
{
    Pass pass{p};
    float *memory =
        take_scratch<float>(context, pass.rows * (pass.q_pitch + pass.parts * pass.partial_floats));
    if (!memory || context.is_dry)
        return memory ? GH_OK : GH_ERR_DEVICE_MEMORY;
    pass.scaled_q = memory;
    pass.partials = memory + pass.rows * pass.q_pitch;
    pass.each_query([&](int64_t batch, int64_t head, int64_t query, int64_t row) {
        float *q = pass.scaled_q + row * pass.q_pitch;
        Head{p.q, batch, head}.row(query).load(p.depth, q);
        scale_into(q, q, p.depth, p.scale);
        fill(q + p.depth, pass.q_pitch - p.depth, 0.0f);
    });

    int64_t key_heads = p.k.shape[HEAD], tasks = 0;
    for (int64_t batch = 0; batch < p.q.shape[BATCH]; batch++)
        tasks += key_heads * pass.parts_of(batch).count();
    int32_t threads = threads_for(context, tasks, part_keys * (p.depth + p.value_depth));
    share_out(threads, tasks, [&](int64_t begin, int64_t end, int32_t) {
        for (int64_t batch = 0, skipped = 0; batch < p.q.shape[BATCH] && skipped < end; batch++) {
            Span parts = pass.parts_of(batch);
            int64_t count = key_heads * parts.count();
            for (int64_t task = larger<int64_t>(begin - skipped, 0); task < smaller(end - skipped, count);
                 task++)
                with_stored(p.k.dtype, [&](auto type) {
                    pass.run_part<decltype(type)>(batch, task / parts.count(),
                                                  parts.first + task % parts.count());
                });
            skipped += count;
        }
    });
    pass.each_query([&](auto... place) { pass.join_parts(place...); });
    return GH_OK;
}

} // namespace GH_ISA::attention
