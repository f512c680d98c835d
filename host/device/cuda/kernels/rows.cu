/* Softmax and the norms. */
#include "device/cuda/kernels/teams.cuh"

namespace {

enum { RESULT, X, OTHER, ADDEND, OPERANDS };

/* Passes over the team's row. */
template <class T>
struct Passes {
    const gh_cuda_row_work &p;
    TeamRow<OPERANDS> row;

    MEMBER explicit Passes(const gh_cuda_row_work &work)
        : p(work), row(team_row<OPERANDS>(work.rows, work.operands))
    {
    }

    /* Calls use(column, count, x's values). */
    template <class Use>
    MEMBER void over_x(Use use) const
    {
        each_team_pack<T>(
            row.length, [&](int64_t column) { return fetch<T>(p.operands[X], row.rows[X], column); },
            [&](int64_t column, int count, typename T::Bits bits) { use(column, count, widen<T>(bits)); });
    }

    /* Calls use(column, count, x's values, the other input's values). */
    template <class Use>
    MEMBER void over_both(Use use) const
    {
        each_team_pack<T, GH_CUDA_ROW_BATCH / 2>(
            row.length,
            [&](int64_t column) {
                return SideBits<T>{fetch<T>(p.operands[X], row.rows[X], column),
                                   fetch<T>(p.operands[OTHER], row.rows[OTHER], column)};
            },
            [&](int64_t column, int count, const SideBits<T> &bits) {
                use(column, count, widen<T>(bits.low), widen<T>(bits.high));
            });
    }

    MEMBER void write(int64_t column, int count, const Values<T> &values) const
    {
        store_side<T>(p.operands[RESULT], row.rows[RESULT], column, count, values);
    }

    MEMBER float team_mean(float own_sum) const { return team_sum(own_sum) / float(p.rows.length); }

    MEMBER float mean_of_x() const
    {
        float sum = 0;
        over_x([&](int64_t, int count, const Values<T> &x) {
            EACH_ELEMENT(i) sum += i < count ? x.at[i] : 0;
        });
        return team_mean(sum);
    }

    MEMBER Values<T> weighted(Values<T> values, int64_t column, int count) const
    {
        if (p.weight.data) {
            Values<T> weight = load_side<T>(p.weight, p.weight.data, column, count);
            EACH_ELEMENT(i) values.at[i] *= weight.at[i];
        }
        return values;
    }
};

template <class T, bool takes_log>
DEVICE void softmax(const gh_cuda_row_work &p)
{
    Passes<T> passes(p);
    ExponentialSum total;
    passes.over_x(
        [&](int64_t, int count, const Values<T> &x) { total.add<T>(padded<T>(x, count, -INFINITY)); });
    total.join_team();
    float term = takes_log ? logf(total.sum) : 1 / total.sum;
    passes.over_x([&](int64_t column, int count, Values<T> x) {
        EACH_ELEMENT(i)
        x.at[i] = takes_log ? x.at[i] - total.highest - term : __expf(x.at[i] - total.highest) * term;
        passes.write(column, count, x);
    });
}

template <class T>
DEVICE void softmax_backward(const gh_cuda_row_work &p)
{
    Passes<T> passes(p);
    float expected = 0;
    passes.over_both([&](int64_t, int count, const Values<T> &grad, const Values<T> &y) {
        EACH_ELEMENT(i) expected += i < count ? grad.at[i] * y.at[i] : 0;
    });
    expected = team_sum(expected);
    passes.over_both([&](int64_t column, int count, Values<T> grad, const Values<T> &y) {
        EACH_ELEMENT(i) grad.at[i] = y.at[i] * (grad.at[i] - expected);
        passes.write(column, count, grad);
    });
}

template <class T, bool is_centred>
DEVICE void norm(const gh_cuda_row_work &p)
{
    Passes<T> passes(p);
    float mean = is_centred ? passes.mean_of_x() : 0, energy = 0;
    passes.over_x([&](int64_t, int count, Values<T> x) {
        x = padded<T>(x, count, mean);
        EACH_ELEMENT(i) energy += (x.at[i] - mean) * (x.at[i] - mean);
    });
    float scale = 1 / sqrtf(passes.team_mean(energy) + p.eps);
    passes.over_x([&](int64_t column, int count, Values<T> x) {
        EACH_ELEMENT(i) x.at[i] = (x.at[i] - mean) * scale;
        x = passes.weighted(x, column, count);
        if (is_centred && p.bias.data) {
            Values<T> bias = load_side<T>(p.bias, p.bias.data, column, count);
            EACH_ELEMENT(i) x.at[i] += bias.at[i];
        }
        passes.write(column, count, x);
    });
}

template <class T, bool is_centred>
DEVICE void norm_backward(const gh_cuda_row_work &p)
{
    Passes<T> passes(p);
    float mean = is_centred ? passes.mean_of_x() : 0, energy = 0, shift = 0, slope = 0;
    passes.over_both([&](int64_t column, int count, Values<T> x, Values<T> grad) {
        x = padded<T>(x, count, mean);
        grad = padded<T>(passes.weighted(grad, column, count), count, 0);
        EACH_ELEMENT(i)
        {
            energy += (x.at[i] - mean) * (x.at[i] - mean);
            shift += grad.at[i];
            slope += grad.at[i] * (x.at[i] - mean);
        }
    });
    float scale = 1 / sqrtf(passes.team_mean(energy) + p.eps);
    shift = is_centred ? passes.team_mean(shift) : 0;
    slope = passes.team_mean(slope) * scale;
    passes.over_both([&](int64_t column, int count, const Values<T> &x, Values<T> grad) {
        Values<T> total{};
        if (p.operands[ADDEND].data)
            total = widen<T>(fetch<T>(p.operands[ADDEND], passes.row.rows[ADDEND], column));
        grad = passes.weighted(grad, column, count);
        EACH_ELEMENT(i) total.at[i] += (grad.at[i] - shift - (x.at[i] - mean) * scale * slope) * scale;
        passes.write(column, count, total);
    });
}

} // namespace

FLOAT_VARIANTS(softmax, gh_cuda_row_work, softmax<T, false>(p))
FLOAT_VARIANTS(log_softmax, gh_cuda_row_work, softmax<T, true>(p))
FLOAT_VARIANTS(softmax_backward, gh_cuda_row_work, softmax_backward<T>(p))
FLOAT_VARIANTS(layer_norm, gh_cuda_row_work, norm<T, true>(p))
FLOAT_VARIANTS(rms_norm, gh_cuda_row_work, norm<T, false>(p))
FLOAT_VARIANTS(layer_norm_backward, gh_cuda_row_work, norm_backward<T, true>(p))
FLOAT_VARIANTS(rms_norm_backward, gh_cuda_row_work, norm_backward<T, false>(p))
