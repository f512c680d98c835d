/* Attention as cuDNN's fused graphs, through its backend API. */
#pragma once
#include "device/cuda/cudnn_api.h"
#include "device/launch.h"

/* A launch that comes here has no dropout. Its mask is a bias of q's type or f32, with aligned rows of
 * adjacent elements. Or it has key lengths, as contiguous i32, and then also the number of queries for each
 * sequence: */
enum { GH_CUDNN_QUERY_LENGTHS = GH_ATTENTION_SEED };

typedef struct gh_cudnn_attention gh_cudnn_attention;

/* Why cuDNN cannot take this attention or attention_backward launch whatever its strides, as a phrase such
 * as "cuDNN has no f32 attention"; NULL if it may. */
const char *gh_cudnn_attention_obstacle(const gh_launch *launch);

/* Likewise, why this release of cuDNN cannot be trusted with the launch. Planning fails with this phrase. */
const char *gh_cudnn_attention_version_obstacle(const gh_cudnn *cudnn, const gh_launch *launch);

/* Likewise, why cuDNN's kernels for compute capability 9.0 cannot. */
const char *gh_cudnn_attention_hopper_obstacle(const gh_launch *launch);

/* Whether the launch's causal mask or window hides any key from any query. */
bool gh_cudnn_attention_is_masked(const gh_launch *launch);
/* Whether its window does. */
bool gh_cudnn_attention_has_window(const gh_launch *launch);

/* Whether cuDNN can use a [batch, head, position, channel] operand where and as it lies. */
bool gh_cudnn_attention_takes(const gh_array *operand);

/* Plans a launch that has no obstacle and whose operands cuDNN takes. The plan serves every launch of the
 * same kernel, type, shapes, strides, `causal` and window, whatever its key lengths. It may still fail for
 * the device's sake: with more than 128 channels, gradients generally need Hopper. A plan of
 * attention_backward adds up the gradient of q in no fixed order, so its last bits differ from run to run. */
gh_status gh_cudnn_attention_plan(const gh_cudnn_target *target, const gh_launch *launch,
                                  gh_cudnn_attention **out);
/* Likewise for attention_backward, with results that repeat. The plan stores the gradients of all scores, for
 * as many sequences at a time as fit in `most_bytes`, and planning fails if one sequence does not. */
gh_status gh_cudnn_attention_plan_repeatable(const gh_cudnn_target *target, const gh_launch *launch,
                                             int64_t most_bytes, gh_cudnn_attention **out);
/* Accepts NULL. The kernels go with the plan, so queued runs and captured graphs must be gone first. */
void gh_cudnn_attention_destroy(gh_cudnn_attention *plan);

/* cuDNN's workspace and the graph's own scratch tensors together. */
int64_t gh_cudnn_attention_scratch_bytes(const gh_cudnn_attention *plan);

/* Queues the work on the handle's stream. `scratch` is aligned to 256 bytes and may hold anything. */
gh_status gh_cudnn_attention_run(const gh_cudnn_attention *plan, const gh_launch *launch, void *scratch);
