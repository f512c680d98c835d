/* Max and average pooling, on vectors of channels. oneDNN's max pooling drops NaNs, and has no f16 before
 * version 3. */
#include "device/cpu/kernels/kernel.hpp"

extern "C" {
#include "device/images.h"
}

namespace GH_ISA {
namespace {

typedef int32_t Positions __attribute__((vector_size(GH_VECTOR_BYTES)));

/* Some channels of one image, as adjacent floats. */
struct Slab {
    float *data;
    int64_t height, width, row_stride, pixel_stride;
    float *at(int64_t row, int64_t column) const { return data + row * row_stride + column * pixel_stride; }
};

/* The part of a window that lies in the image. */
struct Window {
    int64_t top, bottom, left, right;

    /* Calls visit(pixel's floats, its number in the window), row by row. */
    template <class Visit>
    [[gnu::always_inline]] void each_pixel(const Slab &slab, Visit visit) const
    {
        int32_t number = 0;
        for (int64_t row = top; row < bottom; row++)
            for (int64_t column = left; column < right; column++)
                visit(slab.at(row, column), number++);
    }
};

/* Calls body(window, the pooled pixel's floats, position among the channels) for each vector of `pooled`. */
template <class Body>
[[gnu::always_inline]] inline void each_window(const gh_pool_attrs &attrs, const Slab &image,
                                               const Slab &pooled, int64_t channels, Body body)
{
    for (int64_t row = 0; row < pooled.height; row++) {
        for (int64_t column = 0; column < pooled.width; column++) {
            int64_t top = row * attrs.stride[0] - attrs.padding[0];
            int64_t left = column * attrs.stride[1] - attrs.padding[1];
            Window window{larger<int64_t>(top, 0), smaller(top + attrs.size[0], image.height),
                          larger<int64_t>(left, 0), smaller(left + attrs.size[1], image.width)};
            each_vector(channels, [&](auto at) { body(window, pooled.at(row, column), at); });
        }
    }
}

struct Winner {
    Vec value;
    Positions number;
};

template <class At>
[[gnu::always_inline]] inline Winner find_winner(const Window &window, const Slab &x, At at)
{
    Winner best{splat(-infinity), Positions{}};
    window.each_pixel(x, [&](const float *pixel, int32_t number) {
        Vec value = at.get(pixel);
        auto wins = (value > best.value) | (value != value); // NOLINT(misc-redundant-expression)
        best = {wins ? value : best.value, wins ? Positions{} + number : best.number};
    });
    return best;
}

/* Whether kernels can use an operand's slabs where they lie. */
bool is_direct(const gh_array &images)
{
    return images.dtype == GH_F32 && images.stride[GH_IMAGE_CHANNEL] == 1;
}

/* A slab of an operand, which passes through the buffer unless it is direct. */
struct StagedSlab {
    gh_array stored, floats; /* height, width, channel */

    StagedSlab(const gh_array &images, int64_t image, int64_t first, int64_t channels, float *buffer)
    {
        const int64_t *shape = images.shape, *stride = images.stride;
        stored = {line_at(images, image * stride[GH_IMAGE_BATCH] + first * stride[GH_IMAGE_CHANNEL], 1).data,
                  images.dtype,
                  3,
                  {shape[GH_IMAGE_HEIGHT], shape[GH_IMAGE_WIDTH], channels},
                  {stride[GH_IMAGE_HEIGHT], stride[GH_IMAGE_WIDTH], stride[GH_IMAGE_CHANNEL]}};
        floats = is_direct(images) ? stored : gh_array_row_major(GH_F32, 3, stored.shape);
        floats.data = is_direct(images) ? stored.data : buffer;
    }

    Slab slab() const
    {
        return {static_cast<float *>(floats.data), floats.shape[0], floats.shape[1], floats.stride[0],
                floats.stride[1]};
    }

    static void copy(gh_array to, gh_array from, const Context &context)
    {
        if (to.data == from.data)
            return;
        gh_array *both[] = {&to, &from};
        gh_arrays_flatten(both, 2);
        copy_floats(to, from, context);
    }
};

/* Calls body(output, first input, second input, channels) on slabs that cover the launch. */
template <class Body>
gh_status each_slab(const gh_launch &launch, const Context &context, Body body)
{
    const gh_array *operands[] = {&launch.outputs[0], &launch.inputs[0], &launch.inputs[1]};
    const int count = launch.inputs[1].data ? 3 : 2;
    const int64_t images = operands[0]->shape[GH_IMAGE_BATCH],
                  channels = operands[0]->shape[GH_IMAGE_CHANNEL];
    int64_t starts[4] = {}, most_pixels = 0;
    for (int i = 0; i < count; i++) {
        int64_t pixels = gh_array_count(operands[i], GH_IMAGE_HEIGHT, GH_IMAGE_RANK);
        starts[i + 1] = starts[i] + (is_direct(*operands[i]) ? 0 : pixels);
        most_pixels = larger(most_pixels, pixels);
    }
    /* Narrow slabs fit the cache when they are staged, and give every thread a share of few images. */
    const bool is_narrow = starts[count] > 0 || images < context.threads;
    const int64_t width = smaller<int64_t>(channels, is_narrow ? 32 : chunk),
                  slabs = divide_up(channels, width);
    const int32_t threads = threads_for(context, images * slabs, most_pixels * width);
    float *buffers = take_scratch<float>(context, threads * starts[count] * width);
    if (!buffers || context.is_dry)
        return buffers ? GH_OK : GH_ERR_DEVICE_MEMORY;

    Context alone = context;
    alone.threads = 1;
    share_out(threads, images * slabs, [&](int64_t begin, int64_t end, int32_t thread) {
        for (int64_t task = begin; task < end; task++) {
            const int64_t first = task % slabs * width, taken = smaller(width, channels - first);
            auto stage = [&](int i) {
                return StagedSlab(*operands[i], task / slabs, first, taken,
                                  buffers + (thread * starts[count] + starts[i]) * width);
            };
            Slab inputs[2] = {};
            for (int i = 1; i < count; i++) {
                StagedSlab input = stage(i);
                StagedSlab::copy(input.floats, input.stored, alone);
                inputs[i - 1] = input.slab();
            }
            StagedSlab output = stage(0);
            body(output.slab(), inputs[0], inputs[1], taken);
            StagedSlab::copy(output.stored, output.floats, alone);
        }
    });
    return GH_OK;
}

float area_of(const gh_pool_attrs &attrs)
{
    return float(attrs.size[0] * attrs.size[1]);
}

} // namespace

gh_status run_pool2d(const gh_launch &launch, const Context &context)
{
    const gh_pool_attrs attrs = launch.attrs.pool;
    return each_slab(launch, context, [&](Slab result, Slab x, Slab, int64_t channels) {
        if (launch.kernel == GH_KERNEL_max_pool2d)
            return each_window(attrs, x, result, channels, [=](const Window &window, float *pooled, auto at) {
                at.put(pooled, find_winner(window, x, at).value);
            });
        each_window(attrs, x, result, channels, [=](const Window &window, float *pooled, auto at) {
            Vec sum{};
            window.each_pixel(x, [&](const float *pixel, int32_t) { sum += at.get(pixel); });
            at.put(pooled, sum / area_of(attrs));
        });
    });
}

/* The winners are found again, so the forward pass stores no positions. */
gh_status run_pool2d_backward(const gh_launch &launch, const Context &context)
{
    const gh_pool_attrs attrs = launch.attrs.pool;
    return each_slab(launch, context, [&](Slab sums, Slab grad, Slab x, int64_t channels) {
        Window{0, sums.height, 0, sums.width}.each_pixel(sums, [=](float *pixel, int32_t) {
            each_vector(channels, [=](auto at) { at.put(pixel, Vec{}); });
        });
        if (launch.kernel == GH_KERNEL_avg_pool2d_backward)
            return each_window(
                attrs, sums, grad, channels, [=](const Window &window, float *pooled, auto at) {
                    Vec share = at.get(pooled) / area_of(attrs);
                    window.each_pixel(sums,
                                      [=](float *pixel, int32_t) { at.put(pixel, at.get(pixel) + share); });
                });
        each_window(attrs, sums, grad, channels, [=](const Window &window, float *pooled, auto at) {
            Vec incoming = at.get(pooled);
            Positions winner = find_winner(window, x, at).number;
            window.each_pixel(sums, [=](float *pixel, int32_t number) {
                at.put(pixel, at.get(pixel) + (winner == number ? incoming : Vec{}));
            });
        });
    });
}

} // namespace GH_ISA
