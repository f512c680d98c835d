/* A copy that transposes. A block reads a tile in the source's order into shared memory, and writes it in the
 * result's order, so both touch whole sectors. */
#define WANTED_BLOCKS 4
#include "device/cuda/kernels/places.cuh"

namespace {

enum { RESULT, SOURCE };
constexpr int lanes = 32, batch = GH_CUDA_TRANSPOSED_BAND / lanes;

/* The block's tile, in the order that one operand has it. A warp takes 32 neighbouring elements, and then
 * those that lie 32, 64 and so on further along the long axis.
 *
 * In shared memory the short axis is adjacent, with a word of padding wherever a position of the long axis
 * starts in bank 0 again. So neither order has a bank conflict, whatever the short side is. */
struct Walk {
    const int64_t *axis_bytes;
    char *start;
    uint32_t short_side, present[2]; /* at an edge of the matrix, fewer than the tile's sides */
    bool short_is_adjacent;

    MEMBER Walk(const gh_cuda_transpose &p, int operand, int64_t matrix_bytes, const uint32_t tile[2])
        : axis_bytes(p.axis_bytes[operand]), start(p.operands[operand].data + matrix_bytes),
          short_side(p.tile_lengths[GH_CUDA_SHORT]),
          short_is_adjacent((p.adjacent_axis_of_result == GH_CUDA_SHORT) == (operand == RESULT))
    {
        UNROLL for (int axis = 0; axis < 2; axis++)
        {
            const int64_t first = int64_t(tile[axis]) * p.tile_lengths[axis];
            start += first * axis_bytes[axis];
            present[axis] = uint32_t(min(p.lengths[axis] - first, int64_t(p.tile_lengths[axis])));
        }
    }

    /* Calls use(address, place in shared memory, fetch(address, place)) for the thread's elements. */
    template <class Raw, class Fetch, class Use>
    MEMBER void each(Fetch fetch, Use use) const
    {
        const uint32_t padding_shift = 6 - __ffs(int(short_side | lanes));
        const uint32_t place_step = lanes * short_side + (lanes >> padding_shift);
        const int64_t step_bytes = lanes * axis_bytes[GH_CUDA_LONG];
        NO_UNROLL for (uint32_t turn = threadIdx.y;; turn += blockDim.y)
        {
            const uint32_t band = turn / short_side, line = turn - band * short_side;
            if (band * GH_CUDA_TRANSPOSED_BAND >= present[GH_CUDA_LONG])
                break;
            const uint32_t number = line * lanes + threadIdx.x;
            const uint32_t in_band = short_is_adjacent ? number / short_side : threadIdx.x;
            const uint32_t across = short_is_adjacent ? number - in_band * short_side : line;
            const uint32_t along = band * GH_CUDA_TRANSPOSED_BAND + in_band;
            const int rest = across < present[GH_CUDA_SHORT] ? int(present[GH_CUDA_LONG] - along) : 0;
            const uint32_t place = along * short_side + across + (along >> padding_shift);
            char *first = start + along * axis_bytes[GH_CUDA_LONG] + across * axis_bytes[GH_CUDA_SHORT];
            auto address = [&](int k) { return reinterpret_cast<Raw *>(first + k * step_bytes); };

            uint32_t bits[batch] = {};
            UNROLL for (int k = 0; k < batch; k++)
            {
                if (k * lanes < rest)
                    bits[k] = fetch(address(k), place + k * place_step);
            }
            UNROLL for (int k = 0; k < batch; k++)
            {
                if (k * lanes < rest)
                    use(address(k), place + k * place_step, bits[k]);
            }
        }
    }
};

/* Calls use with an unsigned integer of the type's size. */
template <class Use>
DEVICE void with_size_of(gh_dtype dtype, Use use)
{
    if (dtype == GH_BF16 || dtype == GH_F16)
        use(uint16_t());
    else if (dtype == GH_BOOL)
        use(uint8_t());
    else
        use(uint32_t());
}

/* From the bits of one type of float to those of another. */
DEVICE uint32_t converted(uint32_t bits, gh_dtype from, gh_dtype to)
{
    const float value = from == GH_F32 ? __uint_as_float(bits) : widen_half(from, bits);
    return to == GH_F32 ? __float_as_uint(value) : narrow_half(to, value);
}

} // namespace

KERNEL(transpose, gh_cuda_transpose)
{
    __shared__ uint32_t held[GH_CUDA_TRANSPOSED_LINES * (GH_CUDA_TRANSPOSED_BAND + batch)];
    const uint32_t strip = blockIdx.x / p.tiles[GH_CUDA_SHORT], matrix = strip / p.tiles[GH_CUDA_LONG];
    const uint32_t tile[] = {strip - matrix * p.tiles[GH_CUDA_LONG],
                             blockIdx.x - strip * p.tiles[GH_CUDA_SHORT]};
    const Offsets<2> offsets = offsets_of<2>(p.batches, p.operands, matrix);
    const gh_dtype from = p.operands[SOURCE].dtype, to = p.operands[RESULT].dtype;

    const Walk source(p, SOURCE, offsets.bytes[SOURCE], tile);
    with_size_of(from, [&](auto raw) {
        source.each<decltype(raw)>([](auto *address, uint32_t) { return *address; },
                                   [&](auto *, uint32_t place, uint32_t bits) { held[place] = bits; });
    });
    __syncthreads();
    const Walk result(p, RESULT, offsets.bytes[RESULT], tile);
    with_size_of(to, [&](auto raw) {
        using Raw = decltype(raw);
        result.each<Raw>([&](Raw *, uint32_t place) { return held[place]; },
                         [&](Raw *address, uint32_t, uint32_t bits) {
                             *address =
                                 Raw(sizeof(Raw) == 1 || from == to ? bits : converted(bits, from, to));
                         });
    });
}
