/* arange and the random generators. Compiled without FMA contraction, as device/philox.h requires. */
#include "device/cpu/kernels/kernel.hpp"

extern "C" {
#include "device/philox.h"
}

namespace GH_ISA {
namespace {

struct Draw {
    uint64_t seed, number;
};

/* Each fills whole blocks of Philox words, from an element that starts one. */

void uniform(Draw draw, int64_t first, int64_t count, int bits, float *values)
{
#pragma omp simd
    for (int64_t block = 0; block < divide_up(count, 4); block++) {
        gh_philox_words words = gh_philox(draw.seed, draw.number, first / 4 + block);
        values[4 * block] = gh_random_unit(words.w0, bits);
        values[4 * block + 1] = gh_random_unit(words.w1, bits);
        values[4 * block + 2] = gh_random_unit(words.w2, bits);
        values[4 * block + 3] = gh_random_unit(words.w3, bits);
    }
}

void normal(Draw draw, int64_t first, int64_t count, float *values)
{
    uint32_t radius_words[chunk / 2] = {}, angle_words[chunk / 2] = {};
    int64_t blocks = divide_up(count, 4);
    for (int64_t block = 0; block < blocks; block++) {
        gh_philox_words words = gh_philox(draw.seed, draw.number, first / 4 + block);
        radius_words[2 * block] = words.w0;
        angle_words[2 * block] = words.w1;
        radius_words[2 * block + 1] = words.w2;
        angle_words[2 * block + 1] = words.w3;
    }
#pragma omp simd
    for (int64_t pair = 0; pair < 2 * blocks; pair++)
        gh_random_normal_pair(radius_words[pair], angle_words[pair], &values[2 * pair],
                              &values[2 * pair + 1]);
}

template <class T>
void integers(Draw draw, int64_t first, int64_t count, const gh_generate_attrs &attrs, T *values)
{
    auto lowest = int64_t(attrs.beta);
    auto choices = uint64_t(attrs.alpha);
    for (int64_t block = 0; block < divide_up(count, 2); block++) {
        gh_philox_words words = gh_philox(draw.seed, draw.number, first / 2 + block);
        values[2 * block] = T(lowest + int64_t(gh_random_below(words.w0, words.w1, choices)));
        values[2 * block + 1] = T(lowest + int64_t(gh_random_below(words.w2, words.w3, choices)));
    }
}

void generate(const gh_launch &launch, Draw draw, int64_t first, int64_t count, int64_t *values)
{
    if (launch.kernel == GH_KERNEL_randint)
        integers(draw, first, count, launch.attrs.generate, values);
    else
        for (int64_t i = 0; i < count; i++)
            values[i] =
                int64_t(launch.attrs.generate.beta) + (first + i) * int64_t(launch.attrs.generate.alpha);
}

void generate(const gh_launch &launch, Draw draw, int64_t first, int64_t count, float *values)
{
    const gh_generate_attrs &attrs = launch.attrs.generate;
    gh_dtype dtype = launch.outputs[0].dtype;
    if (launch.kernel == GH_KERNEL_arange) {
        for (int64_t i = 0; i < count; i++)
            values[i] = float(attrs.beta + double(first + i) * attrs.alpha);
    } else if (launch.kernel == GH_KERNEL_randint) {
        integers(draw, first, count, attrs, values);
    } else {
        if (launch.kernel == GH_KERNEL_normal)
            normal(draw, first, count, values);
        else
            uniform(draw, first, count, dtype == GH_F32 ? 24 : dtype == GH_F16 ? 11 : 8, values);
        auto scale = float(attrs.alpha), shift = float(attrs.beta);
        each_vector(count, [=](auto at) { at.put(values, at.get(values) * scale + shift); });
    }
}

template <class T>
void generate_all(const gh_launch &launch, Draw draw, const Context &context)
{
    const gh_array &result = launch.outputs[0];
    gh_array flat{result.data, result.dtype, 1, {gh_array_numel(&result)}, {1}};
    each_piece_of(flat, context, [&](int64_t, int64_t first, int64_t count) {
        T values[chunk];
        generate(launch, draw, first, count, values);
        line_at(flat, first, 1).store(count, values);
    });
}

} // namespace

gh_status run_generate(const gh_launch &launch, const Context &context)
{
    Draw draw{uint64_t(launch.attrs.generate.seed), uint64_t(launch.attrs.generate.draw)};
    if (const auto *start = static_cast<const uint64_t *>(launch.inputs[0].data))
        draw = {draw.seed + start[0], draw.number + start[1]};
    (launch.on_integers ? generate_all<int64_t> : generate_all<float>)(launch, draw, context);
    return GH_OK;
}

} // namespace GH_ISA
