/* Finding a thread's place in its operands. All offsets have 64 bits. */
#pragma once
#include "device/cuda/kernels/packs.cuh"

/* Division is several times as fast in 32 bits, which nearly always suffice. */
DEVICE int64_t quotient(int64_t dividend, int64_t divisor)
{
    return (dividend | divisor) >> 32 ? dividend / divisor : int64_t(uint32_t(dividend) / uint32_t(divisor));
}

DEVICE int64_t thread_number()
{
    return int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
}

/* The number of a thread's k-th pack, in a kernel that works element by element. */
DEVICE int64_t own_pack(int k)
{
    return (int64_t(blockIdx.x) * GH_CUDA_PACKS + k) * GH_CUDA_BLOCK + threadIdx.x;
}

template <class T>
DEVICE int64_t packs_in(int64_t length)
{
    return int64_t(uint64_t(length + T::width - 1) / T::width);
}

template <int N>
struct Offsets {
    int64_t bytes[N];
};

/* Where a row starts in each of the first N operands. */
template <int N>
DEVICE Offsets<N> offsets_of(const gh_cuda_rows &rows, const gh_cuda_operand *operands, int64_t row)
{
    Offsets<N> offsets{};
    NO_UNROLL for (int axis = rows.axes - 1; axis > 0; axis--)
    {
        int64_t outer = quotient(row, rows.shape[axis]), position = row - outer * rows.shape[axis];
        UNROLL for (int i = 0; i < N; i++) offsets.bytes[i] += position * operands[i].stride_bytes[axis];
        row = outer;
    }
    UNROLL for (int i = 0; i < N; i++) offsets.bytes[i] += row * operands[i].stride_bytes[0];
    return offsets;
}

/* One pack of N operands. */
template <int N>
struct Place {
    char *rows[N];
    int64_t row, column;
    int count; /* elements; 0 past the end of the work, where the rest means nothing */
};

/* Packs are numbered row by row. */
template <class T, int N>
DEVICE Place<N> place_of(const gh_cuda_rows &rows, const gh_cuda_operand *operands, int64_t pack)
{
    Place<N> place;
    Offsets<N> offsets{};
    place.row = 0;
    if (rows.count > 1) {
        const int64_t row_packs = packs_in<T>(rows.length);
        place.row = quotient(pack, row_packs);
        pack -= place.row * row_packs;
        offsets = offsets_of<N>(rows, operands, place.row);
    }
    place.column = pack * T::width;
    place.count =
        place.row < rows.count && place.column < rows.length ? elements_at<T>(place.column, rows.length) : 0;
    UNROLL for (int i = 0; i < N; i++) place.rows[i] = operands[i].data + offsets.bytes[i];
    return place;
}

/* For kernels that work element by element: calls gather(place) for each of the thread's packs, and then
 * finish(place, what gather gave). */
template <class T, int N, class Gather, class Finish>
DEVICE void each_own_pack(const gh_cuda_rows &rows, const gh_cuda_operand *operands, Gather gather,
                          Finish finish)
{
    Place<N> places[GH_CUDA_PACKS];
    decltype(gather(places[0])) gathered[GH_CUDA_PACKS] = {};
    UNROLL for (int k = 0; k < GH_CUDA_PACKS; k++)
    {
        places[k] = place_of<T, N>(rows, operands, own_pack(k));
        if (places[k].count)
            gathered[k] = gather(places[k]);
    }
    UNROLL for (int k = 0; k < GH_CUDA_PACKS; k++)
    {
        if (places[k].count)
            finish(places[k], gathered[k]);
    }
}

DEVICE int64_t index_at(const gh_cuda_indices &indices, int64_t position)
{
    return indices.dtype == GH_I32 ? static_cast<const int32_t *>(indices.data)[position]
                                   : static_cast<const int64_t *>(indices.data)[position];
}

/* Whether an index is in range. If not, it goes to the error slot, unless that is taken. */
DEVICE bool check_index(int64_t index, int64_t limit, const gh_cuda_blame &blame)
{
    if (index >= 0 && index < limit)
        return true;
    if (atomicExch(blame.claim, 1) == 0) {
        blame.slot->index = index;
        blame.slot->limit = limit;
        blame.slot->origin = blame.origin;
        __threadfence_system();
        blame.slot->occurred = true;
    }
    return false;
}
