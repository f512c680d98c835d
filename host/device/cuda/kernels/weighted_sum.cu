/* a * x + b * y with a weight for each row, alone or with its RMS norm. A team has a row. With the norm it
 * passes over the row twice, and finds it in the cache the second time. */
#define WANTED_BLOCKS 2
#include "device/cuda/kernels/fused_parameters.h"
#include "device/cuda/kernels/teams.cuh"

namespace {

/* The team's row of the first `inputs` operands, and of the `outputs` after them. */
template <class T, int inputs, int outputs>
struct Row {
    struct Packs {
        typename T::Bits bits[inputs];

        MEMBER Values<T> operator[](int input) const { return widen<T>(bits[input]); }
    };

    const gh_cuda_weighted_sum &p;
    TeamRow<inputs + outputs> row;
    float weights[2];

    MEMBER explicit Row(const gh_cuda_weighted_sum &work)
        : p(work), row(team_row<inputs + outputs>(work.rows, work.operands))
    {
        UNROLL for (int i = 0; i < 2; i++)
        {
            const gh_cuda_operand &weight = p.operands[GH_WEIGHTS + i];
            weights[i] =
                weight.data ? load_element<float>(row.rows[GH_WEIGHTS + i], weight.dtype) : p.numbers[i];
        }
    }

    /* Calls use(column, count, packs). The inputs in the mask `wanted` are read if present; others are 0. */
    template <unsigned wanted, int batch, class Use>
    MEMBER void pass(Use use) const
    {
        each_team_pack<T, batch>(
            row.length,
            [&](int64_t column) {
                Packs packs{};
                UNROLL for (int i = GH_TERMS; i < inputs; i++)
                {
                    if (wanted >> i & 1 && p.operands[i].data)
                        packs.bits[i] = fetch<T>(p.operands[i], row.rows[i], column);
                }
                return packs;
            },
            use);
    }

    MEMBER Values<T> sum(const Packs &packs) const
    {
        Values<T> x = packs[GH_TERMS], y = packs[GH_TERMS + 1];
        EACH_ELEMENT(i) x.at[i] = weights[0] * x.at[i] + weights[1] * y.at[i];
        return x;
    }

    MEMBER bool wants(int output) const { return p.operands[inputs + output].data; }

    MEMBER void write(int output, int64_t column, int count, const Values<T> &values) const
    {
        store<T>(p.operands[inputs + output], row.rows[inputs + output], column, count, values);
    }

    MEMBER void write_total(int output, float own_share) const
    {
        float total = team_sum(own_share);
        if (threadIdx.x == 0 && row.number < p.rows.count)
            store_element(row.rows[inputs + output], p.operands[inputs + output].dtype, total);
    }

    MEMBER float team_mean(float own_sum) const { return team_sum(own_sum) / float(p.rows.length); }
};

constexpr unsigned both_terms = 3u << GH_TERMS, norm_grad = 1u << GH_NORM_GRAD;

template <class T>
DEVICE float dot(const Values<T> &a, const Values<T> &b, int count)
{
    float sum = 0;
    EACH_ELEMENT(i) sum += i < count ? a.at[i] * b.at[i] : 0;
    return sum;
}

template <class T, bool has_norm>
DEVICE void weighted_sum(const gh_cuda_weighted_sum &p)
{
    Row<T, GH_TERMS + 2, 1 + has_norm> row(p);
    float energy = 0;
    row.template pass<both_terms, 2>([&](int64_t column, int count, const auto &packs) {
        Values<T> sum = row.sum(packs);
        row.write(0, column, count, sum);
        energy += dot<T>(sum, sum, count);
    });
    if constexpr (has_norm) {
        float scale = 1 / sqrtf(row.team_mean(energy) + p.eps);
        row.template pass<both_terms, 2>([&](int64_t column, int count, const auto &packs) {
            Values<T> norm = row.sum(packs);
            EACH_ELEMENT(i) norm.at[i] *= scale;
            row.write(1, column, count, norm);
        });
    }
}

template <class T, bool has_norm>
DEVICE void weighted_sum_backward(const gh_cuda_weighted_sum &p)
{
    Row<T, GH_WEIGHTED_INPUTS, GH_MAX_OUTPUTS> row(p);
    float scale = 0, slope = 0, dots[2] = {};
    if constexpr (has_norm) {
        float energy = 0;
        row.template pass<both_terms | norm_grad, 1>([&](int64_t, int count, const auto &packs) {
            Values<T> sum = row.sum(packs);
            energy += dot<T>(sum, sum, count);
            slope += dot<T>(sum, packs[GH_NORM_GRAD], count);
        });
        scale = 1 / sqrtf(row.team_mean(energy) + p.eps);
        slope = row.team_mean(slope) * scale;
    }
    row.template pass<has_norm ? ~0u : ~norm_grad, 1>([&](int64_t column, int count, const auto &packs) {
        Values<T> grad = packs[GH_SUM_GRAD];
        if constexpr (has_norm) {
            Values<T> sum = row.sum(packs), of_norm = packs[GH_NORM_GRAD];
            EACH_ELEMENT(i) grad.at[i] += (of_norm.at[i] - sum.at[i] * scale * slope) * scale;
        }
        UNROLL for (int k = 0; k < 2; k++)
        {
            if (row.wants(GH_WEIGHT_GRADS + k))
                dots[k] += dot<T>(grad, packs[GH_TERMS + k], count);
            if (row.wants(GH_TERM_GRADS + k)) {
                Values<T> total = packs[GH_TERM_ADDENDS + k];
                EACH_ELEMENT(i) total.at[i] += row.weights[k] * grad.at[i];
                row.write(GH_TERM_GRADS + k, column, count, total);
            }
        }
    });
    UNROLL for (int k = 0; k < 2; k++)
    {
        if (row.wants(GH_WEIGHT_GRADS + k))
            row.write_total(GH_WEIGHT_GRADS + k, dots[k]);
    }
}

} // namespace

FLOAT_VARIANTS(weighted_sum, gh_cuda_weighted_sum, weighted_sum<T, false>(p))
FLOAT_VARIANTS(weighted_sum_rms_norm, gh_cuda_weighted_sum, weighted_sum<T, true>(p))
FLOAT_VARIANTS(weighted_sum_backward, gh_cuda_weighted_sum, weighted_sum_backward<T, false>(p))
FLOAT_VARIANTS(weighted_sum_rms_norm_backward, gh_cuda_weighted_sum, weighted_sum_backward<T, true>(p))
