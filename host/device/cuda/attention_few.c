/* Launches kernels/attention_few.cu. */
#include "device/cuda/attention.h"

enum { MOST_QUERIES = 4, MOST_PACKS = 32, LEAST_TEAM = GH_CUDA_FEW_ROWS };

static gh_variant variant_of(const gh_launch *launch)
{
    gh_variant variant = gh_packed_variant(launch->inputs[0].dtype);
    for (int i = 0; i < 3; i++)
        variant = gh_variant_with(variant, &launch->inputs[i]);
    return variant;
}

static int64_t packs_of(const gh_launch *launch)
{
    int64_t depth = launch->inputs[0].shape[GH_CHANNEL], value_depth = launch->inputs[2].shape[GH_CHANNEL];
    return gh_packs_in(variant_of(launch), depth > value_depth ? depth : value_depth);
}

bool gh_attention_has_few_queries(const gh_launch *launch)
{
    return launch->kernel == GH_KERNEL_attention && launch->inputs[0].shape[GH_POSITION] <= MOST_QUERIES &&
           launch->attrs.attention.dropout == 0 && packs_of(launch) <= MOST_PACKS;
}

gh_status gh_queue_few_queries(const gh_queue *queue, const gh_launch *launch)
{
    const gh_array *q = &launch->inputs[0], *k = q + 1, *v = q + 2;
    gh_cuda_few_queries p = {.sight = gh_sight_of(queue, launch),
                             .q = gh_operand_of(q),
                             .k = gh_operand_of(k),
                             .v = gh_operand_of(v),
                             .result = gh_operand_of(&launch->outputs[0]),
                             .log_sums = launch->outputs[1].data,
                             .rows = gh_array_count(q, GH_BATCH, GH_CHANNEL),
                             .group = q->shape[GH_HEAD] / k->shape[GH_HEAD],
                             .depth = q->shape[GH_CHANNEL],
                             .value_depth = v->shape[GH_CHANNEL],
                             .parts = gh_divide_up(k->shape[GH_POSITION], GH_CUDA_FEW_KEYS)};
    gh_array partials;
    GH_TRY(gh_scratch_array(queue, GH_F32, 3, (int64_t[]){p.rows, p.parts, p.value_depth + 2}, &partials));
    p.partials = partials.data;

    uint32_t team = LEAST_TEAM;
    while (team < packs_of(launch))
        team *= 2;
    int64_t bundles = gh_divide_up(p.group * p.sight.queries, GH_CUDA_FEW_ROWS);
    gh_grid grid = {gh_array_count(k, GH_BATCH, GH_POSITION) * bundles * p.parts, team, GH_CUDA_BLOCK / team};
    GH_TRY(GH_QUEUE_KERNEL(queue, attention_few, "attention_few", variant_of(launch), grid, p));
    return GH_QUEUE_KERNEL(queue, attention_few, "attention_few_join", GH_VARIANT_NONE,
                           gh_grid_for_items(p.rows * p.value_depth, 1), p);
}
