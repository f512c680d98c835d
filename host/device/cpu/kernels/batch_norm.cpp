/* Batch norm. Sums are made in f64 and cut at fixed places, so a variance needs only one pass over the input,
 * and results do not depend on the number of threads. */
#include "device/cpu/kernels/kernel.hpp"

namespace GH_ISA {
namespace {

/* Elements that are evenly spaced in every operand: some channels of one pixel, or some pixels of one
 * channel. */
struct Piece {
    int64_t pixel, channel, count;
    bool is_one_channel;

    Line in(const gh_array &array) const
    {
        const int32_t last = array.rank - 1;
        return line_at(array, offset_of(array, 0, last, pixel) + channel * array.stride[last],
                       array.stride[is_one_channel ? last - 1 : last]);
    }

    /* The values of a table with one for each channel, at a position of the piece. */
    template <class At>
    Vec of(const float *table, At at) const
    {
        return is_one_channel ? splat(table[channel]) : at.get(table + channel);
    }
};

/* Tasks that cover x in the order of its memory: each has a part of the pixels, and one or many channels. */
struct Tasks {
    static constexpr int64_t most_parts = 32, least_part_elements = 16384;
    int64_t pixels, channels, run, width, parts, count;
    bool is_one_channel;
    int32_t threads;

    Tasks(const gh_array &x, const Context &context)
        : pixels(row_count(x)), channels(row_length(x)), run(x.shape[x.rank - 2])
    {
        is_one_channel = run >= lanes && (channels < 8 || x.stride[x.rank - 1] > x.stride[x.rank - 2]);
        width = is_one_channel ? 1 : smaller(channels, chunk);
        parts = larger<int64_t>(1, smaller(most_parts, pixels * width / least_part_elements));
        count = parts * divide_up(channels, width);
        threads = threads_for(context, count, pixels * width / parts);
    }

    int64_t first_channel(int64_t task) const { return task / parts * width; }
    int64_t channel_count(int64_t task) const { return smaller(width, channels - first_channel(task)); }

    template <class Body>
    [[gnu::always_inline]] void each_piece_of(int64_t task, Body body) const
    {
        const int64_t begin = task % parts * pixels / parts, end = (task % parts + 1) * pixels / parts;
        const int64_t channel = first_channel(task), taken = channel_count(task);
        if (is_one_channel)
            return each_piece(begin, end, run, [&](int64_t row, int64_t column, int64_t length) {
                body(Piece{row * run + column, channel, length, true});
            });
        for (int64_t pixel = begin; pixel < end; pixel++)
            body(Piece{pixel, channel, taken, false});
    }

    template <class Body>
    void share(Body body) const
    {
        share_out(threads, count, [&](int64_t begin, int64_t end, int32_t) {
            for (int64_t task = begin; task < end; task++)
                body(task);
        });
    }
};

struct Sums {
    double plain, weighted;
};

/* For each channel, the sums of `factor` and of factor * x, in scratch memory; NULL if there is no room. */
const Sums *add_up(const Tasks &tasks, const gh_array &factor, const gh_array &x, const Context &context)
{
    Sums *sums = take_scratch<Sums>(context, tasks.parts * tasks.channels);
    if (!sums)
        return nullptr;
    tasks.share([&](int64_t task) {
        alignas(64) float buffers[2][chunk];
        alignas(64) double plain[chunk], weighted[chunk];
        const int64_t columns = tasks.is_one_channel ? smaller(tasks.run, chunk) : tasks.channel_count(task);
        fill(plain, columns, 0.0);
        fill(weighted, columns, 0.0);
        tasks.each_piece_of(task, [&](Piece piece) {
            const float *values = piece.in(x).read(piece.count, buffers[0]);
            const float *factors = &factor == &x ? values : piece.in(factor).read(piece.count, buffers[1]);
            for (int64_t i = 0; i < piece.count; i++) {
                plain[i] += factors[i];
                weighted[i] += double(factors[i]) * values[i];
            }
        });
        Sums *own = sums + task % tasks.parts * tasks.channels + tasks.first_channel(task);
        fill(own, tasks.channel_count(task), Sums{});
        for (int64_t i = 0; i < columns; i++) {
            own[tasks.is_one_channel ? 0 : i].plain += plain[i];
            own[tasks.is_one_channel ? 0 : i].weighted += weighted[i];
        }
    });
    for (int64_t part = 1; part < tasks.parts; part++) {
        for (int64_t channel = 0; channel < tasks.channels; channel++) {
            sums[channel].plain += sums[part * tasks.channels + channel].plain;
            sums[channel].weighted += sums[part * tasks.channels + channel].weighted;
        }
    }
    return sums;
}

void load_or(const gh_array &vector, int64_t channels, float absent, float *values)
{
    if (vector.data)
        row_of(vector, 0).load(channels, values);
    else
        fill(values, channels, absent);
}

/* Moves a running statistic towards factor * batch. */
void update_running(const gh_array &running, const float *batch, double factor, double momentum)
{
    for (int64_t first = 0; running.data && first < running.shape[0]; first += chunk) {
        float buffer[chunk];
        const int64_t count = smaller(chunk, running.shape[0] - first);
        Line line = row_of(running, 0).from(first);
        float *values = line.read(count, buffer);
        for (int64_t i = 0; i < count; i++)
            values[i] = float((1 - momentum) * values[i] + momentum * factor * batch[first + i]);
        line.write(count, values);
    }
}

} // namespace

gh_status run_batch_norm_moments(const gh_launch &launch, const Context &context)
{
    const gh_array &x = launch.inputs[0];
    const Tasks tasks(x, context);
    const Sums *sums = add_up(tasks, x, x, context);
    if (!sums)
        return GH_ERR_DEVICE_MEMORY;
    auto *means = static_cast<float *>(launch.outputs[0].data);
    float *variances = means + tasks.channels;
    const auto count = double(tasks.pixels);
    for (int64_t channel = 0; channel < tasks.channels; channel++) {
        double mean = sums[channel].plain / count;
        means[channel] = float(mean);
        variances[channel] = float(larger(sums[channel].weighted / count - mean * mean, 0.0));
    }
    update_running(launch.outputs[1], means, 1, launch.attrs.batch_norm.momentum);
    update_running(launch.outputs[2], variances, count / (count - 1), launch.attrs.batch_norm.momentum);
    return GH_OK;
}

gh_status run_batch_norm(const gh_launch &launch, const Context &context)
{
    const gh_array &input = launch.inputs[0];
    const Tasks tasks(input, context);
    const int64_t channels = tasks.channels;
    float *gains = take_scratch<float>(context, 2 * channels);
    if (!gains)
        return GH_ERR_DEVICE_MEMORY;
    auto *means = static_cast<float *>(launch.outputs[1].data);
    float *inverse_deviations = means + channels, *biases = gains + channels;
    row_of(launch.inputs[1], 0).load(channels, means);
    row_of(launch.inputs[2], 0).load(channels, inverse_deviations);
    load_or(launch.inputs[3], channels, 1, gains);
    load_or(launch.inputs[4], channels, 0, biases);
    for (int64_t channel = 0; channel < channels; channel++) {
        float &inverse = inverse_deviations[channel];
        inverse = float(1 / __builtin_sqrt(inverse + launch.attrs.batch_norm.eps));
        gains[channel] *= inverse;
    }

    tasks.share([&](int64_t task) {
        alignas(64) float buffer[chunk];
        tasks.each_piece_of(task, [&](Piece piece) {
            const float *x = piece.in(input).read(piece.count, buffer);
            Line line = piece.in(launch.outputs[0]);
            float *result = line.target(buffer);
            each_vector(piece.count, [=](auto at) {
                at.put(result,
                       (at.get(x) - piece.of(means, at)) * piece.of(gains, at) + piece.of(biases, at));
            });
            line.write(piece.count, result);
        });
    });
    return GH_OK;
}

gh_status run_batch_norm_backward(const gh_launch &launch, const Context &context)
{
    const gh_array &incoming = launch.inputs[0], &input = launch.inputs[1];
    const Tasks tasks(input, context);
    const int64_t channels = tasks.channels;
    const Sums *sums = add_up(tasks, incoming, input, context);
    float *gains = sums ? take_scratch<float>(context, 3 * channels) : nullptr;
    if (!gains)
        return GH_ERR_DEVICE_MEMORY;
    const auto *means = static_cast<const float *>(launch.inputs[2].data);
    float *shifts = gains + channels, *slopes = shifts + channels;
    const bool training = launch.attrs.batch_norm.training;
    load_or(launch.inputs[3], channels, 1, gains);
    for (int64_t channel = 0; channel < channels; channel++) {
        const double inverse = means[channels + channel], bias_grad = sums[channel].plain;
        const double weight_grad = (sums[channel].weighted - means[channel] * bias_grad) * inverse;
        static_cast<float *>(launch.outputs[1].data)[channel] = float(weight_grad);
        static_cast<float *>(launch.outputs[2].data)[channel] = float(bias_grad);
        gains[channel] *= float(inverse);
        shifts[channel] = float(bias_grad / double(tasks.pixels));
        slopes[channel] = float(weight_grad * inverse / double(tasks.pixels));
    }

    tasks.share([&](int64_t task) {
        alignas(64) float buffers[2][chunk];
        tasks.each_piece_of(task, [&](Piece piece) {
            const float *grads = piece.in(incoming).read(piece.count, buffers[0]);
            const float *x = training ? piece.in(input).read(piece.count, buffers[1]) : nullptr;
            Line line = piece.in(launch.outputs[0]);
            float *result = line.target(buffers[0]);
            each_vector(piece.count, [=](auto at) {
                Vec grad = at.get(grads);
                if (x)
                    grad -= piece.of(shifts, at) + (at.get(x) - piece.of(means, at)) * piece.of(slopes, at);
                at.put(result, grad * piece.of(gains, at));
            });
            line.write(piece.count, result);
        });
    });
    return GH_OK;
}

} // namespace GH_ISA
