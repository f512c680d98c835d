/* matmul: from any number of batch axes and any strides to what cuBLASLt takes. */
#include "device/cuda/gemm.h"
#include "device/cuda/launches.h"

/* False if one stride cannot walk the batch axes. */
static bool as_matrices(const gh_array *array, gh_cuda_matrices *out)
{
    gh_array merged = *array;
    int32_t batch_axes = gh_arrays_coalesce((gh_array *[]){&merged}, 1, 0, array->rank - 2);
    *out = (gh_cuda_matrices){merged.data, batch_axes ? merged.stride[0] : 0, merged.stride[merged.rank - 2],
                              merged.stride[merged.rank - 1], merged.dtype};
    return batch_axes <= 1;
}

static gh_status arrange(const gh_queue *queue, const gh_array *array, bool is_factor, gh_cuda_matrices *out)
{
    const int64_t *sizes = array->shape + array->rank - 2;
    if (as_matrices(array, out) &&
        (!is_factor || gh_array_numel(array) == 0 || gh_gemm_takes(out, sizes[0], sizes[1])))
        return GH_OK;
    gh_array packed;
    GH_TRY(gh_queue_pack(queue, array, array->dtype, &packed));
    as_matrices(&packed, out);
    return GH_OK;
}

gh_status gh_queue_matmul(const gh_queue *queue, const gh_launch *launch)
{
    const gh_array *a = &launch->inputs[0], *c = &launch->inputs[2], *result = &launch->outputs[0];
    int32_t rank = result->rank;
    gh_cuda_product p = {.batches = gh_array_count(result, 0, rank - 2),
                         .m = result->shape[rank - 2],
                         .n = result->shape[rank - 1],
                         .k = a->shape[rank - 1],
                         .alpha = (float)launch->attrs.matmul.alpha,
                         .beta = c->data ? (float)launch->attrs.matmul.beta : 0};
    p.result = (gh_cuda_matrices){result->data, p.m * p.n, p.n, 1, result->dtype};
    GH_TRY(arrange(queue, a, true, &p.a));
    GH_TRY(arrange(queue, &launch->inputs[1], true, &p.b));
    if (c->data)
        GH_TRY(arrange(queue, c, false, &p.c));
    gh_array bias = launch->inputs[3];
    if (bias.data && (bias.stride[0] != 1 || (uintptr_t)bias.data % GH_ALIGNMENT_BYTES != 0))
        GH_TRY(gh_queue_pack(queue, &bias, bias.dtype, &bias));
    p.bias = bias.data;
    return gh_queue_gemm(queue, &p);
}
