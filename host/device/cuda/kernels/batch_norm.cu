/* Batch norm. A thread keeps to one pack of channels. It adds in f32, around a value of its own so that a
 * variance survives a large mean; the threads' sums are then added in f64, in a fixed order. */
#define WANTED_BLOCKS 2
#include "device/cuda/kernels/image_parameters.h"
#include "device/cuda/kernels/places.cuh"

namespace {

using Parameters = gh_cuda_batch_norm;
enum { X, GRAD, WRITTEN };

struct Share {
    int64_t part, first_pixel, pixel_step, channel;
    int count; /* of channels; 0 past the last */
};

template <class T>
DEVICE Share own_share(const Parameters &p)
{
    const int64_t group = quotient(blockIdx.x, p.parts), pixel_threads = GH_CUDA_BLOCK / p.channel_threads;
    Share share{blockIdx.x - group * p.parts};
    share.first_pixel = share.part * pixel_threads + threadIdx.x / p.channel_threads;
    share.pixel_step = p.parts * pixel_threads;
    share.channel = (group * p.channel_threads + threadIdx.x % p.channel_threads) * T::width;
    share.count = share.channel < p.rows.length ? elements_at<T>(share.channel, p.rows.length) : 0;
    return share;
}

/* Calls visit(x, the gradient if it is asked for, the written operand's row) for the thread's pixels. */
template <class T, bool has_grad, class Visit>
DEVICE void each_pixel(const Parameters &p, const Share &share, Visit visit)
{
    constexpr int batch = has_grad ? GH_CUDA_ROW_BATCH / 2 : GH_CUDA_ROW_BATCH;
    const int64_t end = share.count ? p.rows.count : 0;
    NO_UNROLL for (int64_t first = share.first_pixel; first < end; first += batch * share.pixel_step)
    {
        typename T::Bits x[batch] = {}, grad[batch] = {};
        char *written[batch] = {};
        UNROLL for (int k = 0; k < batch; k++)
        {
            if (first + k * share.pixel_step >= end)
                continue;
            const Offsets<3> offsets = offsets_of<3>(p.rows, p.operands, first + k * share.pixel_step);
            x[k] = fetch<T>(p.operands[X], p.operands[X].data + offsets.bytes[X], share.channel);
            if (has_grad)
                grad[k] =
                    fetch<T>(p.operands[GRAD], p.operands[GRAD].data + offsets.bytes[GRAD], share.channel);
            written[k] = p.operands[WRITTEN].data + offsets.bytes[WRITTEN];
        }
        UNROLL for (int k = 0; k < batch; k++)
        {
            if (first + k * share.pixel_step < end)
                visit(widen<T>(x[k]), widen<T>(grad[k]), written[k]);
        }
    }
}

/* Adds over the block's threads whose numbers are equal modulo `columns`. The first `columns` get the sums.
 */
DEVICE double2 add_down(double2 own, int columns)
{
    __shared__ double2 sums[GH_CUDA_BLOCK];
    sums[threadIdx.x] = own;
    NO_UNROLL for (int half = GH_CUDA_BLOCK / 2; half >= columns; half /= 2)
    {
        __syncthreads();
        if (threadIdx.x < half) {
            own = {own.x + sums[threadIdx.x + half].x, own.y + sums[threadIdx.x + half].y};
            sums[threadIdx.x] = own;
        }
    }
    __syncthreads();
    return own;
}

DEVICE double2 &partial_of(const Parameters &p, int64_t part, int64_t channel)
{
    return reinterpret_cast<double2 *>(p.partials)[part * p.rows.length + channel];
}

/* Stores the block's totals of sums_of(element of the pack). */
template <class T, class SumsOf>
DEVICE void store_partials(const Parameters &p, const Share &share, SumsOf sums_of)
{
    EACH_ELEMENT(i)
    {
        const double2 total = add_down(sums_of(i), p.channel_threads);
        if (threadIdx.x < p.channel_threads && i < share.count)
            partial_of(p, share.part, share.channel + i) = total;
    }
}

/* The sums of x and of its square. */
template <class T>
DEVICE void add_moments(const Parameters &p)
{
    const Share share = own_share<T>(p);
    Values<T> centre{}, plain{}, squares{};
    int count = 0;
    each_pixel<T, false>(p, share, [&](const Values<T> &x, const Values<T> &, char *) {
        if (count++ == 0)
            centre = x;
        EACH_ELEMENT(i)
        {
            const float centred = x.at[i] - centre.at[i];
            plain.at[i] += centred;
            squares.at[i] += centred * centred;
        }
    });
    store_partials<T>(p, share, [&](int i) {
        const double shift = centre.at[i], sum = plain.at[i] + count * shift;
        return double2{sum, squares.at[i] + shift * (plain.at[i] + sum)};
    });
}

/* The sums of the gradient, and of its product with the centred x. */
template <class T>
DEVICE void add_gradients(const Parameters &p)
{
    const Share share = own_share<T>(p);
    Values<T> mean{}, plain{}, weighted{};
    EACH_ELEMENT(i) if (i < share.count) mean.at[i] = p.statistics[share.channel + i];
    each_pixel<T, true>(p, share, [&](const Values<T> &x, const Values<T> &grad, char *) {
        EACH_ELEMENT(i)
        {
            plain.at[i] += grad.at[i];
            weighted.at[i] += grad.at[i] * (x.at[i] - mean.at[i]);
        }
    });
    store_partials<T>(p, share, [&](int i) { return double2{plain.at[i], weighted.at[i]}; });
}

/* Calls finish(channel, its sums over all parts), on one thread for each channel. */
template <class Finish>
DEVICE void finish_channels(const Parameters &p, Finish finish)
{
    constexpr int columns = GH_CUDA_FINISHED_CHANNELS;
    const int64_t channel = int64_t(blockIdx.x) * columns + threadIdx.x % columns;
    const int64_t parts = channel < p.rows.length ? p.parts : 0;
    double2 total{};
    for (int64_t part = threadIdx.x / columns; part < parts; part += GH_CUDA_BLOCK / columns) {
        const double2 partial = partial_of(p, part, channel);
        total = {total.x + partial.x, total.y + partial.y};
    }
    total = add_down(total, columns);
    if (threadIdx.x < columns && channel < p.rows.length)
        finish(channel, total);
}

DEVICE float value_or(const gh_cuda_operand &vector, int64_t channel, float absent)
{
    return vector.data ? fetch<variants::any>(vector, vector.data, channel) : absent;
}

DEVICE void update_running(const gh_cuda_operand &running, int64_t channel, double batch, double momentum)
{
    if (running.data)
        store_element(running.data + channel * running.step_bytes, running.dtype,
                      float((1 - momentum) * value_or(running, channel, 0) + momentum * batch));
}

template <class T>
DEVICE void normalise(const Parameters &p)
{
    const Share share = own_share<T>(p);
    Values<T> mean{}, gain{}, bias{};
    EACH_ELEMENT(i)
    {
        const int64_t channel = share.channel + i;
        if (i >= share.count)
            continue;
        const float inverse_deviation = rsqrtf(value_or(p.variance, channel, 1) + float(p.attrs.eps));
        mean.at[i] = value_or(p.mean, channel, 0);
        gain.at[i] = value_or(p.weight, channel, 1) * inverse_deviation;
        bias.at[i] = value_or(p.bias, channel, 0);
        if (share.first_pixel == 0) {
            p.statistics[channel] = mean.at[i];
            p.statistics[p.rows.length + channel] = inverse_deviation;
        }
    }
    each_pixel<T, false>(p, share, [&](Values<T> x, const Values<T> &, char *row) {
        EACH_ELEMENT(i) x.at[i] = (x.at[i] - mean.at[i]) * gain.at[i] + bias.at[i];
        store<T>(p.operands[WRITTEN], row, share.channel, share.count, x);
    });
}

template <class T>
DEVICE void differentiate(const Parameters &p)
{
    const Share share = own_share<T>(p);
    const float per_pixel = __fdividef(1, float(p.rows.count));
    Values<T> mean{}, gain{}, shift{}, slope{};
    EACH_ELEMENT(i)
    {
        const int64_t channel = share.channel + i;
        if (i >= share.count)
            continue;
        const float inverse_deviation = p.statistics[p.rows.length + channel];
        mean.at[i] = p.statistics[channel];
        gain.at[i] = value_or(p.weight, channel, 1) * inverse_deviation;
        shift.at[i] = p.bias_grad[channel] * per_pixel;
        slope.at[i] = p.weight_grad[channel] * inverse_deviation * per_pixel;
    }
    each_pixel<T, true>(p, share, [&](const Values<T> &x, Values<T> grad, char *row) {
        EACH_ELEMENT(i)
        {
            if (p.attrs.training)
                grad.at[i] -= shift.at[i] + (x.at[i] - mean.at[i]) * slope.at[i];
            grad.at[i] *= gain.at[i];
        }
        store<T>(p.operands[WRITTEN], row, share.channel, share.count, grad);
    });
}

} // namespace

FLOAT_VARIANTS(batch_norm_moments, Parameters, add_moments<T>(p))
FLOAT_VARIANTS(batch_norm, Parameters, normalise<T>(p))
FLOAT_VARIANTS(batch_norm_backward_sums, Parameters, add_gradients<T>(p))
FLOAT_VARIANTS(batch_norm_backward, Parameters, differentiate<T>(p))

KERNEL(batch_norm_moments_finish, Parameters)
{
    finish_channels(p, [&](int64_t channel, double2 sums) {
        const auto count = double(p.rows.count);
        const double mean = sums.x / count, spread = sums.y / count - mean * mean;
        const double variance = spread < 0 ? 0 : spread;
        p.statistics[channel] = float(mean);
        p.statistics[p.rows.length + channel] = float(variance);
        update_running(p.mean, channel, mean, p.attrs.momentum);
        update_running(p.variance, channel, variance * count / (count - 1), p.attrs.momentum);
    });
}

KERNEL(batch_norm_backward_finish, Parameters)
{
    finish_channels(p, [&](int64_t channel, double2 sums) {
        p.bias_grad[channel] = float(sums.x);
        p.weight_grad[channel] = float(sums.y * p.statistics[p.rows.length + channel]);
    });
}
