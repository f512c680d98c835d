/* Max and average pooling. A gradient gathers from the windows that hold its pixel, so its sums repeat. */
#define WANTED_BLOCKS 2
#include "device/cuda/kernels/image_parameters.h"
#include "device/cuda/kernels/places.cuh"

namespace {

struct Spot {
    int64_t image, row, column, pack;
};

/* Winners fill a pack, as the values do. */
template <class T>
using Winner = std::conditional_t<T::width == 8, uint16_t, int32_t>;

template <class T>
struct alignas(T::width == 1 ? 4 : GH_CUDA_PACK_BYTES) Winners {
    Winner<T> at[T::width];
};

DEVICE int64_t take_remainder(int64_t &number, int64_t divisor)
{
    int64_t whole = quotient(number, divisor), remainder = number - whole * divisor;
    number = whole;
    return remainder;
}

template <class T>
DEVICE Spot own_spot(const gh_cuda_pool &p, const int64_t *extent)
{
    Spot spot{thread_number()};
    if (p.by_channels)
        spot.pack = take_remainder(spot.image, packs_in<T>(p.channels));
    spot.column = take_remainder(spot.image, extent[1]);
    spot.row = take_remainder(spot.image, extent[0]);
    if (!p.by_channels)
        spot.pack = take_remainder(spot.image, packs_in<T>(p.channels));
    return spot;
}

/* Those of the forward kernel's thread for a pooled pixel. */
template <class T>
DEVICE Winners<T> &winners_at(const gh_cuda_pool &p, const Spot &spot)
{
    const int64_t packs = packs_in<T>(p.channels), pixels = p.pooled_extent[0] * p.pooled_extent[1];
    const int64_t pixel = spot.row * p.pooled_extent[1] + spot.column;
    const int64_t in_image = p.by_channels ? pixel * packs + spot.pack : spot.pack * pixels + pixel;
    return static_cast<Winners<T> *>(p.winners)[spot.image * pixels * packs + in_image];
}

DEVICE char *pixel_at(const gh_cuda_operand &operand, const Spot &spot)
{
    return operand.data + spot.image * operand.stride_bytes[0] + spot.row * operand.stride_bytes[1] +
           spot.column * operand.stride_bytes[2];
}

template <class T>
DEVICE Values<T> load_at(const gh_cuda_operand &operand, const Spot &spot)
{
    return load<T>(operand, pixel_at(operand, spot), spot.pack * T::width);
}

template <class T>
DEVICE void store_at(const gh_cuda_pool &p, const gh_cuda_operand &operand, const Spot &spot,
                     Values<T> values, bool is_mean)
{
    const int64_t channel = spot.pack * T::width;
    if (is_mean)
        EACH_ELEMENT(i) values.at[i] /= float(p.size[0] * p.size[1]);
    store<T>(operand, pixel_at(operand, spot), channel, elements_at<T>(channel, p.channels), values);
}

DEVICE int64_t window_start(const gh_cuda_pool &p, int axis, int64_t position)
{
    return position * p.stride[axis] - p.padding[axis];
}

DEVICE int32_t place_in_window(const gh_cuda_pool &p, const Spot &window, const Spot &pixel)
{
    return int32_t((pixel.row - window_start(p, 0, window.row)) * p.size[1] + pixel.column -
                   window_start(p, 1, window.column));
}

template <class T, bool is_max>
DEVICE void pool(const gh_cuda_pool &p)
{
    const Spot window = own_spot<T>(p, p.pooled_extent);
    if (window.image >= p.images)
        return;
    const int64_t top = window_start(p, 0, window.row), left = window_start(p, 1, window.column);
    const int64_t bottom = min(top + p.size[0], p.image_extent[0]);
    const int64_t right = min(left + p.size[1], p.image_extent[1]);
    const Spot first{window.image, max(top, int64_t{0}), max(left, int64_t{0}), window.pack};
    Values<T> result = repeated<T>(is_max ? -INFINITY : 0);
    Winners<T> winners;
    EACH_ELEMENT(i) winners.at[i] = place_in_window(p, window, first);
    for (Spot pixel = first; pixel.row < bottom; pixel.row++) {
        for (pixel.column = first.column; pixel.column < right; pixel.column++) {
            const Values<T> x = load_at<T>(p.image, pixel);
            EACH_ELEMENT(i)
            {
                if (!is_max) {
                    result.at[i] += x.at[i];
                } else if (x.at[i] > result.at[i] || x.at[i] != x.at[i]) {
                    result.at[i] = x.at[i];
                    winners.at[i] = place_in_window(p, window, pixel);
                }
            }
        }
    }
    if (p.pooled.data)
        store_at<T>(p, p.pooled, window, result, !is_max);
    else
        winners_at<T>(p, window) = winners;
}

/* The windows that hold a position. */
struct Windows {
    int64_t last;
    int32_t count, place_in_last;

    MEMBER Windows(const gh_cuda_pool &p, int axis, int64_t position)
    {
        const int64_t padded = position + p.padding[axis];
        last = min(quotient(padded, p.stride[axis]), p.pooled_extent[axis] - 1);
        place_in_last = int32_t(min(padded - last * p.stride[axis], int64_t(p.size[axis])));
        const uint32_t room = p.size[axis] - place_in_last, stride = p.stride[axis];
        count = int32_t(min(int64_t((room + stride - 1) / stride), last + 1));
    }
};

template <class T, bool is_max>
DEVICE void spread(const gh_cuda_pool &p)
{
    const Spot pixel = own_spot<T>(p, p.image_extent);
    if (pixel.image >= p.images)
        return;
    const Windows down(p, 0, pixel.row), across(p, 1, pixel.column);
    const Spot last{pixel.image, down.last, across.last, pixel.pack};
    const char *last_grad = pixel_at(p.pooled, last);
    const Winners<T> *last_winners = &winners_at<T>(p, last);
    const int64_t pixel_winners = p.by_channels ? packs_in<T>(p.channels) : 1;
    Values<T> sum{};
    NO_UNROLL for (int32_t up = down.count - 1; up >= 0; up--)
    {
        const char *row_grad = last_grad - up * p.pooled.stride_bytes[1];
        const Winners<T> *row_winners = last_winners - up * p.pooled_extent[1] * pixel_winners;
        const int32_t row_place = (down.place_in_last + up * p.stride[0]) * p.size[1] + across.place_in_last;
        NO_UNROLL for (int32_t left = across.count - 1; left >= 0; left--)
        {
            const Values<T> grad =
                load<T>(p.pooled, row_grad - left * p.pooled.stride_bytes[2], pixel.pack * T::width);
            const Winners<T> winners = is_max ? row_winners[-left * pixel_winners] : Winners<T>{};
            const auto place = Winner<T>(row_place + left * p.stride[1]);
            EACH_ELEMENT(i) if (!is_max || winners.at[i] == place) sum.at[i] += grad.at[i];
        }
    }
    store_at<T>(p, p.image, pixel, sum, !is_max);
}

} // namespace

FLOAT_VARIANTS(max_pool2d, gh_cuda_pool, pool<T, true>(p))
FLOAT_VARIANTS(avg_pool2d, gh_cuda_pool, pool<T, false>(p))
FLOAT_VARIANTS(max_pool2d_backward, gh_cuda_pool, spread<T, true>(p))
FLOAT_VARIANTS(avg_pool2d_backward, gh_cuda_pool, spread<T, false>(p))
