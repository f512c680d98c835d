/* multinomial and dropout. Compiled without FMA contraction, as device/sampling.h requires. */
#include "device/cpu/kernels/sort.hpp"

extern "C" {
#include "device/layout.h"
#include "device/sampling.h"
}

namespace GH_ISA {
namespace {

struct Draw {
    uint64_t seed, number;

    explicit Draw(const gh_launch &launch)
        : seed(uint64_t(launch.attrs.sample.seed)), number(uint64_t(launch.attrs.sample.draw))
    {
        if (const auto *start = static_cast<const uint64_t *>(launch.inputs[1].data)) {
            seed += start[0];
            number += start[1];
        }
    }

    /* A word for each of at most `chunk` elements, from `first` on. */
    const uint32_t *words(int64_t first, int64_t count, uint32_t (&buffer)[chunk + 4]) const
    {
#pragma omp simd
        for (int64_t block = 0; block < divide_up(first % 4 + count, 4); block++) {
            gh_philox_words four = gh_philox(seed, number, first / 4 + block);
            buffer[4 * block] = four.w0;
            buffer[4 * block + 1] = four.w1;
            buffer[4 * block + 2] = four.w2;
            buffer[4 * block + 3] = four.w3;
        }
        return buffer + first % 4;
    }
};

/* Calls body(first, count, values) for the pieces of a row of weights. */
template <class Body>
void each_chunk(const gh_array &weights, int64_t row, Body body)
{
    float buffer[chunk];
    for (int64_t first = 0; first < row_length(weights); first += chunk) {
        int64_t count = smaller(chunk, row_length(weights) - first);
        body(first, count, row_of(weights, row).from(first).read(count, buffer));
    }
}

/* The largest weight of a row, or 0 after a note in the error slot if nothing can be drawn from it. */
float largest_weight(const gh_launch &launch, int64_t row, const Context &context)
{
    float largest = 0;
    int32_t bad = 0;
    each_chunk(launch.inputs[0], row, [&](int64_t, int64_t count, const float *weights) {
        largest = larger(largest, max_of(weights, count));
        int32_t found = 0;
        for (int64_t i = 0; i < count; i++)
            found += !gh_weight_is_valid(weights[i]);
        bad |= found;
    });
    if (!bad && largest > 0)
        return largest;
#pragma omp critical
    check_index(row, bad ? GH_FAULT_BAD_WEIGHT : GH_FAULT_NO_WEIGHT, launch, context);
    return 0;
}

gh_status sample_with_replacement(const gh_launch &launch, const Context &context)
{
    const gh_array &weights = launch.inputs[0];
    const int64_t rows = row_count(weights), length = row_length(weights), count = launch.attrs.sample.count;
    const int32_t threads = threads_for(context, rows, length + 16 * count);
    auto *memory = take_scratch<int64_t>(context, threads * length);
    if (!memory || context.is_dry)
        return memory ? GH_OK : GH_ERR_DEVICE_MEMORY;
    const Draw draw(launch);
    share_out(threads, rows, [&](int64_t begin, int64_t end, int32_t thread) {
        int64_t *sums = memory + thread * length;
        for (int64_t row = begin; row < end; row++) {
            int64_t *samples = static_cast<int64_t *>(launch.outputs[0].data) + row * count;
            float largest = largest_weight(launch, row, context);
            if (largest == 0) {
                fill(samples, count, int64_t{0});
                continue;
            }
            const double scale = gh_weight_scale(largest, length);
            each_chunk(weights, row, [=](int64_t first, int64_t size, const float *values) {
                for (int64_t i = 0; i < size; i++)
                    sums[first + i] = gh_whole_weight(values[i], scale);
                int64_t total = first ? sums[first - 1] : 0;
                for (int64_t i = first; i < first + size; i++)
                    sums[i] = total += sums[i];
            });
            for (int64_t i = 0; i < count; i++)
                samples[i] =
                    gh_sample_position(sums, length, gh_philox(draw.seed, draw.number, row * count + i));
        }
    });
    return GH_OK;
}

gh_status sample_without_replacement(const gh_launch &launch, const Context &context)
{
    const gh_array &weights = launch.inputs[0];
    const int64_t rows = row_count(weights), length = row_length(weights);
    gh_array scores = gh_array_row_major(GH_F32, weights.rank, weights.shape);
    scores.data = take_scratch<float>(context, rows * length);
    if (!scores.data)
        return GH_ERR_DEVICE_MEMORY;
    auto score_rows = [&](int64_t begin, int64_t end, int32_t) {
        const Draw draw(launch);
        for (int64_t row = begin; row < end; row++) {
            const float largest = largest_weight(launch, row, context);
            each_chunk(weights, row, [&](int64_t first, int64_t count, const float *values) {
                uint32_t buffer[chunk + 4];
                const uint32_t *words = draw.words(row * length + first, count, buffer);
                float *own = static_cast<float *>(scores.data) + row * length + first;
#pragma omp simd
                for (int64_t i = 0; i < count; i++)
                    own[i] = gh_weight_score(values[i], largest, words[i]);
            });
        }
    };
    if (!context.is_dry)
        share_out(threads_for(context, rows, 4 * length), rows, score_rows);
    return sort_float_rows(scores, gh_array{}, launch.outputs[0], true, context);
}

} // namespace

gh_status run_multinomial(const gh_launch &launch, const Context &context)
{
    return launch.attrs.sample.replacement ? sample_with_replacement(launch, context)
                                           : sample_without_replacement(launch, context);
}

gh_status run_dropout(const gh_launch &launch, const Context &context)
{
    const Draw draw(launch);
    const auto p = float(launch.attrs.sample.p);
    const float scale = gh_dropout_scale(launch.attrs.sample.p);
    each_piece_of(launch.outputs[0], context, [&](int64_t, int64_t first, int64_t count) {
        uint32_t word_buffer[chunk + 4];
        float buffer[chunk];
        const uint32_t *words = draw.words(first, count, word_buffer);
        const float *values = row_of(launch.inputs[0], 0).from(first).read(count, buffer);
        Line line = row_of(launch.outputs[0], 0).from(first);
        float *results = line.target(buffer);
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            results[i] = values[i] * gh_dropout_factor(words[i], p, scale);
        line.write(count, results);
    });
    return GH_OK;
}

} // namespace GH_ISA
