/* SGD, Adam and AdamW, each in one pass, and the two ends of a Muon update. */
#include "device/cuda/kernels/teams.cuh"
#include "device/float16.h"

namespace {

enum { PARAMETER, GRAD, FIRST_STATE, SECOND_STATE };

/* A thread for each pack. Calls update(parameter, grad, first state, second state) on each element. */
template <class T, class Update>
DEVICE void update_pack(const gh_cuda_update &p, Update update)
{
    Place<4> place = place_of<T, 4>(p.rows, p.operands, thread_number());
    if (!place.count)
        return;
    SideBits<T> bits[4] = {};
    Values<T> values[4];
    UNROLL for (int k = 0; k < 4; k++)
    {
        if (k < FIRST_STATE)
            bits[k].low = fetch<T>(p.operands[k], place.rows[k], place.column);
        else if (p.operands[k].data)
            bits[k] = fetch_side<T>(p.operands[k], place.rows[k], place.column, place.count);
    }
    UNROLL for (int k = 0; k < 4; k++) values[k] =
        k < FIRST_STATE ? widen<T>(bits[k].low) : widen_side<T>(p.operands[k], bits[k]);
    EACH_ELEMENT(i)
    update(values[PARAMETER].at[i], values[GRAD].at[i], values[FIRST_STATE].at[i],
           values[SECOND_STATE].at[i]);
    store<T>(p.operands[PARAMETER], place.rows[PARAMETER], place.column, place.count, values[PARAMETER]);
    UNROLL for (int k = FIRST_STATE; k < 4; k++)
    {
        if (p.operands[k].data)
            store_side<T>(p.operands[k], place.rows[k], place.column, place.count, values[k]);
    }
}

template <class T>
DEVICE void sgd(const gh_cuda_update &p)
{
    float lr = *p.lr;
    update_pack<T>(p, [&](float &parameter, float step, float &velocity, float &) {
        if (p.weight_decay != 0)
            step += p.weight_decay * parameter;
        if (p.operands[FIRST_STATE].data) {
            velocity = p.beta1 * velocity + step;
            step = p.nesterov ? step + p.beta1 * velocity : velocity;
        }
        parameter -= lr * step;
    });
}

template <class T>
DEVICE void adam(const gh_cuda_update &p)
{
    float lr = *p.lr, steps = float(*p.step);
    float step_size = lr / -expm1f(steps * p.log_beta1), unbias = 1 / sqrtf(-expm1f(steps * p.log_beta2));
    float kept = p.decoupled ? 1 - lr * p.weight_decay : 1, penalty = p.decoupled ? 0 : p.weight_decay;
    update_pack<T>(p, [&](float &parameter, float grad, float &mean, float &square) {
        grad = penalty != 0 ? grad + penalty * parameter : grad;
        mean += p.rate1 * (grad - mean);
        square += p.rate2 * (grad * grad - square);
        parameter = parameter * kept - step_size * mean / (sqrtf(square) * unbias + p.eps);
    });
}

enum { DIRECTION, MOMENTUM, MUON_GRAD, WEIGHTS = MOMENTUM };

/* Leaves each block's share of the direction's energy. */
template <class T>
DEVICE void muon_momentum(const gh_cuda_muon &p)
{
    struct Inputs {
        SideBits<T> momentum, grad;
    };
    float energy = 0;
    each_own_pack<T, 3>(
        p.rows, p.operands,
        [&](const Place<3> &place) {
            return Inputs{
                fetch_side<T>(p.operands[MOMENTUM], place.rows[MOMENTUM], place.column, place.count),
                fetch_side<T>(p.operands[MUON_GRAD], place.rows[MUON_GRAD], place.column, place.count)};
        },
        [&](const Place<3> &place, const Inputs &inputs) {
            Values<T> average = widen_side<T>(p.operands[MOMENTUM], inputs.momentum);
            Values<T> x = widen_side<T>(p.operands[MUON_GRAD], inputs.grad);
            EACH_ELEMENT(i)
            {
                average.at[i] = p.momentum * average.at[i] + p.rate * x.at[i];
                x.at[i] = p.rate * x.at[i] + p.momentum * average.at[i];
                energy += i < place.count ? x.at[i] * x.at[i] : 0;
            }
            store_side<T>(p.operands[MOMENTUM], place.rows[MOMENTUM], place.column, place.count, average);
            store<T>(p.operands[DIRECTION], place.rows[DIRECTION], place.column, place.count, x);
        });
    energy = team_sum(energy);
    if (threadIdx.x == 0)
        p.energies[blockIdx.x] = energy;
}

/* On the same grid. Every block adds up all the shares, which is cheaper than another launch. */
template <class T>
DEVICE void muon_normalize(const gh_cuda_muon &p)
{
    float energy = 0;
    for (unsigned block = threadIdx.x; block < gridDim.x; block += blockDim.x)
        energy += p.energies[block];
    float factor = 1 / (1.01f * sqrtf(team_sum(energy)) + 1e-6f);
    each_own_pack<T, 1>(
        p.rows, p.operands,
        [&](const Place<1> &place) {
            return fetch<T>(p.operands[DIRECTION], place.rows[DIRECTION], place.column);
        },
        [&](const Place<1> &place, typename T::Bits bits) {
            Values<T> x = widen<T>(bits);
            EACH_ELEMENT(i) x.at[i] *= factor;
            store<T>(p.operands[DIRECTION], place.rows[DIRECTION], place.column, place.count, x);
        });
}

/* The rows are the matrix's own, and `energies` holds the lines' factors. */
template <class T>
DEVICE void muon_update(const gh_cuda_muon &p)
{
    struct Inputs {
        typename T::Bits direction;
        SideBits<T> weights;
    };
    float lr = gh_round_to_dtype(float(*p.lr * p.lr_scale), p.operands[DIRECTION].dtype);
    each_own_pack<T, 2>(
        p.rows, p.operands,
        [&](const Place<2> &place) {
            return Inputs{fetch<T>(p.operands[DIRECTION], place.rows[DIRECTION], place.column),
                          fetch_side<T>(p.operands[WEIGHTS], place.rows[WEIGHTS], place.column, place.count)};
        },
        [&](const Place<2> &place, const Inputs &inputs) {
            Values<T> x = widen<T>(inputs.direction),
                      weights = widen_side<T>(p.operands[WEIGHTS], inputs.weights);
            EACH_ELEMENT(i)
            {
                float step =
                    x.at[i] * p.energies[p.by_rows ? place.row : place.column + (i < place.count ? i : 0)];
                weights.at[i] -=
                    lr * (step + (step * weights.at[i] >= 0 ? p.weight_decay * weights.at[i] : 0));
            }
            store_side<T>(p.operands[WEIGHTS], place.rows[WEIGHTS], place.column, place.count, weights);
        });
}

} // namespace

FLOAT_VARIANTS(sgd, gh_cuda_update, sgd<T>(p))
FLOAT_VARIANTS(adam, gh_cuda_update, adam<T>(p))
FLOAT_VARIANTS(muon_momentum, gh_cuda_muon, muon_momentum<T>(p))
FLOAT_VARIANTS(muon_normalize, gh_cuda_muon, muon_normalize<T>(p))
FLOAT_VARIANTS(muon_update, gh_cuda_muon, muon_update<T>(p))

/* Updates the lines' second moments, and replaces each energy by the factor that evens its line out while the
 * matrix keeps its norm. */
KERNEL_OF(GH_CUDA_LONE_BLOCK, muon_even_out, gh_cuda_muon)
{
    float before = 0, after = 0;
    for (int64_t line = threadIdx.x; line < p.lines; line += blockDim.x) {
        float energy = p.energies[line];
        float moment = p.moments[line] + p.rate * (energy / float(p.line_length) - p.moments[line]);
        float factor = 1 / sqrtf(fmaxf(moment, 1e-10f));
        before += energy;
        after += energy * factor * factor;
        p.moments[line] = moment;
        p.energies[line] = factor;
    }
    before = team_sum(before);
    after = team_sum(after);
    for (int64_t line = threadIdx.x; line < p.lines; line += blockDim.x)
        p.energies[line] *= sqrtf(before) / fmaxf(sqrtf(after), 1e-10f);
}
