/* arange and the random generators. Compiled without FMA contraction, as device/philox.h requires. */
#include "device/cuda/kernels/places.cuh"
#include "device/philox.h"

namespace {

DEVICE gh_philox_words words_of(const gh_cuda_generation &p, uint64_t block)
{
    return gh_philox(p.seed + (p.start ? p.start[0] : 0), p.draw + (p.start ? p.start[1] : 0), block);
}

/* The number of an element of a pack, among the `count` elements that one draw of Philox serves. */
template <class T, int count>
DEVICE int place_in_draw(int64_t first, int i)
{
    return T::width == 1 ? int(first % count) : i % count;
}

template <class T>
DEVICE Values<T> random_integers(const gh_cuda_generation &p, int64_t first)
{
    Values<T> values;
    gh_philox_words words{};
    EACH_ELEMENT(i)
    {
        if (i % 2 == 0)
            words = words_of(p, uint64_t(first + i) / 2);
        const bool is_second = place_in_draw<T, 2>(first, i);
        const uint64_t drawn = gh_random_below(is_second ? words.w2 : words.w0,
                                               is_second ? words.w3 : words.w1, uint64_t(p.alpha));
        values.at[i] = typename T::Value(int64_t(p.beta) + int64_t(drawn));
    }
    return values;
}

template <class T>
DEVICE Values<T> random_floats(const gh_cuda_generation &p, int64_t first)
{
    const int bits = p.result.dtype == GH_F32 ? 24 : p.result.dtype == GH_F16 ? 11 : 8;
    Values<T> values;
    float drawn[4] = {};
    EACH_ELEMENT(i)
    {
        if (i % 4 == 0) {
            const gh_philox_words words = words_of(p, uint64_t(first + i) / 4);
            if (p.kernel == GH_KERNEL_normal) {
                gh_random_normal_pair(words.w0, words.w1, &drawn[0], &drawn[1]);
                gh_random_normal_pair(words.w2, words.w3, &drawn[2], &drawn[3]);
            } else {
                drawn[0] = gh_random_unit(words.w0, bits);
                drawn[1] = gh_random_unit(words.w1, bits);
                drawn[2] = gh_random_unit(words.w2, bits);
                drawn[3] = gh_random_unit(words.w3, bits);
            }
        }
        const int place = place_in_draw<T, 4>(first, i);
        const float unit = place < 2 ? (place == 0 ? drawn[0] : drawn[1]) : place == 2 ? drawn[2] : drawn[3];
        values.at[i] = unit * float(p.alpha) + float(p.beta);
    }
    return values;
}

template <class T>
DEVICE void generate(const gh_cuda_generation &p)
{
    const int64_t first = thread_number() * T::width;
    if (first >= p.count)
        return;
    Values<T> values;
    if (p.kernel == GH_KERNEL_randint)
        values = random_integers<T>(p, first);
    else if constexpr (sizeof(typename T::Value) == sizeof(int64_t))
        values.at[0] = int64_t(p.beta) + first * int64_t(p.alpha);
    else if (p.kernel == GH_KERNEL_arange)
        EACH_ELEMENT(i) values.at[i] = float(p.beta + double(first + i) * p.alpha);
    else
        values = random_floats<T>(p, first);
    store<T>(p.result, p.result.data, first, elements_at<T>(first, p.count), values);
}

} // namespace

ALL_VARIANTS(generate, gh_cuda_generation, generate<T>(p))
