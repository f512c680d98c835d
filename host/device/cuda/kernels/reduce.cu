/* Reductions. Parts are cut at places that depend on the shape alone, so results repeat. */
#define WANTED_BLOCKS 2
#include "device/cuda/kernels/columns.cuh"

namespace {

/* All zero is a reducer that has seen nothing. Each is given its elements in order of position.
 * neutral(the first element of a pack, that of the result) gives a value whose addition changes nothing. */
template <class Value>
struct Sum {
    static constexpr bool is_relative = false;
    Value total;

    static MEMBER Value neutral(Value, Value) { return 0; }
    MEMBER void add(const gh_cuda_reduction &p, Value value, int64_t)
    {
        total += value * (p.squares ? value : 1);
    }
    MEMBER void merge(const gh_cuda_reduction &, const Sum &other) { total += other.total; }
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

    static MEMBER Value neutral(Value seen, Value) { return seen; }
    MEMBER void add(const gh_cuda_reduction &p, Value value, int64_t position)
    {
        bool is_no_better = p.seeks_largest ? value <= best : value >= best;
        if (!ordinal | (!is_no_better & (best == best))) {
            best = value;
            ordinal = position + 1;
        }
    }
    MEMBER void merge(const gh_cuda_reduction &p, const Extreme &other)
    {
        bool is_tie = other.best == best || (other.best != other.best && best != best);
        bool is_better =
            other.best != other.best || (p.seeks_largest ? other.best > best : other.best < best);
        if (other.ordinal && (!ordinal || (is_tie ? other.ordinal < ordinal : is_better)))
            *this = other;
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

    static MEMBER Value neutral(Value, Value first) { return first; }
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
DEVICE auto merger(const gh_cuda_reduction &p)
{
    return [&p](Reducer a, const Reducer &b) {
        a.merge(p, b);
        return a;
    };
}

template <class Reducer>
DEVICE Words<Reducer> &partial_of(const gh_cuda_reduction &p, int64_t result, int64_t part)
{
    return static_cast<Words<Reducer> *>(p.partials)[part * p.results + result];
}

template <class Reducer>
DEVICE void deliver(const gh_cuda_reduction &p, const Reducer &reducer, int64_t result, int64_t part)
{
    if (p.parts > 1)
        partial_of<Reducer>(p, result, part) = with_bytes_of<Words<Reducer>>(reducer);
    else
        reducer.write(p, p.result.data + result * p.result.step_bytes);
}

/* A team for each part of each result. A part is part_length packs. */
template <template <class> class Kind, class T>
DEVICE void reduce_along(const gh_cuda_reduction &p)
{
    int64_t result = quotient(team_number(), p.parts), part = team_number() - result * p.parts;
    bool has_work = result < p.results;
    const int64_t kept_bytes = offsets_of<1>(p.kept, &p.by_kept, result).bytes[0];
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
        origin = load_element<typename T::Value>(p.by_kept.data + kept_bytes, p.by_kept.dtype);
    each_team_pack<variants::any>(
        packs,
        [&](int64_t pack) {
            const Place<1> place = place_of<T, 1>(p.reduced, &p.by_reduced, first + pack);
            return Fetched{fetch<T>(p.by_reduced, place.rows[0] + kept_bytes, place.column),
                           place.row * p.reduced.length + place.column, place.count};
        },
        [&](int64_t, int, const Fetched &fetched) {
            Values<T> values = widen<T>(fetched.bits);
            values = padded<T>(values, fetched.count, Reducer::neutral(values.at[0], origin));
            EACH_ELEMENT(i) reducer.add(p, term_of<Reducer>(values.at[i], origin), fetched.position + i);
        });
    reducer = team_combine(reducer, merger<Reducer>(p));
    if (has_work && threadIdx.x == 0)
        deliver(p, reducer, result, part);
}

/* A column of threads for each part of each pack of results. A part is part_length elements. */
template <template <class> class Kind, class T>
DEVICE void reduce_across(const gh_cuda_reduction &p)
{
    const int64_t part = quotient(blockIdx.x, p.part_blocks), step = blockDim.y;
    const int64_t first_pack = (blockIdx.x - part * p.part_blocks) * blockDim.x;
    const Place<1> place = place_of<T, 1>(p.kept, &p.by_kept, first_pack + threadIdx.x);
    const int64_t end = place.count ? min((part + 1) * p.part_length, p.reduced.count) : 0;

    using Reducer = Kind<typename T::Value>;
    Reducer reducers[T::width] = {};
    Values<T> origins{};
    if (Reducer::is_relative && end > 0)
        origins = load<T>(p.by_kept, place.rows[0], place.column);
    NO_UNROLL for (int64_t first = part * p.part_length + threadIdx.y; first < end;
                   first += GH_CUDA_ROW_BATCH * step)
    {
        typename T::Bits bits[GH_CUDA_ROW_BATCH] = {};
        UNROLL for (int k = 0; k < GH_CUDA_ROW_BATCH; k++)
        {
            if (first + k * step < end)
                bits[k] = fetch<T>(p.by_kept,
                                   place.rows[0] +
                                       offsets_of<1>(p.reduced, &p.by_reduced, first + k * step).bytes[0],
                                   place.column);
        }
        UNROLL for (int k = 0; k < GH_CUDA_ROW_BATCH; k++)
        {
            Values<T> values = widen<T>(bits[k]);
            if (first + k * step < end)
                EACH_ELEMENT(i)
            reducers[i].add(p, term_of<Reducer>(values.at[i], origins.at[i]), first + k * step);
        }
    }
    merge_columns(reducers, merger<Reducer>(p), [&](int element, const Reducer &reducer) {
        const Place<1> its = place_of<T, 1>(p.kept, &p.by_kept, first_pack + element / T::width);
        if (element % T::width < its.count)
            deliver(p, reducer, its.row * p.kept.length + its.column + element % T::width, part);
    });
}

/* A column of threads for each result. */
template <class Reducer>
DEVICE void finish(const gh_cuda_reduction &p)
{
    const int64_t first = int64_t(blockIdx.x) * blockDim.x, own = first + threadIdx.x;
    const int64_t parts = own < p.results ? p.parts : 0;
    Reducer reducers[1] = {};
    _Pragma("unroll 4") for (int64_t part = threadIdx.y; part < parts; part += blockDim.y)
    {
        const Words<Reducer> partial = partial_of<Reducer>(p, own, part);
        reducers->merge(p, with_bytes_of<Reducer>(partial));
    }
    merge_columns(reducers, merger<Reducer>(p), [&](int column, const Reducer &reducer) {
        if (first + column < p.results)
            reducer.write(p, p.result.data + (first + column) * p.result.step_bytes);
    });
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
