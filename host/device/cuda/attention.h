/* Attention and its gradient on a GPU: our own kernel for a few queries, cuDNN's fused graphs, or products
 * with our own softmax between. */
#pragma once
#include "device/cuda/cudnn_attention.h"
#include "device/cuda/kernels/attention_parameters.h"
#include "device/cuda/launches.h"

/* The axes of the operands. */
enum { GH_BATCH, GH_HEAD, GH_POSITION, GH_CHANNEL };

/* k and v follow. */
static inline const gh_array *gh_attention_q(const gh_launch *launch)
{
    return &launch->inputs[launch->kernel == GH_KERNEL_attention_backward];
}

gh_cuda_sight gh_sight_of(const gh_queue *queue, const gh_launch *launch);

/* Zeroes the rows of a [batch, heads, keys, channels] array from each of the launch's key lengths on. */
gh_status gh_queue_clear_keys(const gh_queue *queue, const gh_launch *launch, const gh_array *keys);

/* Gives `fused` the shapes of the launch's mask and lengths as cuDNN takes them (cudnn_attention.h). */
void gh_attention_shape_extras(const gh_launch *launch, gh_launch *fused);
/* Puts them in scratch memory. With a mask, *shares has a number for each query, which is 0 if it sees no
 * key. */
gh_status gh_queue_attention_extras(const gh_queue *queue, const gh_launch *launch, gh_launch *fused,
                                    gh_array *shares);
/* After cuDNN: writes the outputs that belong to such queries, and to keys past a length. */
gh_status gh_queue_attention_gaps(const gh_queue *queue, const gh_launch *launch, const gh_array *shares);

/* Whether gh_queue_few_queries takes the launch. */
bool gh_attention_has_few_queries(const gh_launch *launch);
gh_launcher gh_queue_few_queries;

/* The second path, which takes every launch. */
gh_launcher gh_queue_attention_by_products;

gh_status gh_queue_fused_attention(const gh_queue *queue, const gh_cudnn_attention *plan,
                                   const gh_launch *launch);

/* Runs both paths on made-up operands that lie as the launch's do, on the GPU's own stream, and waits. If
 * they disagree, it succeeds with *agrees false and the message set. */
gh_status gh_attention_compare_paths(const gh_queue *queue, const gh_cudnn_attention *plan,
                                     const gh_launch *launch, bool *agrees);

/* Releases the plans and cuDNN's handle. */
void gh_attention_close(gh_gpu *gpu);
