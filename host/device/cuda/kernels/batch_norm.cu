/* Batch norm. A thread keeps to one pack of channels. It adds in f32, around a value of its own so that a
 * variance survives a large mean; the threads' sums are then added in f64, in a fixed order. */
#define WANTED_BLOCKS 2
#include "device/cuda/kernels/columns.cuh"
#include "device/cuda/kernels/image_parameters.h"

namespace {

using Parameters = gh_cuda_batch_norm;
enum { X, GRAD, WRITTEN };

struct Share {
    int64_t part, first_pixel, pixel_step;
    int64_t first_channel, channel; /* the block's, and the thread's */
    int count;                      /* of channels; 0 past the last */
};

template <class T>
DEVICE Share own_share(const Parameters &p)
{
    const int64_t group = quotient(blockIdx.x, p.parts);
    Share share{blockIdx.x - group * p.parts};
    share.first_pixel = share.part * blockDim.y + threadIdx.y;
    share.pixel_step = p.parts * blockDim.y;
    share.first_channel = group * blockDim.x * T::width;
    share.channel = share.first_channel + threadIdx.x * T::width;
    share.count = share.channel < p.rows.length ? elements_at<T>(share.channel, p.rows.length) : 0;
    return share;
}

/* Gives each thread N numbers for each of its channels. One thread for each of the block's channels calls
 * find(channel, numbers), so that neighbours read neighbours and nothing is worked out twice. */
template <class T, int N, class Find>
DEVICE void share_out(const Parameters &p, const Share &share, Values<T> (&numbers)[N], Find find)
{
    static_assert(GH_CUDA_CHANNEL_THREADS * T::width <= GH_CUDA_BLOCK);
    __shared__ float table[N][T::width][GH_CUDA_CHANNEL_THREADS + warp_threads / T::width];
    const unsigned element = thread_in_block();
    if (element < blockDim.x * T::width) {
        float found[N] = {};
        if (share.first_channel + element < p.rows.length)
            find(share.first_channel + element, found);
        UNROLL for (int k = 0; k < N; k++) table[k][element % T::width][element / T::width] = found[k];
    }
    __syncthreads();
    UNROLL for (int k = 0; k < N; k++) EACH_ELEMENT(i) numbers[k].at[i] = table[k][i][threadIdx.x];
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

DEVICE double2 added(double2 a, double2 b)
{
    return {a.x + b.x, a.y + b.y};
}

DEVICE double2 &partial_of(const Parameters &p, int64_t part, int64_t channel)
{
    return reinterpret_cast<double2 *>(p.partials)[part * p.rows.length + channel];
}

/* Stores the block's totals of sums_of(element of the pack). */
template <class T, class SumsOf>
DEVICE void store_partials(const Parameters &p, const Share &share, SumsOf sums_of)
{
    double2 sums[T::width];
    EACH_ELEMENT(i) sums[i] = sums_of(i);
    merge_columns(sums, added, [&](int element, double2 total) {
        if (share.first_channel + element < p.rows.length)
            partial_of(p, share.part, share.first_channel + element) = total;
    });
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
    Values<T> mean[1], plain{}, weighted{};
    share_out(p, share, mean, [&](int64_t channel, float *found) { *found = p.statistics[channel]; });
    each_pixel<T, true>(p, share, [&](const Values<T> &x, const Values<T> &grad, char *) {
        EACH_ELEMENT(i)
        {
            plain.at[i] += grad.at[i];
            weighted.at[i] += grad.at[i] * (x.at[i] - mean->at[i]);
        }
    });
    store_partials<T>(p, share, [&](int i) { return double2{plain.at[i], weighted.at[i]}; });
}

/* Calls finish(channel, its sums over all parts), on one thread for each channel. */
template <class Finish>
DEVICE void finish_channels(const Parameters &p, Finish finish)
{
    const int64_t first = int64_t(blockIdx.x) * blockDim.x, channel = first + threadIdx.x;
    const int64_t parts = channel < p.rows.length ? p.parts : 0;
    double2 sums[1] = {};
    for (int64_t part = threadIdx.y; part < parts; part += blockDim.y)
        *sums = added(*sums, partial_of(p, part, channel));
    merge_columns(sums, added, [&](int column, double2 total) {
        if (first + column < p.rows.length)
            finish(first + column, total);
    });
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
    enum { MEAN, GAIN, BIAS };
    Values<T> numbers[3];
    share_out(p, share, numbers, [&](int64_t channel, float *found) {
        const float inverse_deviation = rsqrtf(value_or(p.variance, channel, 1) + float(p.attrs.eps));
        found[MEAN] = value_or(p.mean, channel, 0);
        found[GAIN] = value_or(p.weight, channel, 1) * inverse_deviation;
        found[BIAS] = value_or(p.bias, channel, 0);
        if (share.part == 0) {
            p.statistics[channel] = found[MEAN];
            p.statistics[p.rows.length + channel] = inverse_deviation;
        }
    });
    each_pixel<T, false>(p, share, [&](Values<T> x, const Values<T> &, char *row) {
        EACH_ELEMENT(i) x.at[i] = (x.at[i] - numbers[MEAN].at[i]) * numbers[GAIN].at[i] + numbers[BIAS].at[i];
        store<T>(p.operands[WRITTEN], row, share.channel, share.count, x);
    });
}

template <class T>
DEVICE void differentiate(const Parameters &p)
{
    const Share share = own_share<T>(p);
    enum { MEAN, GAIN, SHIFT, SLOPE };
    Values<T> numbers[4];
    share_out(p, share, numbers, [&](int64_t channel, float *found) {
        const float per_pixel = __fdividef(1, float(p.rows.count));
        const float inverse_deviation = p.statistics[p.rows.length + channel];
        found[MEAN] = p.statistics[channel];
        found[GAIN] = value_or(p.weight, channel, 1) * inverse_deviation;
        found[SHIFT] = p.bias_grad[channel] * per_pixel;
        found[SLOPE] = p.weight_grad[channel] * inverse_deviation * per_pixel;
    });
    each_pixel<T, true>(p, share, [&](const Values<T> &x, Values<T> grad, char *row) {
        EACH_ELEMENT(i)
        {
            if (p.attrs.training)
                grad.at[i] -= numbers[SHIFT].at[i] + (x.at[i] - numbers[MEAN].at[i]) * numbers[SLOPE].at[i];
            grad.at[i] *= numbers[GAIN].at[i];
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
