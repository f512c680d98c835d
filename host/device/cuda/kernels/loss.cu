/* Cross-entropy with an optional soft cap. Each pass reads the logits once, and capped logits are never
 * stored.
 */
#define WANTED_BLOCKS 3
#include "device/cuda/kernels/teams.cuh"

namespace {

enum { LOGITS, GRADIENT };

/* For a divisor that is at least 1. */
DEVICE float reciprocal(float divisor)
{
    float result;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(divisor));
    return result;
}

/* cap * tanh(logit / cap). tanhf would make these kernels wait for arithmetic rather than for memory, and
 * tanh.approx has only 11 bits. */
struct SoftCap {
    float cap, inverse;

    MEMBER explicit SoftCap(float limit) : cap(limit), inverse(limit == 0 ? 0 : 1 / limit) {}

    template <class T>
    MEMBER Values<T> of(const Values<T> &logits) const
    {
        if (cap == 0)
            return logits;
        Values<T> squares, result;
        float largest = 0;
        EACH_ELEMENT(i)
        {
            const float x = logits.at[i] * inverse, x2 = squares.at[i] = x * x;
            result.at[i] = logits.at[i] * (GH_TANH_NUMERATOR(x2) * reciprocal(GH_TANH_DENOMINATOR(x2)));
            largest = fmaxf(largest, x2);
        }
        if (largest > GH_TANH_SQUARE_LIMIT)
            EACH_ELEMENT(i)
            {
                const float tanh = 1 - 2 * reciprocal(1 + flushed_exp(2 * inverse * logits.at[i]));
                result.at[i] = squares.at[i] > GH_TANH_SQUARE_LIMIT ? cap * tanh : result.at[i];
            }
        return result;
    }
};

DEVICE bool takes_part(const gh_cuda_loss &p, int64_t target)
{
    return target != p.ignore_index && target >= 0 && target < p.rows.length;
}

template <class T>
DEVICE void row_losses(const gh_cuda_loss &p)
{
    const gh_cuda_operand &logits = p.operands[LOGITS];
    TeamRow<1> row = team_row<1>(p.rows, p.operands);
    int64_t target = row.number < p.rows.count ? index_at(p.targets, row.number) : p.ignore_index;
    bool counts = target != p.ignore_index && check_index(target, p.rows.length, p.blame);

    const SoftCap cap(p.cap);
    ExponentialSum total;
    each_team_pack<T>(
        counts ? row.length : 0, [&](int64_t column) { return fetch<T>(logits, row.rows[LOGITS], column); },
        [&](int64_t, int count, typename T::Bits bits) {
            total.add<T>(padded<T>(cap.of(widen<T>(bits)), count, -INFINITY));
        });
    total.join_team();
    if (threadIdx.x == 0 && row.number < p.rows.count) {
        float at_target = counts ? cap.of(load<variants::any>(logits, row.rows[LOGITS], target)).at[0] : 0;
        float log_sum = logf(total.sum);
        p.log_sums[row.number] = counts ? total.highest + log_sum : 0;
        p.losses[row.number] = counts ? total.highest - at_target + log_sum : 0;
    }
}

/* The gradient may lie where the logits do: a thread writes only what it alone has read. */
template <class T>
DEVICE void logit_gradients(const gh_cuda_loss &p)
{
    TeamRow<2> row = team_row<2>(p.rows, p.operands);
    if (row.length == 0)
        return;
    int64_t target = index_at(p.targets, row.number);
    bool counts = takes_part(p, target);
    float grad = p.grad[p.reduction == GH_REDUCE_NONE ? row.number : 0] / *p.divisor;
    float log_sum = p.log_sums[row.number];
    const SoftCap cap(p.cap);

    each_team_pack<T>(
        row.length,
        [&](int64_t column) {
            return counts ? fetch<T>(p.operands[LOGITS], row.rows[LOGITS], column) : typename T::Bits{};
        },
        [&](int64_t column, int count, typename T::Bits bits) {
            Values<T> z = cap.of(widen<T>(bits)), result;
            int hit = target >= column && target < column + T::width ? int(target - column) : -1;
            EACH_ELEMENT(i)
            {
                float ratio = p.cap == 0 ? 0 : z.at[i] * cap.inverse,
                      excess = flushed_exp(z.at[i] - log_sum) - (i == hit ? 1.0f : 0.0f);
                result.at[i] = excess * (grad - grad * ratio * ratio);
            }
            store<T>(p.operands[GRADIENT], row.rows[GRADIENT], column, count, counts ? result : Values<T>{});
        });
}

} // namespace

FLOAT_VARIANTS(cross_entropy, gh_cuda_loss, row_losses<T>(p))
FLOAT_VARIANTS(cross_entropy_backward, gh_cuda_loss, logit_gradients<T>(p))

KERNEL_OF(GH_CUDA_LONE_BLOCK, cross_entropy_finish, gh_cuda_loss)
{
    struct Row {
        float loss;
        int64_t target;
    };
    double total = 0, counted = 0;
    each_team_pack<variants::any>(
        p.reduction == GH_REDUCE_NONE ? 0 : p.rows.count,
        [&](int64_t row) {
            return Row{p.losses[row], index_at(p.targets, row)};
        },
        [&](int64_t, int, const Row &row) {
            total += row.loss;
            counted += takes_part(p, row.target);
        });
    total = team_sum(total);
    double divisor = p.reduction == GH_REDUCE_MEAN ? team_sum(counted) : 1;
    if (threadIdx.x == 0) {
        *p.divisor = float(divisor);
        if (p.reduction != GH_REDUCE_NONE)
            *p.loss = float(total / divisor);
    }
}
