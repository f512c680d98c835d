/* Rotary position embedding, alone or before an RMS norm. Channel i turns with channel i + length / 2. */
#define WANTED_BLOCKS 2
#include "device/cuda/kernels/fused_parameters.h"
#include "device/cuda/kernels/teams.cuh"

namespace {

/* A pack of a row's first half, and the one that turns with it. */
template <class T>
struct Pair {
    Values<T> low, high;
};

template <class T>
struct Angles {
    Values<T> cosines, sines;

    MEMBER Pair<T> turned(const Pair<T> &x, float direction) const
    {
        Pair<T> result;
        EACH_ELEMENT(i)
        {
            float sine = direction * sines.at[i];
            result.low.at[i] = x.low.at[i] * cosines.at[i] - x.high.at[i] * sine;
            result.high.at[i] = x.high.at[i] * cosines.at[i] + x.low.at[i] * sine;
        }
        return result;
    }
};

/* One column of packs in every operand's row. */
template <class T>
struct Column {
    const gh_cuda_rotary &p;
    char *const *rows;
    int64_t column;
    int count;

    MEMBER Pair<T> pair(int operand) const
    {
        return {load<T>(p.operands[operand], rows[operand], column),
                load<T>(p.operands[operand], rows[operand], column + p.rows.length)};
    }

    MEMBER Angles<T> angles() const
    {
        return {load<T>(p.operands[GH_ROTARY_COS], rows[GH_ROTARY_COS], column),
                load<T>(p.operands[GH_ROTARY_SIN], rows[GH_ROTARY_SIN], column)};
    }

    MEMBER void write(const Pair<T> &values) const
    {
        const gh_cuda_operand &result = p.operands[GH_ROTARY_RESULT];
        store<T>(result, rows[GH_ROTARY_RESULT], column, count, values.low);
        store<T>(result, rows[GH_ROTARY_RESULT], column + p.rows.length, count, values.high);
    }

    MEMBER float dot(const Pair<T> &a, const Pair<T> &b) const
    {
        float sum = 0;
        EACH_ELEMENT(i) sum += i < count ? a.low.at[i] * b.low.at[i] + a.high.at[i] * b.high.at[i] : 0;
        return sum;
    }
};

/* A thread for each pack of a row's first half. */
template <class T>
DEVICE void rotary(const gh_cuda_rotary &p)
{
    auto place = place_of<T, GH_ROTARY_OPERANDS>(p.rows, p.operands, thread_number());
    if (!place.count)
        return;
    Column<T> own{p, place.rows, place.column, place.count};
    Pair<T> x = own.pair(GH_ROTARY_X);
    own.write(own.angles().turned(x, p.direction));
}

/* A team for each row. It passes over the row twice, and finds it in the cache the second time. */
template <class T, bool is_backward>
DEVICE void rotary_rms_norm(const gh_cuda_rotary &p)
{
    auto row = team_row<GH_ROTARY_OPERANDS>(p.rows, p.operands);
    auto over_row = [&](auto use) {
        NO_UNROLL for (int64_t column = threadIdx.x * T::width; column < row.length;
                       column += blockDim.x * T::width)
        {
            Column<T> own{p, row.rows, column, elements_at<T>(column, row.length)};
            Pair<T> x = own.pair(GH_ROTARY_X), grad = is_backward ? own.pair(GH_ROTARY_GRAD) : Pair<T>{};
            Angles<T> angles = own.angles();
            use(own, angles, angles.turned(x, p.direction), grad);
        }
    };
    float energy = 0, slope = 0, width = 2 * float(p.rows.length);
    over_row([&](const Column<T> &own, const Angles<T> &, const Pair<T> &turned, const Pair<T> &grad) {
        energy += own.dot(turned, turned);
        if (is_backward)
            slope += own.dot(turned, grad);
    });
    float scale = 1 / sqrtf(team_sum(energy) / width + p.eps), factor = scale * p.gain;
    if (is_backward)
        slope = team_sum(slope) / width * scale;
    auto finished = [&](float turned, float grad) {
        return (is_backward ? grad - turned * scale * slope : turned) * factor;
    };
    over_row([&](const Column<T> &own, const Angles<T> &angles, Pair<T> turned, const Pair<T> &grad) {
        EACH_ELEMENT(i)
        {
            turned.low.at[i] = finished(turned.low.at[i], grad.low.at[i]);
            turned.high.at[i] = finished(turned.high.at[i], grad.high.at[i]);
        }
        own.write(is_backward ? angles.turned(turned, -p.direction) : turned);
    });
}

} // namespace

MIXED_VARIANTS(rotary, gh_cuda_rotary, rotary<T>(p))
MIXED_VARIANTS(rotary_rms_norm, gh_cuda_rotary, rotary_rms_norm<T, false>(p))
MIXED_VARIANTS(rotary_rms_norm_backward, gh_cuda_rotary, rotary_rms_norm<T, true>(p))
