/* Softmax and the norms. */
#define WANTED_BLOCKS 3
#include "device/cuda/kernels/teams.cuh"

namespace {

enum { RESULT, X, OTHER, ADDEND, OPERANDS };

/* Passes over the team's row: over x, or with `has_other` also over the other input times the weight.
 * Elements past the row's end are 0. A row that is one batch for each thread is read once, and stays in
 * registers. */
template <class T, bool has_other>
struct Passes {
    static constexpr int batch =
        T::width == 1 ? GH_CUDA_ROW_BATCH : GH_CUDA_HELD_ELEMENTS / T::width / (1 + has_other);

    const gh_cuda_row_work &p;
    TeamRow<OPERANDS> row;
    Values<T> x[batch] = {}, other[batch] = {};
    bool is_held = false;

    MEMBER explicit Passes(const gh_cuda_row_work &work)
        : p(work), row(team_row<OPERANDS>(work.rows, work.operands))
    {
    }

    MEMBER void read(const TeamBatch<T, batch> &own)
    {
        typename T::Bits x_bits[batch], other_bits[batch];
        UNROLL for (int k = 0; k < batch; k++)
        {
            x_bits[k] = blank<T>(p.operands[X]);
            other_bits[k] = blank<T>(p.operands[OTHER]);
        }
        own.each([&](int k, int64_t column, int) {
            x_bits[k] = fetch<T>(p.operands[X], row.rows[X], column);
            if (has_other)
                other_bits[k] = fetch<T>(p.operands[OTHER], row.rows[OTHER], column);
        });
        UNROLL for (int k = 0; k < batch; k++) /* All are set, so that the last batch's registers are free. */
        {
            x[k] = widen<T>(x_bits[k]);
            other[k] = has_other ? widen<T>(other_bits[k]) : Values<T>{};
        }
        own.each([&](int k, int64_t column, int count) {
            x[k] = padded<T>(x[k], count, 0);
            if (has_other)
                other[k] = padded<T>(weighted(other[k], column), count, 0);
        });
    }

    /* Calls use(column, count, x's values, the other's). */
    template <class Use>
    MEMBER void pass(Use use)
    {
        each_team_batch<T, batch>(row.length, [&](const TeamBatch<T, batch> &own) {
            if (!is_held)
                read(own);
            own.each([&](int k, int64_t column, int count) { use(column, count, x[k], other[k]); });
        });
        is_held = row.length <= batch * T::width * blockDim.x;
    }

    MEMBER void write(int64_t column, int count, const Values<T> &values) const
    {
        store<T>(p.operands[RESULT], row.rows[RESULT], column, count, values);
    }

    MEMBER float team_mean(float own_sum) const { return team_sum(own_sum) / float(p.rows.length); }

    MEMBER float mean_of_x()
    {
        float sum = 0;
        pass([&](int64_t, int, const Values<T> &values, const auto &) {
            EACH_ELEMENT(i) sum += values.at[i];
        });
        return team_mean(sum);
    }

    MEMBER Values<T> weighted(Values<T> values, int64_t column) const
    {
        if (p.weight.data) {
            Values<T> weight = load<T>(p.weight, p.weight.data, column);
            EACH_ELEMENT(i) values.at[i] *= weight.at[i];
        }
        return values;
    }
};

template <class T, bool takes_log>
DEVICE void softmax(const gh_cuda_row_work &p)
{
    Passes<T, false> passes(p);
    ExponentialSum total;
    passes.pass([&](int64_t, int count, const Values<T> &x, const auto &) {
        total.add<T>(padded<T>(x, count, -INFINITY));
    });
    total.join_team();
    float term = takes_log ? logf(total.sum) : 1 / total.sum;
    passes.pass([&](int64_t column, int count, Values<T> x, const auto &) {
        EACH_ELEMENT(i)
        x.at[i] = takes_log ? x.at[i] - total.highest - term : __expf(x.at[i] - total.highest) * term;
        passes.write(column, count, x);
    });
}

template <class T>
DEVICE void softmax_backward(const gh_cuda_row_work &p)
{
    Passes<T, true> passes(p);
    float expected = 0;
    passes.pass([&](int64_t, int, const Values<T> &grad, const Values<T> &y) {
        EACH_ELEMENT(i) expected += grad.at[i] * y.at[i];
    });
    expected = team_sum(expected);
    passes.pass([&](int64_t column, int count, Values<T> grad, const Values<T> &y) {
        EACH_ELEMENT(i) grad.at[i] = y.at[i] * (grad.at[i] - expected);
        passes.write(column, count, grad);
    });
}

template <class T, bool is_centred>
DEVICE void norm(const gh_cuda_row_work &p)
{
    Passes<T, false> passes(p);
    float mean = is_centred ? passes.mean_of_x() : 0, energy = 0;
    passes.pass([&](int64_t, int count, Values<T> x, const auto &) {
        x = is_centred ? padded<T>(x, count, mean) : x;
        EACH_ELEMENT(i) energy += (x.at[i] - mean) * (x.at[i] - mean);
    });
    float scale = 1 / sqrtf(passes.team_mean(energy) + p.eps);
    passes.pass([&](int64_t column, int count, Values<T> x, const auto &) {
        EACH_ELEMENT(i) x.at[i] = (x.at[i] - mean) * scale;
        x = passes.weighted(x, column);
        if (is_centred && p.bias.data) {
            Values<T> bias = load<T>(p.bias, p.bias.data, column);
            EACH_ELEMENT(i) x.at[i] += bias.at[i];
        }
        passes.write(column, count, x);
    });
}

template <class T, bool is_centred>
DEVICE void norm_backward(const gh_cuda_row_work &p)
{
    Passes<T, true> passes(p);
    float mean = is_centred ? passes.mean_of_x() : 0, energy = 0, shift = 0, slope = 0;
    passes.pass([&](int64_t, int count, Values<T> x, const Values<T> &grad) {
        x = is_centred ? padded<T>(x, count, mean) : x;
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
    passes.pass([&](int64_t column, int count, const Values<T> &x, const Values<T> &grad) {
        Values<T> total{};
        if (p.operands[ADDEND].data)
            total = load<T>(p.operands[ADDEND], passes.row.rows[ADDEND], column);
        EACH_ELEMENT(i) total.at[i] += (grad.at[i] - shift - (x.at[i] - mean) * scale * slope) * scale;
        passes.write(column, count, total);
    });
}

} // namespace

MIXED_VARIANTS(softmax, gh_cuda_row_work, softmax<T, false>(p))
MIXED_VARIANTS(log_softmax, gh_cuda_row_work, softmax<T, true>(p))
MIXED_VARIANTS(softmax_backward, gh_cuda_row_work, softmax_backward<T>(p))
MIXED_VARIANTS(layer_norm, gh_cuda_row_work, norm<T, true>(p))
MIXED_VARIANTS(rms_norm, gh_cuda_row_work, norm<T, false>(p))
MIXED_VARIANTS(layer_norm_backward, gh_cuda_row_work, norm_backward<T, true>(p))
MIXED_VARIANTS(rms_norm_backward, gh_cuda_row_work, norm_backward<T, false>(p))
