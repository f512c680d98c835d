/* For each tap of the filter, the gradient is a product over the pixels: the input's channels by the
 * result's. A block of the result's gradient stays in the first cache while all taps and input channels meet
 * it. Products with the padding are skipped. */
#include "device/cpu/kernels/weight_gradient.hpp"

namespace GH_ISA {
namespace {

/* A tile of sums fills the registers: some input channels by some vectors of output channels. */
constexpr int tile_inputs = 6, tile_vectors = lanes == 16 ? 4 : 2;
constexpr int64_t tile_outputs = tile_vectors * lanes;
constexpr int64_t block_pixels = 6272 / tile_outputs;
/* Of one task. They should stay in the second cache. */
constexpr int64_t most_sums = 80 << 10;

/* A pixel of the input that a tap joins with one of the block. Both are offsets in floats. */
struct Pair {
    int64_t input, grad;
};

/* `sums` has a row of tile_outputs for each input channel. */
template <int inputs>
void add_tile(const float *x, const float *block, const Pair *pairs, int64_t count, float *sums,
              int64_t row_stride)
{
    Vec tile[inputs][tile_vectors] = {};
    for (const Pair *pair = pairs; pair < pairs + count; pair++) {
        __builtin_prefetch(x + pair->input + 16 + inputs); /* for the tiles that follow */
        Vec grads[tile_vectors];
#pragma GCC unroll 4
        for (int v = 0; v < tile_vectors; v++)
            grads[v] = WholeVector{v * lanes}.get(block + pair->grad);
#pragma GCC unroll 6
        for (int i = 0; i < inputs; i++) {
            const Vec value = splat(x[pair->input + i]);
#pragma GCC unroll 4
            for (int v = 0; v < tile_vectors; v++)
                tile[i][v] += value * grads[v];
        }
    }
#pragma GCC unroll 6
    for (int i = 0; i < inputs; i++) {
#pragma GCC unroll 4
        for (int v = 0; v < tile_vectors; v++) {
            const WholeVector at{i * row_stride + v * lanes};
            at.put(sums, at.get(sums) + tile[i][v]);
        }
    }
}

constexpr decltype(&add_tile<1>) add_tile_of[] = {nullptr,     add_tile<1>, add_tile<2>, add_tile<3>,
                                                  add_tile<4>, add_tile<5>, add_tile<6>};

struct Range {
    int64_t first, count;
};

Range share_of(int64_t total, int64_t shares, int64_t number)
{
    return {number * total / shares, (number + 1) * total / shares - number * total / shares};
}

/* Lists the pairs of one tap for some pixels of the result, and returns their number. */
int64_t list_pairs(const gh_convolution &convolution, Range pixels, int64_t tap, Pair *pairs)
{
    const gh_array &x = convolution.arrays[GH_CONVOLUTION_INPUT];
    const gh_convolution_attrs &attrs = convolution.attrs;
    const int64_t *extent = convolution.arrays[GH_CONVOLUTION_RESULT].shape + GH_IMAGE_HEIGHT;
    const int64_t filter_width = convolution.arrays[GH_CONVOLUTION_WEIGHT].shape[GH_IMAGE_WIDTH];
    const int64_t top = tap / filter_width * attrs.dilation[0] - attrs.padding[0];
    const int64_t left = tap % filter_width * attrs.dilation[1] - attrs.padding[1];
    const int64_t step = attrs.stride[1], input_step = step * x.stride[GH_IMAGE_WIDTH];
    const int64_t first_inside = divide_up(larger<int64_t>(-left, 0), step);
    const int64_t end_inside = divide_up(larger<int64_t>(x.shape[GH_IMAGE_WIDTH] - left, 0), step);
    int64_t count = 0;
    each_piece(pixels.first, pixels.first + pixels.count, extent[1],
               [&](int64_t line, int64_t column, int64_t length) {
                   const int64_t row = top + line % extent[0] * attrs.stride[0];
                   if (row < 0 || row >= x.shape[GH_IMAGE_HEIGHT])
                       return;
                   const int64_t row_start =
                       line / extent[0] * x.stride[GH_IMAGE_BATCH] + row * x.stride[GH_IMAGE_HEIGHT];
                   const int64_t first = larger(column, first_inside),
                                 end = smaller(column + length, end_inside);
                   Pair next{row_start + left * x.stride[GH_IMAGE_WIDTH] + first * input_step,
                             (line * extent[1] + first - pixels.first) * tile_outputs};
                   const int64_t added = larger<int64_t>(end - first, 0);
                   Pair *const own = pairs + count;
                   for (int64_t i = 0; i < added; i++) {
                       own[i] = next;
                       next = {next.input + input_step, next.grad + tile_outputs};
                   }
                   count += added;
               });
    return count;
}

/* Leaves [input channels, taps, tile_outputs] in `sums`. */
void add_up(const gh_convolution &convolution, int64_t first_output, Range inputs, Range pixels, float *sums)
{
    const gh_array &weight = convolution.arrays[GH_CONVOLUTION_WEIGHT];
    const int64_t taps = gh_array_count(&weight, GH_IMAGE_HEIGHT, GH_IMAGE_RANK),
                  row_stride = taps * tile_outputs;
    const auto *x = static_cast<const float *>(convolution.arrays[GH_CONVOLUTION_INPUT].data) + inputs.first;
    const auto *grad =
        static_cast<const float *>(convolution.arrays[GH_CONVOLUTION_RESULT].data) + first_output;
    fill(sums, inputs.count * row_stride, 0.0f);
    alignas(64) float block[block_pixels][tile_outputs];
    Pair pairs[block_pixels];
    for (int64_t done = 0; done < pixels.count; done += block_pixels) {
        const Range taken{pixels.first + done, smaller(block_pixels, pixels.count - done)};
        for (int64_t i = 0; i < taken.count; i++)
            memcpy(block[i], grad + (taken.first + i) * weight.shape[0], sizeof block[i]);
        for (int64_t tap = 0; tap < taps; tap++) {
            const int64_t count = list_pairs(convolution, taken, tap, pairs);
            for (int64_t i = 0; i < inputs.count; i += tile_inputs)
                add_tile_of[smaller<int64_t>(tile_inputs, inputs.count - i)](
                    x + i, block[0], pairs, count, sums + i * row_stride + tap * tile_outputs, row_stride);
        }
    }
}

} // namespace

bool suits_weight_gradient(const gh_convolution &convolution)
{
    const gh_array &weight = convolution.arrays[GH_CONVOLUTION_WEIGHT];
    return lanes >= 8 && convolution.written == GH_CONVOLUTION_WEIGHT && weight.dtype == GH_F32 &&
           convolution.attrs.groups == 1 && weight.shape[0] % tile_outputs == 0;
}

gh_status find_weight_gradient(const gh_convolution &convolution, const Context &context)
{
    const gh_array &weight = convolution.arrays[GH_CONVOLUTION_WEIGHT];
    const int64_t inputs = weight.shape[1], taps = gh_array_count(&weight, GH_IMAGE_HEIGHT, GH_IMAGE_RANK);
    const int64_t pixels = gh_array_numel(&convolution.arrays[GH_CONVOLUTION_RESULT]) / weight.shape[0];
    const int64_t numel = gh_array_numel(&weight);

    /* A task has one tile's outputs and a share of the inputs. If that leaves threads idle, the pixels are
     * shared too. */
    const int64_t shares = smaller(inputs, divide_up(inputs * taps * tile_outputs, most_sums));
    const int64_t tiles = weight.shape[0] / tile_outputs * shares;
    const int64_t task_sums = divide_up(inputs, shares) * taps * tile_outputs;
    const int64_t parts =
        tiles % context.threads == 0 || tiles >= 8 * int64_t{context.threads}
            ? 1
            : smaller(divide_up(pixels, block_pixels), tiles < context.threads ? context.threads / tiles : 2);
    const int32_t threads = int32_t(smaller<int64_t>(context.threads, tiles * parts));
    float *sums = take_scratch<float>(context, threads * task_sums + (parts - 1) * numel);
    if (!sums || context.is_dry)
        return sums ? GH_OK : GH_ERR_DEVICE_MEMORY;

    auto *total = static_cast<float *>(weight.data);
    float *later_parts = sums + threads * task_sums;
    Context alone = context;
    alone.threads = 1;
    GH_TRY(run_tasks(threads, tiles * parts, [&](int64_t task, int32_t thread) {
        const int64_t part = task / tiles, first_output = task % tiles / shares * tile_outputs;
        const Range own = share_of(inputs, shares, task % shares);
        add_up(convolution, first_output, own, share_of(pixels, parts, part), sums + thread * task_sums);
        float *target = (part == 0 ? total : later_parts + (part - 1) * numel) +
                        (first_output * inputs + own.first) * taps;
        copy_floats(
            {target, GH_F32, 2, {tile_outputs, own.count * taps}, {inputs * taps, 1}},
            {sums + thread * task_sums, GH_F32, 2, {tile_outputs, own.count * taps}, {1, tile_outputs}},
            alone);
        return GH_OK;
    }));
    share_out(threads_for(context, numel, parts - 1), numel, [&](int64_t begin, int64_t end, int32_t) {
        for (const float *part = later_parts; part < later_parts + (parts - 1) * numel; part += numel)
            each_vector(begin, end, [=](auto at) { at.put(total, at.get(total) + at.get(part)); });
    });
    return GH_OK;
}

} // namespace GH_ISA
