#include "device/cpu/gemm.h"

#include "base/intern.h"
#include "device/cpu/onednn.h"
#include "device/cpu/shield.h"

#include <inttypes.h>
#include <omp.h>
#include <stdio.h>
#include <string.h>

/* A cache that grows past this starts again. */
enum { MAX_PLANS = 512 };

enum { SOURCE, WEIGHTS, DESTINATION, SCRATCHPAD, SCALE, ARGUMENT_COUNT };

typedef struct plan {
    dnnl_primitive_t primitive;
    dnnl_exec_arg_t arguments[ARGUMENT_COUNT];
    int argument_count;
} plan;

struct gh_gemm_cache {
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    gh_intern_table keys;
    plan plans[MAX_PLANS];
};

/* The two major versions differ in how descriptors are owned and in where alpha goes. */
#if DNNL_VERSION_MAJOR >= 3

static dnnl_status_t wrap(dnnl_engine_t engine, dnnl_data_type_t type, int rank, const dnnl_dims_t sizes,
                          const dnnl_dims_t strides, void *data, dnnl_memory_t *out)
{
    dnnl_memory_desc_t layout;
    TRY_DNNL(dnnl_memory_desc_create_with_strides(&layout, rank, sizes, type, strides));
    dnnl_status_t result = dnnl_memory_create(out, layout, engine, data);
    dnnl_memory_desc_destroy(layout);
    return result;
}

/* With AVX2, version 3 first proposes a product that is up to a fifth slower than its next one. */
static dnnl_status_t skip_slow_implementation(dnnl_primitive_desc_t descriptor)
{
    const char *name;
    TRY_DNNL(dnnl_primitive_desc_query(descriptor, dnnl_query_impl_info_str, 0, (void *)&name));
    return strcmp(name, "brg_matmul:avx2") == 0 ? dnnl_primitive_desc_next_impl(descriptor) : dnnl_success;
}

static dnnl_status_t describe(dnnl_engine_t engine, plan *made, float alpha, dnnl_primitive_attr_t attributes,
                              dnnl_primitive_desc_t *out)
{
    if (alpha != 1) {
        dnnl_exec_arg_t *scale = &made->arguments[made->argument_count++];
        void *value;
        scale->arg = DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS;
        TRY_DNNL(dnnl_primitive_attr_set_scales_mask(attributes, DNNL_ARG_WEIGHTS, 0));
        TRY_DNNL(wrap(engine, dnnl_f32, 1, (dnnl_dims_t){1}, (dnnl_dims_t){1}, DNNL_MEMORY_ALLOCATE,
                      &scale->memory));
        TRY_DNNL(dnnl_memory_get_data_handle(scale->memory, &value));
        *(float *)value = alpha;
    }
    const_dnnl_memory_desc_t layouts[3];
    for (int i = SOURCE; i <= DESTINATION; i++)
        TRY_DNNL(dnnl_memory_get_memory_desc(made->arguments[i].memory, &layouts[i]));
    TRY_DNNL(dnnl_matmul_primitive_desc_create(out, engine, layouts[SOURCE], layouts[WEIGHTS], NULL,
                                               layouts[DESTINATION], attributes));
    return skip_slow_implementation(*out);
}

static dnnl_status_t append_sum(dnnl_post_ops_t steps, float beta)
{
    return dnnl_post_ops_append_sum(steps, beta, 0, dnnl_data_type_undef);
}

#else

static dnnl_status_t wrap(dnnl_engine_t engine, dnnl_data_type_t type, int rank, const dnnl_dims_t sizes,
                          const dnnl_dims_t strides, void *data, dnnl_memory_t *out)
{
    dnnl_memory_desc_t layout;
    TRY_DNNL(dnnl_memory_desc_init_by_strides(&layout, rank, sizes, type, strides));
    return dnnl_memory_create(out, &layout, engine, data);
}

static dnnl_status_t describe(dnnl_engine_t engine, plan *made, float alpha, dnnl_primitive_attr_t attributes,
                              dnnl_primitive_desc_t *out)
{
    if (alpha != 1)
        TRY_DNNL(dnnl_primitive_attr_set_output_scales(attributes, 1, 0, &alpha));
    const dnnl_memory_desc_t *layouts[3];
    for (int i = SOURCE; i <= DESTINATION; i++)
        TRY_DNNL(dnnl_memory_get_memory_desc(made->arguments[i].memory, &layouts[i]));
    dnnl_matmul_desc_t matmul;
    TRY_DNNL(dnnl_matmul_desc_init(&matmul, layouts[SOURCE], layouts[WEIGHTS], NULL, layouts[DESTINATION]));
    return dnnl_primitive_desc_create(out, &matmul, attributes, engine, NULL);
}

static dnnl_status_t append_sum(dnnl_post_ops_t steps, float beta)
{
    return dnnl_post_ops_append_sum(steps, beta);
}

#endif

static dnnl_status_t wrap_matrix(dnnl_engine_t engine, gh_dtype dtype, int64_t rows, int64_t columns,
                                 gh_matrix matrix, dnnl_memory_t *out)
{
    return wrap(engine, dtype == GH_BF16 ? dnnl_bf16 : dnnl_f32, 2, (dnnl_dims_t){rows, columns},
                (dnnl_dims_t){matrix.row_stride, matrix.column_stride}, DNNL_MEMORY_NONE, out);
}

/* What describes a primitive, and is dropped once it exists. */
typedef struct blueprint {
    dnnl_primitive_attr_t attributes;
    dnnl_post_ops_t steps;
    dnnl_primitive_desc_t descriptor;
} blueprint;

static dnnl_status_t build_plan(dnnl_engine_t engine, const gh_gemm *gemm, blueprint *parts, plan *made)
{
    dnnl_exec_arg_t *arguments = made->arguments;
    TRY_DNNL(wrap_matrix(engine, gemm->dtype, gemm->m, gemm->k, gemm->a, &arguments[SOURCE].memory));
    TRY_DNNL(wrap_matrix(engine, gemm->dtype, gemm->k, gemm->n, gemm->b, &arguments[WEIGHTS].memory));
    TRY_DNNL(wrap_matrix(engine, gemm->is_wide ? GH_F32 : gemm->dtype, gemm->m, gemm->n, gemm->c,
                         &arguments[DESTINATION].memory));

    TRY_DNNL(dnnl_primitive_attr_create(&parts->attributes));
    /* The library's own scratchpad would tie the primitive to the thread that made it. */
    TRY_DNNL(dnnl_primitive_attr_set_scratchpad_mode(parts->attributes, dnnl_scratchpad_mode_user));
    if (gemm->beta != 0) {
        TRY_DNNL(dnnl_post_ops_create(&parts->steps));
        TRY_DNNL(append_sum(parts->steps, gemm->beta));
        TRY_DNNL(dnnl_primitive_attr_set_post_ops(parts->attributes, parts->steps));
    }
    TRY_DNNL(describe(engine, made, gemm->alpha, parts->attributes, &parts->descriptor));
    TRY_DNNL(dnnl_memory_create(&arguments[SCRATCHPAD].memory,
                                dnnl_primitive_desc_query_md(parts->descriptor, dnnl_query_scratchpad_md, 0),
                                engine, DNNL_MEMORY_ALLOCATE));
    return dnnl_primitive_create(&made->primitive, parts->descriptor);
}

static void destroy_plan(plan *old)
{
    if (old->primitive)
        dnnl_primitive_destroy(old->primitive);
    for (int i = 0; i < ARGUMENT_COUNT; i++)
        if (old->arguments[i].memory)
            dnnl_memory_destroy(old->arguments[i].memory);
    *old = (plan){0};
}

static dnnl_status_t create_plan(dnnl_engine_t engine, const gh_gemm *gemm, plan *made)
{
    *made = (plan){.argument_count = SCALE,
                   .arguments = {{DNNL_ARG_SRC, NULL},
                                 {DNNL_ARG_WEIGHTS, NULL},
                                 {DNNL_ARG_DST, NULL},
                                 {DNNL_ARG_SCRATCHPAD, NULL}}};
    blueprint parts = {0};
    dnnl_status_t result = build_plan(engine, gemm, &parts, made);
    if (parts.descriptor)
        dnnl_primitive_desc_destroy(parts.descriptor);
    if (parts.steps)
        dnnl_post_ops_destroy(parts.steps);
    if (parts.attributes)
        dnnl_primitive_attr_destroy(parts.attributes);
    if (result != dnnl_success)
        destroy_plan(made);
    return result;
}

static void forget_plans(gh_gemm_cache *cache)
{
    for (size_t i = 0; i < cache->keys.entries.count; i++)
        destroy_plan(&cache->plans[i]);
    gh_intern_clear(&cache->keys);
}

static dnnl_status_t run_cached(gh_gemm_cache *cache, const gh_gemm *gemm)
{
    if (!cache->engine)
        TRY_DNNL(dnnl_engine_create(&cache->engine, dnnl_cpu, 0));
    if (!cache->stream)
        TRY_DNNL(dnnl_stream_create(&cache->stream, cache->engine, dnnl_stream_default_flags));
    if (cache->keys.entries.count == MAX_PLANS)
        forget_plans(cache);

    struct {
        int64_t integers[11];
        float factors[2];
    } key = {{gemm->dtype, omp_get_max_threads(), gemm->m, gemm->n, gemm->k, gemm->a.row_stride,
              gemm->a.column_stride, gemm->b.row_stride, gemm->b.column_stride, gemm->c.row_stride,
              gemm->is_wide},
             {gemm->alpha, gemm->beta}};
    uint32_t id = gh_intern(&cache->keys, &key, sizeof key);
    if (id == 0)
        return dnnl_out_of_memory;
    plan *found = &cache->plans[id - 1];
    if (!found->primitive)
        TRY_DNNL(create_plan(cache->engine, gemm, found));

    TRY_DNNL(dnnl_memory_set_data_handle(found->arguments[SOURCE].memory, gemm->a.data));
    TRY_DNNL(dnnl_memory_set_data_handle(found->arguments[WEIGHTS].memory, gemm->b.data));
    TRY_DNNL(dnnl_memory_set_data_handle(found->arguments[DESTINATION].memory, gemm->c.data));
    TRY_DNNL(
        dnnl_primitive_execute(found->primitive, cache->stream, found->argument_count, found->arguments));
    return dnnl_stream_wait(cache->stream);
}

static gh_status translate(dnnl_status_t result, const gh_gemm *gemm)
{
    if (result == dnnl_success)
        return GH_OK;
    return gh_fail(result == dnnl_out_of_memory ? GH_ERR_HOST_MEMORY : GH_ERR_DEVICE,
                   "oneDNN %s for a %" PRId64 "x%" PRId64 "x%" PRId64 " %s product (status %d)",
                   result == dnnl_out_of_memory ? "ran out of memory" : "failed", gemm->m, gemm->n, gemm->k,
                   gh_dtype_name(gemm->dtype), (int)result);
}

gh_status gh_gemm_run(gh_gemm_cache **cache, const gh_gemm *gemm)
{
    gh_shield_raise();
    if (!*cache)
        *cache = calloc(1, sizeof **cache);
    return translate(*cache ? run_cached(*cache, gemm) : dnnl_out_of_memory, gemm);
}

void gh_gemm_cache_destroy(gh_gemm_cache *cache)
{
    if (!cache)
        return;
    forget_plans(cache);
    if (cache->stream)
        dnnl_stream_destroy(cache->stream);
    if (cache->engine)
        dnnl_engine_destroy(cache->engine);
    free(cache);
}

gh_status gh_gemm_run_tile(const gh_gemm *gemm)
{
    gh_shield_raise();
    gh_matrix a = gemm->a, b = gemm->b;
    bool a_by_rows = a.column_stride == 1 && a.row_stride >= gemm->k;
    bool b_by_rows = b.column_stride == 1 && b.row_stride >= gemm->n;
    return translate(dnnl_sgemm(a_by_rows ? 'N' : 'T', b_by_rows ? 'N' : 'T', gemm->m, gemm->n, gemm->k,
                                gemm->alpha, a.data, a_by_rows ? a.row_stride : a.column_stride, b.data,
                                b_by_rows ? b.row_stride : b.column_stride, gemm->beta, gemm->c.data,
                                gemm->c.row_stride),
                     gemm);
}

bool gh_gemm_has_bf16(void)
{
    /* Each instruction set's value includes the bits of those that it extends. */
    unsigned needed = dnnl_cpu_isa_avx512_core_bf16;
    return ((unsigned)dnnl_get_effective_cpu_isa() & needed) == needed;
}

void gh_gemm_library(char *text, size_t size_bytes)
{
    const dnnl_version_t *version = dnnl_version();
    snprintf(text, size_bytes, "oneDNN %d.%d.%d", version->major, version->minor, version->patch);
}
