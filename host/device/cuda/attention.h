/* Attention and its gradient on a GPU: cuDNN's fused graphs, or products with our own softmax between. */
#pragma once
#include "device/cuda/cudnn_attention.h"
#include "device/cuda/launches.h"

/* The axes of the operands. */
enum { GH_BATCH, GH_HEAD, GH_POSITION, GH_CHANNEL };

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
