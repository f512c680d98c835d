#include "device/cuda/own_product.h"

#include "device/cuda/launches.h"

enum { WANTED_BLOCKS = 512, LEAST_PART_LENGTH = 8 * GH_CUDA_TILE };

gh_array gh_product_array(const gh_cuda_product *product, const gh_cuda_matrices *matrices)
{
    return (gh_array){matrices->data,
                      matrices->dtype,
                      3,
                      {product->batches, product->m, product->n},
                      {matrices->batch_stride, matrices->row_stride, matrices->column_stride}};
}

static int64_t tiles_of(const gh_cuda_product *p)
{
    return p->batches * gh_divide_up(p->m, GH_CUDA_TILE) * gh_divide_up(p->n, GH_CUDA_TILE);
}

static gh_status queue_whole(const gh_queue *queue, gh_cuda_product p)
{
    gh_grid grid = {tiles_of(&p), GH_CUDA_TILE, GH_CUDA_TILE};
    return GH_QUEUE_KERNEL(queue, products, "product", GH_VARIANT_NONE, grid, p);
}

/* A weight's gradient may have a few results with long sums, which a few blocks would take long over. So the
 * sums are cut into `parts` of one length, as a batch, and a last part with the rest and with c. */
static gh_status queue_in_parts(const gh_queue *queue, const gh_cuda_product *p, int64_t parts)
{
    int64_t length = p->k / parts, results = p->m * p->n, element_bytes = gh_dtype_size(p->a.dtype);
    gh_array partials;
    GH_TRY(gh_scratch_array(queue, GH_F32, 2, (int64_t[]){parts + 1, results}, &partials));

    gh_cuda_product even = *p;
    even.batches = parts;
    even.k = length;
    even.beta = 0;
    even.a.batch_stride = length * p->a.column_stride;
    even.b.batch_stride = length * p->b.row_stride;
    even.result = (gh_cuda_matrices){partials.data, results, p->n, 1, GH_F32};
    GH_TRY(queue_whole(queue, even));

    gh_cuda_product rest = *p;
    rest.k = p->k - parts * length;
    rest.a.data += parts * even.a.batch_stride * element_bytes;
    rest.b.data += parts * even.b.batch_stride * element_bytes;
    rest.result = even.result;
    rest.result.data = gh_array_at(&partials, parts).data;
    GH_TRY(queue_whole(queue, rest));

    gh_array_move_axis(&partials, 0, 1);
    gh_launch sum = {.kernel = GH_KERNEL_sum,
                     .inputs = {partials},
                     .outputs = {gh_product_array(p, &p->result)},
                     .attrs.reduce.kept = 1};
    GH_TRY(gh_queue_reduce(queue, &sum));
    queue->scratch->give_back(queue->scratch); /* Attention makes many products in one launch. */
    return GH_OK;
}

gh_status gh_queue_own_product(const gh_queue *queue, const gh_cuda_product *product)
{
    gh_array result = gh_product_array(product, &product->result);
    if (product->batches != 1 || gh_array_numel(&result) == 0 || !gh_array_is_contiguous(&result))
        return queue_whole(queue, *product);
    int64_t wanted = WANTED_BLOCKS / tiles_of(product), most = product->k / LEAST_PART_LENGTH;
    int64_t parts = wanted < most ? wanted : most;
    return parts > 1 ? queue_in_parts(queue, product, parts) : queue_whole(queue, *product);
}
