#include "device/cpu/convolution.h"

#include "base/intern.h"
#include "device/cpu/onednn.h"
#include "device/cpu/shield.h"

#include <string.h>

/* A cache that grows past this starts again. */
enum { MAX_PLANS = 512 };

enum { INPUT = GH_CONVOLUTION_INPUT, WEIGHT = GH_CONVOLUTION_WEIGHT, RESULT = GH_CONVOLUTION_RESULT };

/* The first three are the roles. A primitive wants the weight in blocks of its own choosing, so WEIGHT lies
 * in scratch memory, and PLAIN_WEIGHT is the caller's. */
enum { SCRATCHPAD = GH_CONVOLUTION_ROLES, BIAS, PLAIN_WEIGHT, MEMORY_COUNT };

typedef struct plan {
    dnnl_primitive_t convolution, reorder;
    dnnl_memory_t memories[MEMORY_COUNT];
    int64_t weight_bytes, scratchpad_bytes;
} plan;

struct gh_convolution_cache {
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    gh_intern_table keys;
    plan plans[MAX_PLANS];
};

/* What describes a plan, and is dropped once it exists. */
typedef struct blueprint {
    dnnl_engine_t engine;
    dnnl_dims_t stride, gaps, padding; /* oneDNN counts a dilation by the gaps, from 0 */
    dnnl_memory_desc_t owned[MEMORY_COUNT];
    gh_dnnl_layout layouts[MEMORY_COUNT];
    dnnl_primitive_attr_t attributes;
    dnnl_primitive_desc_t forward, backward, reorder;
} blueprint;

#if DNNL_VERSION_MAJOR >= 3

static dnnl_status_t add_layout(blueprint *parts, int index, int rank, const dnnl_dims_t sizes,
                                dnnl_data_type_t type, dnnl_format_tag_t tag)
{
    TRY_DNNL(dnnl_memory_desc_create_with_tag(&parts->owned[index], rank, sizes, type, tag));
    parts->layouts[index] = parts->owned[index];
    return dnnl_success;
}

static void drop_layouts(blueprint *parts)
{
    for (int i = 0; i < MEMORY_COUNT; i++)
        if (parts->layouts[i])
            dnnl_memory_desc_destroy(parts->owned[i]);
}

static dnnl_status_t describe(blueprint *p, gh_convolution_role written)
{
    const gh_dnnl_layout *of = p->layouts;
    TRY_DNNL(dnnl_convolution_forward_primitive_desc_create(
        &p->forward, p->engine, dnnl_forward_training, dnnl_convolution_direct, of[INPUT], of[WEIGHT],
        of[BIAS], of[RESULT], p->stride, p->gaps, p->padding, p->padding, p->attributes));
    if (written == GH_CONVOLUTION_INPUT)
        return dnnl_convolution_backward_data_primitive_desc_create(
            &p->backward, p->engine, dnnl_convolution_direct, of[INPUT], of[WEIGHT], of[RESULT], p->stride,
            p->gaps, p->padding, p->padding, p->forward, p->attributes);
    if (written == GH_CONVOLUTION_WEIGHT)
        return dnnl_convolution_backward_weights_primitive_desc_create(
            &p->backward, p->engine, dnnl_convolution_direct, of[INPUT], of[WEIGHT], NULL, of[RESULT],
            p->stride, p->gaps, p->padding, p->padding, p->forward, p->attributes);
    return dnnl_success;
}

#else

static dnnl_status_t add_layout(blueprint *parts, int index, int rank, const dnnl_dims_t sizes,
                                dnnl_data_type_t type, dnnl_format_tag_t tag)
{
    parts->layouts[index] = &parts->owned[index];
    return dnnl_memory_desc_init_by_tag(&parts->owned[index], rank, sizes, type, tag);
}

static void drop_layouts(blueprint *parts) {}

static dnnl_status_t describe(blueprint *p, gh_convolution_role written)
{
    const gh_dnnl_layout *of = p->layouts;
    dnnl_convolution_desc_t pass;
    TRY_DNNL(dnnl_dilated_convolution_forward_desc_init(&pass, dnnl_forward_training, dnnl_convolution_direct,
                                                        of[INPUT], of[WEIGHT], of[BIAS], of[RESULT],
                                                        p->stride, p->gaps, p->padding, p->padding));
    TRY_DNNL(dnnl_primitive_desc_create(&p->forward, &pass, p->attributes, p->engine, NULL));
    if (written == GH_CONVOLUTION_RESULT)
        return dnnl_success;
    if (written == GH_CONVOLUTION_INPUT)
        TRY_DNNL(dnnl_dilated_convolution_backward_data_desc_init(&pass, dnnl_convolution_direct, of[INPUT],
                                                                  of[WEIGHT], of[RESULT], p->stride, p->gaps,
                                                                  p->padding, p->padding));
    else
        TRY_DNNL(dnnl_dilated_convolution_backward_weights_desc_init(
            &pass, dnnl_convolution_direct, of[INPUT], of[WEIGHT], NULL, of[RESULT], p->stride, p->gaps,
            p->padding, p->padding));
    return dnnl_primitive_desc_create(&p->backward, &pass, p->attributes, p->engine, p->forward);
}

#endif

static dnnl_status_t add_layouts(blueprint *parts, const gh_convolution *convolution, bool has_bias)
{
    const gh_array *arrays = convolution->arrays;
    dnnl_data_type_t type = arrays[INPUT].dtype == GH_BF16 ? dnnl_bf16 : dnnl_f32;
    dnnl_dims_t shapes[GH_CONVOLUTION_ROLES] = {{0}};
    for (int role = 0; role < GH_CONVOLUTION_ROLES; role++)
        memcpy(shapes[role], arrays[role].shape, GH_IMAGE_RANK * sizeof(int64_t));
    TRY_DNNL(add_layout(parts, INPUT, GH_IMAGE_RANK, shapes[INPUT], type, dnnl_nhwc));
    TRY_DNNL(add_layout(parts, RESULT, GH_IMAGE_RANK, shapes[RESULT], type, dnnl_nhwc));
    if (has_bias)
        TRY_DNNL(add_layout(parts, BIAS, 1, shapes[WEIGHT], dnnl_f32, dnnl_x));

    /* With groups, the weight has an axis for them in front. */
    const int64_t groups = convolution->attrs.groups, *shape = shapes[WEIGHT];
    const dnnl_dims_t grouped = {groups, shape[0] / groups, shape[1], shape[2], shape[3]};
    int rank = GH_IMAGE_RANK + (groups > 1);
    const int64_t *sizes = groups > 1 ? grouped : shape;
    TRY_DNNL(add_layout(parts, WEIGHT, rank, sizes, type, dnnl_format_tag_any));
    return add_layout(parts, PLAIN_WEIGHT, rank, sizes, type, groups > 1 ? dnnl_goihw : dnnl_oihw);
}

static dnnl_status_t build_plan(const gh_convolution *convolution, bool has_bias, blueprint *parts,
                                plan *made)
{
    TRY_DNNL(add_layouts(parts, convolution, has_bias));
    TRY_DNNL(dnnl_primitive_attr_create(&parts->attributes));
    TRY_DNNL(dnnl_primitive_attr_set_scratchpad_mode(parts->attributes, dnnl_scratchpad_mode_user));
    TRY_DNNL(describe(parts, convolution->written));
    dnnl_primitive_desc_t pass = parts->backward ? parts->backward : parts->forward;

    bool writes_weight = convolution->written == GH_CONVOLUTION_WEIGHT;
    gh_dnnl_layout layouts[MEMORY_COUNT];
    memcpy(layouts, parts->layouts, sizeof layouts);
    layouts[WEIGHT] = dnnl_primitive_desc_query_md(
        pass, writes_weight ? dnnl_query_diff_weights_md : dnnl_query_weights_md, 0);
    layouts[SCRATCHPAD] = dnnl_primitive_desc_query_md(pass, dnnl_query_scratchpad_md, 0);
    made->weight_bytes = (int64_t)dnnl_memory_desc_get_size(layouts[WEIGHT]);
    made->scratchpad_bytes = (int64_t)dnnl_memory_desc_get_size(layouts[SCRATCHPAD]);
    for (int i = 0; i < MEMORY_COUNT; i++)
        if (layouts[i])
            TRY_DNNL(dnnl_memory_create(&made->memories[i], layouts[i], parts->engine, DNNL_MEMORY_NONE));

    TRY_DNNL(dnnl_reorder_primitive_desc_create(
        &parts->reorder, layouts[writes_weight ? WEIGHT : PLAIN_WEIGHT], parts->engine,
        layouts[writes_weight ? PLAIN_WEIGHT : WEIGHT], parts->engine, NULL));
    TRY_DNNL(dnnl_primitive_create(&made->reorder, parts->reorder));
    return dnnl_primitive_create(&made->convolution, pass);
}

static void destroy_plan(plan *old)
{
    dnnl_primitive_destroy(old->convolution); /* oneDNN's destructors accept NULL. */
    dnnl_primitive_destroy(old->reorder);
    for (int i = 0; i < MEMORY_COUNT; i++)
        dnnl_memory_destroy(old->memories[i]);
    *old = (plan){0};
}

static dnnl_status_t create_plan(dnnl_engine_t engine, const gh_convolution *convolution, bool has_bias,
                                 plan *made)
{
    blueprint parts = {.engine = engine};
    for (int i = 0; i < 2; i++) {
        parts.stride[i] = convolution->attrs.stride[i];
        parts.gaps[i] = convolution->attrs.dilation[i] - 1;
        parts.padding[i] = convolution->attrs.padding[i];
    }
    dnnl_status_t result = build_plan(convolution, has_bias, &parts, made);
    dnnl_primitive_desc_destroy(parts.reorder);
    dnnl_primitive_desc_destroy(parts.backward);
    dnnl_primitive_desc_destroy(parts.forward);
    dnnl_primitive_attr_destroy(parts.attributes);
    drop_layouts(&parts);
    if (result != dnnl_success)
        destroy_plan(made);
    return result;
}

static void forget_plans(gh_convolution_cache *cache)
{
    for (size_t i = 0; i < cache->keys.entries.count; i++)
        destroy_plan(&cache->plans[i]);
    gh_intern_clear(&cache->keys);
}

static dnnl_status_t find_plan(gh_convolution_cache *cache, const gh_convolution *convolution, bool has_bias,
                               plan **out)
{
    if (!cache->engine)
        TRY_DNNL(dnnl_engine_create(&cache->engine, dnnl_cpu, 0));
    if (!cache->stream)
        TRY_DNNL(dnnl_stream_create(&cache->stream, cache->engine, dnnl_stream_default_flags));
    if (cache->keys.entries.count == MAX_PLANS)
        forget_plans(cache);

    gh_convolution_key key = gh_convolution_key_of(convolution, has_bias);
    uint32_t id = gh_intern(&cache->keys, &key, sizeof key);
    if (id == 0)
        return dnnl_out_of_memory;
    *out = &cache->plans[id - 1];
    return (*out)->convolution ? dnnl_success : create_plan(cache->engine, convolution, has_bias, *out);
}

static dnnl_status_t reorder_weight(dnnl_stream_t stream, const plan *found, int from, int to)
{
    dnnl_exec_arg_t arguments[] = {{DNNL_ARG_FROM, found->memories[from]},
                                   {DNNL_ARG_TO, found->memories[to]}};
    return dnnl_primitive_execute(found->reorder, stream, 2, arguments);
}

static dnnl_status_t run_plan(dnnl_stream_t stream, const plan *found, gh_convolution_role written,
                              void *const data[MEMORY_COUNT])
{
    for (int i = 0; i < MEMORY_COUNT; i++)
        if (found->memories[i])
            TRY_DNNL(dnnl_memory_set_data_handle(found->memories[i], data[i]));
    dnnl_exec_arg_t arguments[] = {
        {written == GH_CONVOLUTION_INPUT ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC, found->memories[INPUT]},
        {written == GH_CONVOLUTION_WEIGHT ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS,
         found->memories[WEIGHT]},
        {written == GH_CONVOLUTION_RESULT ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST, found->memories[RESULT]},
        {DNNL_ARG_SCRATCHPAD, found->memories[SCRATCHPAD]},
        {DNNL_ARG_BIAS, found->memories[BIAS]}};
    if (written != GH_CONVOLUTION_WEIGHT)
        TRY_DNNL(reorder_weight(stream, found, PLAIN_WEIGHT, WEIGHT));
    TRY_DNNL(dnnl_primitive_execute(found->convolution, stream, data[BIAS] ? BIAS + 1 : BIAS, arguments));
    if (written == GH_CONVOLUTION_WEIGHT)
        TRY_DNNL(reorder_weight(stream, found, WEIGHT, PLAIN_WEIGHT));
    return dnnl_stream_wait(stream);
}

static gh_status translate(dnnl_status_t result, const gh_convolution *convolution)
{
    if (result == dnnl_success)
        return GH_OK;
    return gh_fail(result == dnnl_out_of_memory ? GH_ERR_HOST_MEMORY : GH_ERR_DEVICE,
                   "oneDNN %s for a convolution of %s with %s (status %d)",
                   result == dnnl_out_of_memory ? "ran out of memory" : "failed",
                   gh_shape_text(&convolution->arrays[INPUT]).text,
                   gh_shape_text(&convolution->arrays[WEIGHT]).text, (int)result);
}

gh_status gh_convolve(const gh_cpu_context *context, const gh_convolution *convolution, const float *bias)
{
    gh_shield_raise();
    gh_convolution_cache **cache = context->convolutions;
    if (!*cache)
        *cache = calloc(1, sizeof **cache);
    plan *found = NULL;
    dnnl_status_t result = *cache ? find_plan(*cache, convolution, bias, &found) : dnnl_out_of_memory;
    if (result != dnnl_success)
        return translate(result, convolution);

    const gh_array *arrays = convolution->arrays;
    void *data[MEMORY_COUNT] = {[INPUT] = arrays[INPUT].data,
                                [RESULT] = arrays[RESULT].data,
                                [BIAS] = (void *)bias,
                                [PLAIN_WEIGHT] = arrays[WEIGHT].data};
    data[WEIGHT] = context->scratch->take_for_library(context->scratch, found->weight_bytes);
    if (data[WEIGHT])
        data[SCRATCHPAD] = context->scratch->take_for_library(context->scratch, found->scratchpad_bytes);
    if (!data[SCRATCHPAD])
        return GH_ERR_DEVICE_MEMORY;
    return translate(run_plan((*cache)->stream, found, convolution->written, data), convolution);
}

void gh_convolution_cache_destroy(gh_convolution_cache *cache)
{
    if (!cache)
        return;
    forget_plans(cache);
    dnnl_stream_destroy(cache->stream);
    dnnl_engine_destroy(cache->engine);
    free(cache);
}
