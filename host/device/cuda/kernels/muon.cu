/* The two ends of a Muon update, for a stack of matrices. Each matrix has blocks of its own. */
#define WANTED_BLOCKS 2
#include "device/cuda/kernels/muon_parameters.h"
#include "device/cuda/kernels/teams.cuh"
#include "device/float16.h"

namespace {

enum { DIRECTION, MOMENTUM, GRAD, WEIGHTS = MOMENTUM };

DEVICE uint32_t own_matrix(const gh_cuda_muon &p)
{
    return blockIdx.x / p.matrix_blocks;
}

/* As each_own_pack, within the block's matrix. */
template <class T, int N, class Gather, class Finish>
DEVICE void each_matrix_pack(const gh_cuda_muon &p, Gather gather, Finish finish)
{
    uint32_t matrix = own_matrix(p);
    int64_t earlier_packs = int64_t(matrix * p.matrix_blocks) * GH_CUDA_PACKS * GH_CUDA_BLOCK;
    Place<N> places[GH_CUDA_PACKS];
    decltype(gather(places[0])) gathered[GH_CUDA_PACKS] = {};
    UNROLL for (int k = 0; k < GH_CUDA_PACKS; k++)
    {
        places[k] = place_of<T, N>(p.rows, p.operands, own_pack(k) - earlier_packs);
        UNROLL for (int i = 0; i < N; i++) places[k].rows[i] =
            p.starts[i][matrix] + (places[k].rows[i] - p.operands[i].data);
        if (places[k].count)
            gathered[k] = gather(places[k]);
    }
    UNROLL for (int k = 0; k < GH_CUDA_PACKS; k++)
    {
        if (places[k].count)
            finish(places[k], gathered[k]);
    }
}

/* Leaves each block's share of the direction's energy. */
template <class T>
DEVICE void muon_momentum(const gh_cuda_muon &p)
{
    struct Inputs {
        typename T::Bits momentum, grad;
    };
    float energy = 0;
    each_matrix_pack<T, 3>(
        p,
        [&](const Place<3> &place) {
            return Inputs{fetch<T>(p.operands[MOMENTUM], place.rows[MOMENTUM], place.column),
                          fetch<T>(p.operands[GRAD], place.rows[GRAD], place.column)};
        },
        [&](const Place<3> &place, const Inputs &inputs) {
            Values<T> average = widen<T>(inputs.momentum);
            Values<T> x = widen<T>(inputs.grad);
            EACH_ELEMENT(i)
            {
                average.at[i] = p.momentum * average.at[i] + p.rate * x.at[i];
                x.at[i] = p.rate * x.at[i] + p.momentum * average.at[i];
                energy += i < place.count ? x.at[i] * x.at[i] : 0;
            }
            store<T>(p.operands[MOMENTUM], place.rows[MOMENTUM], place.column, place.count, average);
            store<T>(p.operands[DIRECTION], place.rows[DIRECTION], place.column, place.count, x);
        });
    energy = team_sum(energy);
    if (threadIdx.x == 0)
        p.energies[blockIdx.x] = energy;
}

/* Every block adds up all the shares of its matrix, which is cheaper than another launch.
 */
template <class T>
DEVICE void muon_normalize(const gh_cuda_muon &p)
{
    const float *shares = p.energies + own_matrix(p) * p.matrix_shares;
    float energy = 0;
    for (uint32_t block = threadIdx.x; block < p.matrix_shares; block += blockDim.x)
        energy += shares[block];
    float factor = 1 / (1.01f * sqrtf(team_sum(energy)) + 1e-6f);
    each_matrix_pack<T, 1>(
        p,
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
        typename T::Bits weights;
    };
    float lr = gh_round_to_dtype(float(*p.lr * p.lr_scale), p.operands[DIRECTION].dtype);
    const float *factors = p.energies + own_matrix(p) * p.lines;
    const gh_cuda_operand floats{nullptr, {}, sizeof(float), GH_F32};
    each_matrix_pack<T, 2>(
        p,
        [&](const Place<2> &place) {
            return Inputs{fetch<T>(p.operands[DIRECTION], place.rows[DIRECTION], place.column),
                          fetch<T>(p.operands[WEIGHTS], place.rows[WEIGHTS], place.column)};
        },
        [&](const Place<2> &place, const Inputs &inputs) {
            Values<T> x = widen<T>(inputs.direction), weights = widen<T>(inputs.weights);
            Values<T> factor = p.by_rows
                                   ? repeated<T>(factors[place.row])
                                   : load<T>(floats, reinterpret_cast<const char *>(factors), place.column);
            EACH_ELEMENT(i)
            {
                float step = x.at[i] * factor.at[i];
                weights.at[i] -=
                    lr * (step + (step * weights.at[i] >= 0 ? p.weight_decay * weights.at[i] : 0));
            }
            store<T>(p.operands[WEIGHTS], place.rows[WEIGHTS], place.column, place.count, weights);
        });
}

} // namespace

VEC4_VARIANTS(muon_momentum, gh_cuda_muon, muon_momentum<T>(p))
MIXED_VARIANTS(muon_normalize, gh_cuda_muon, muon_normalize<T>(p))
VEC4_VARIANTS(muon_update, gh_cuda_muon, muon_update<T>(p))

/* A block for each matrix. It updates the lines' second moments, and replaces each energy by the factor that
 * evens its line out while the matrix keeps its norm. */
KERNEL_OF(GH_CUDA_LONE_BLOCK, muon_even_out, gh_cuda_muon)
{
    float *energies = p.energies + blockIdx.x * p.lines, *moments = p.moments[blockIdx.x];
    float before = 0, after = 0;
    for (int64_t line = threadIdx.x; line < p.lines; line += blockDim.x) {
        float energy = energies[line];
        float moment = moments[line] + p.rate * (energy / float(p.line_length) - moments[line]);
        float factor = 1 / sqrtf(fmaxf(moment, 1e-10f));
        before += energy;
        after += energy * factor * factor;
        moments[line] = moment;
        energies[line] = factor;
    }
    before = team_sum(before);
    after = team_sum(after);
    for (int64_t line = threadIdx.x; line < p.lines; line += blockDim.x)
        energies[line] *= sqrtf(before) / fmaxf(sqrtf(after), 1e-10f);
}
