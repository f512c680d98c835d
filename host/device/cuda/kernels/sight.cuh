/* Which keys a query of attention sees. */
#pragma once
#include "device/cuda/kernels/attention_parameters.h"
#include "device/cuda/kernels/teams.cuh"

/* Where a row starts in an operand whose axes are batch, head and position. */
DEVICE char *row_at(const gh_cuda_operand &operand, int64_t batch, int64_t head, int64_t position)
{
    const int64_t *stride = operand.stride_bytes;
    return operand.data + batch * stride[0] + head * stride[1] + position * stride[2];
}

/* A length that is out of range goes to the error slot, and counts as 0. */
DEVICE int64_t length_of(const gh_cuda_sight &sight, int64_t batch)
{
    if (!sight.lengths.data)
        return sight.keys;
    int64_t length =
        load_element<int64_t>(sight.lengths.data + batch * sight.lengths.step_bytes, sight.lengths.dtype);
    if (length >= 0 && length <= sight.keys)
        return length;
    check_index(length, GH_FAULT_KEY_LENGTH, sight.blame);
    return 0;
}

/* A score with the mask applied. `mask_row` is the query's. cuDNN multiplies scores by log2(e), so finite
 * values must leave room for that, and every kernel must see the same ones. */
DEVICE float under_mask(const gh_cuda_sight &sight, const char *mask_row, int64_t key, float score)
{
    float value = load_element<float>(mask_row + key * sight.mask.step_bytes, sight.mask.dtype);
    constexpr float lowest = -0x1p126f;
    value = value < lowest && value != -INFINITY ? lowest : value;
    return sight.mask.dtype != GH_BOOL ? score + value : value != 0 ? score : -INFINITY;
}

/* A position in three axes, from its number. */
struct RowPlace {
    int64_t batch, head, position;
};

DEVICE RowPlace row_place(int64_t number, int64_t heads, int64_t positions)
{
    int64_t outer = quotient(number, positions), batch = quotient(outer, heads);
    return {batch, outer - batch * heads, number - outer * positions};
}
