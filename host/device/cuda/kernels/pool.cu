/* Max and average pooling. A gradient gathers from the windows that hold its pixel, so its sums repeat. */
#define WANTED_BLOCKS 2
#include "device/cuda/kernels/image_parameters.h"
#include "device/cuda/kernels/places.cuh"

namespace {

struct Spot {
    int64_t image, row, column, pack;
};

template <class T>
struct alignas(T::width == 1 ? 4 : GH_CUDA_PACK_BYTES) Winners {
    int32_t at[T::width];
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
    return reinterpret_cast<Winners<T> *>(p.winners)[spot.image * pixels * packs + in_image];
}

DEVICE char *pixel_at(const gh_cuda_operand &operand, const Spot &spot)
{
    return operand.data + spot.image * operand.stride_bytes[0] + spot.row * operand.stride_bytes[1] +
           spot.column * operand.stride_bytes[2];
}

template <class T>
DEVICE Values<T> load_at(const gh_cuda_operand &operand, const Spot &spot)
{
    return widen<T>(fetch<T>(operand, pixel_at(operand, spot), spot.pack * T::width));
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

/* The windows from *first up to *end hold this position. */
DEVICE void windows_over(const gh_cuda_pool &p, int axis, int64_t position, int64_t *first, int64_t *end)
{
    const int64_t padded = position + p.padding[axis];
    *first = padded < p.size[axis] ? 0 : quotient(padded - p.size[axis], p.stride[axis]) + 1;
    *end = min(quotient(padded, p.stride[axis]) + 1, p.pooled_extent[axis]);
}

template <class T, bool is_max>
DEVICE void spread(const gh_cuda_pool &p)
{
    const Spot pixel = own_spot<T>(p, p.image_extent);
    if (pixel.image >= p.images)
        return;
    Spot first = pixel, end;
    windows_over(p, 0, pixel.row, &first.row, &end.row);
    windows_over(p, 1, pixel.column, &first.column, &end.column);
    Values<T> sum{};
    for (Spot window = first; window.row < end.row; window.row++) {
        for (window.column = first.column; window.column < end.column; window.column++) {
            const Values<T> grad = load_at<T>(p.pooled, window);
            const Winners<T> winners = is_max ? winners_at<T>(p, window) : Winners<T>{};
            const int32_t place = place_in_window(p, window, pixel);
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
