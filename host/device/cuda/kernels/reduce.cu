/* Reductions. Parts are cut at places that depend on the shape alone, so results repeat. */
#define WANTED_BLOCKS 2
#include "device/cuda/kernels/teams.cuh"

namespace {

/* All zero is a reducer that has seen nothing. */
template <class Value>
struct Sum {
    static constexpr bool is_relative = false;
    Value total;

    MEMBER void add(const gh_cuda_reduction &p, Value value, int64_t)
    {
        total += p.squares ? value * value : value;
    }
    MEMBER void merge(const gh_cuda_reduction &, const Sum &other) { total += other.total; }
    MEMBER Sum from_lane(int distance) const { return {exchanged(total, distance)}; }
    MEMBER void write(const gh_cuda_reduction &p, char *at) const
    {
        store_element(at, p.result.dtype, p.divisor == 1 ? total : Value(double(total) / p.divisor));
    }
};

/* Keeps the first extreme, or the first NaN. */
template <class Value>
struct Extreme {
    static constexpr bool is_relative = false;
    Value best;
    int64_t ordinal; /* the position, counted from 1 */

    MEMBER void add(const gh_cuda_reduction &p, Value value, int64_t position)
    {
        merge(p, {value, position + 1});
    }
    MEMBER void merge(const gh_cuda_reduction &p, const Extreme &other)
    {
        bool is_tie = other.best == best || (other.best != other.best && best != best);
        bool is_better =
            other.best != other.best || (p.seeks_largest ? other.best > best : other.best < best);
        if (other.ordinal && (!ordinal || (is_tie ? other.ordinal < ordinal : is_better)))
            *this = other;
    }
    MEMBER Extreme from_lane(int distance) const
    {
        return {exchanged(best, distance), exchanged(ordinal, distance)};
    }
    MEMBER void write(const gh_cuda_reduction &p, char *at) const
    {
        if (p.gives_position)
            store_element(at, GH_I64, ordinal - 1);
        else
            store_element(at, p.result.dtype, best);
    }
};
static_assert(sizeof(Extreme<int64_t>) <= GH_CUDA_PARTIAL_BYTES);

/* Adds up distances from a result's first element, and their squares, in f64. That element lies within the
 * values, so a large mean cancels nothing. */
template <class Value>
struct Variance {
    static constexpr bool is_relative = true;
    double sum, squares;

    MEMBER void add(const gh_cuda_reduction &, double distance, int64_t)
    {
        sum += distance;
        squares += distance * distance;
    }
    MEMBER void merge(const gh_cuda_reduction &, const Variance &other)
    {
        sum += other.sum;
        squares += other.squares;
    }
    MEMBER Variance from_lane(int distance) const
    {
        return {exchanged(sum, distance), exchanged(squares, distance)};
    }
    MEMBER void write(const gh_cuda_reduction &p, char *at) const
    {
        double spread = squares - sum * sum / p.count;
        store_element(at, p.result.dtype, Value((spread < 0 ? 0 : spread) / p.divisor));
    }
};
static_assert(sizeof(Variance<float>) <= GH_CUDA_PARTIAL_BYTES);

/* What a reducer is given for an element. */
template <class Reducer, class Value>
DEVICE auto term_of(Value value, Value first)
{
    if constexpr (Reducer::is_relative)
        return double(value) - first;
    else
        return value;
}

template <class Reducer>
DEVICE Reducer team_merge(const gh_cuda_reduction &p, Reducer own)
{
    return team_combine(
        own, [](const Reducer &reducer, int distance) { return reducer.from_lane(distance); },
        [&](Reducer a, const Reducer &b) {
            a.merge(p, b);
            return a;
        });
}

template <class Reducer>
DEVICE void deliver(const gh_cuda_reduction &p, const Reducer &reducer, int64_t result, int64_t part)
{
    if (p.parts > 1)
        static_cast<Reducer *>(p.partials)[part * p.results + result] = reducer;
    else
        reducer.write(p, p.result.data + result * p.result.step_bytes);
}

/* A team for each part of each result. A part is part_length packs. */
template <template <class> class Kind, class T>
DEVICE void reduce_along(const gh_cuda_reduction &p)
{
    int64_t result = quotient(team_number(), p.parts), part = team_number() - result * p.parts;
    bool has_work = result < p.results;
    const char *start = p.by_kept.data + offsets_of<1>(p.kept, &p.by_kept, has_work ? result : 0).bytes[0];
    int64_t row_packs = packs_in<T>(p.reduced.length), first = part * p.part_length;
    int64_t packs = has_work ? min(p.part_length, p.reduced.count * row_packs - first) : 0;

    struct Fetched {
        typename T::Bits bits;
        int64_t position;
        int count;
    };
    using Reducer = Kind<typename T::Value>;
    Reducer reducer{};
    typename T::Value origin = 0;
    if (Reducer::is_relative && packs > 0)
        origin = load_element<typename T::Value>(start, p.by_kept.dtype);
    each_team_pack<variants::any>(
        packs,
        [&](int64_t pack) {
            int64_t row = p.reduced.count > 1 ? quotient(first + pack, row_packs) : 0;
            int64_t column = (first + pack - row * row_packs) * T::width;
            return Fetched{
                fetch<T>(p.by_reduced, start + offsets_of<1>(p.reduced, &p.by_reduced, row).bytes[0], column),
                row * p.reduced.length + column, elements_at<T>(column, p.reduced.length)};
        },
        [&](int64_t, int, const Fetched &fetched) {
            Values<T> values = widen<T>(fetched.bits);
            EACH_ELEMENT(i)
            if (i < fetched.count)
                reducer.add(p, term_of<Reducer>(values.at[i], origin), fetched.position + i);
        });
    reducer = team_merge(p, reducer);
    if (has_work && threadIdx.x == 0)
        deliver(p, reducer, result, part);
}

/* A thread for each part of each pack of results. A part is part_length elements. */
template <template <class> class Kind, class T>
DEVICE void reduce_across(const gh_cuda_reduction &p)
{
    int64_t packs = p.kept.count * packs_in<T>(p.kept.length), part = quotient(thread_number(), packs);
    if (part >= p.parts)
        return;
    Place<1> place = place_of<T, 1>(p.kept, &p.by_kept, thread_number() - part * packs);
    int64_t end = min((part + 1) * p.part_length, p.reduced.count);

    using Reducer = Kind<typename T::Value>;
    Reducer reducers[T::width] = {};
    Values<T> origins{};
    if (Reducer::is_relative && end > 0)
        origins = widen<T>(fetch<T>(p.by_kept, place.rows[0], place.column));
    NO_UNROLL for (int64_t first = part * p.part_length; first < end; first += GH_CUDA_ROW_BATCH)
    {
        typename T::Bits bits[GH_CUDA_ROW_BATCH] = {};
        UNROLL for (int k = 0; k < GH_CUDA_ROW_BATCH; k++)
        {
            if (first + k < end)
                bits[k] = fetch<T>(
                    p.by_kept, place.rows[0] + offsets_of<1>(p.reduced, &p.by_reduced, first + k).bytes[0],
                    place.column);
        }
        UNROLL for (int k = 0; k < GH_CUDA_ROW_BATCH; k++)
        {
            Values<T> values = widen<T>(bits[k]);
            EACH_ELEMENT(i)
            if (first + k < end)
                reducers[i].add(p, term_of<Reducer>(values.at[i], origins.at[i]), first + k);
        }
    }
    EACH_ELEMENT(i)
    if (i < place.count)
        deliver(p, reducers[i], place.row * p.kept.length + place.column + i, part);
}

/* A team for each result. */
template <class Reducer>
DEVICE void finish(const gh_cuda_reduction &p)
{
    int64_t result = team_number();
    Reducer reducer{};
    each_team_pack<variants::any>(
        result < p.results ? p.parts : 0,
        [&](int64_t part) { return static_cast<const Reducer *>(p.partials)[part * p.results + result]; },
        [&](int64_t, int, const Reducer &partial) { reducer.merge(p, partial); });
    reducer = team_merge(p, reducer);
    if (result < p.results && threadIdx.x == 0)
        reducer.write(p, p.result.data + result * p.result.step_bytes);
}

} // namespace

ALL_VARIANTS(sum_along, gh_cuda_reduction, reduce_along<Sum, T>(p))
ALL_VARIANTS(sum_across, gh_cuda_reduction, reduce_across<Sum, T>(p))
ALL_VARIANTS(extreme_along, gh_cuda_reduction, reduce_along<Extreme, T>(p))
ALL_VARIANTS(extreme_across, gh_cuda_reduction, reduce_across<Extreme, T>(p))
FLOAT_VARIANTS(var_along, gh_cuda_reduction, reduce_along<Variance, T>(p))
FLOAT_VARIANTS(var_across, gh_cuda_reduction, reduce_across<Variance, T>(p))
VARIANT(var_finish, any, gh_cuda_reduction, finish<Variance<T::Value>>(p))
VARIANT(sum_finish, any, gh_cuda_reduction, finish<Sum<T::Value>>(p))
VARIANT(sum_finish, integers, gh_cuda_reduction, finish<Sum<T::Value>>(p))
VARIANT(extreme_finish, any, gh_cuda_reduction, finish<Extreme<T::Value>>(p))
VARIANT(extreme_finish, integers, gh_cuda_reduction, finish<Extreme<T::Value>>(p))
