/* The formulas, copies and generators. */
#include "device/cuda/launches.h"

typedef struct formula {
    const char *name;
    int32_t input_count;
    gh_formula_kind kind;
} formula;

#define FORMULA(name, inputs, kind, ...) {#name, inputs, GH_FORMULA_##kind},
static const formula formulas[] = {GH_FORMULAS(FORMULA)};

#define F16_FORMULA(name) [GH_KERNEL_##name] = true,
static const bool has_f16_kernel[GH_KERNEL_COUNT] = {GH_CUDA_F16_FORMULAS(F16_FORMULA)};

enum { MOST_OPERANDS = 4, WARP_THREADS = 32 };

/* Orders the axes as the result has them in memory, so that a warp writes neighbouring elements. */
static void follow_result(gh_array *arrays, int32_t count)
{
    const gh_array *result = arrays;
    if (result->stride[result->rank - 1] == 1 || gh_array_numel(result) <= 1)
        return;
    gh_array *present[MOST_OPERANDS];
    int32_t present_count = 0;
    for (int32_t i = 0; i < count; i++)
        if (arrays[i].data)
            present[present_count++] = &arrays[i];
    for (int32_t axis = 1; axis < result->rank; axis++) {
        int32_t place = axis;
        while (place > 0 && result->stride[place - 1] < result->stride[axis])
            place--;
        for (int32_t i = 0; i < present_count; i++)
            gh_array_move_axis(present[i], axis, place);
    }
    gh_arrays_coalesce(present, present_count, 0, result->rank);
}

static bool is_constant_along_rows(const gh_array *input)
{
    return input->data && input->stride[input->rank - 1] == 0;
}

static bool has_bools(const formula *about)
{
    return about->kind == GH_FORMULA_COMPARISON || about->kind == GH_FORMULA_SELECTION;
}

/* `arrays` are the result and the inputs. */
static gh_variant typed_variant(const formula *about, const gh_array *arrays)
{
    gh_dtype dtype = arrays->dtype;
    bool has_kernel =
        dtype == GH_F32 || dtype == GH_BF16 || (dtype == GH_F16 && has_f16_kernel[about - formulas]);
    if (has_bools(about) || !has_kernel)
        return GH_VARIANT_ANY;
    gh_variant variant = gh_variant_with(gh_packed_variant(dtype), arrays);
    for (const gh_array *input = arrays + 1; input <= arrays + about->input_count; input++)
        if (!is_constant_along_rows(input) || (input->dtype != GH_F32 && input->dtype != dtype))
            variant = gh_variant_with(variant, input);
    return variant;
}

/* Floats give what integers would, where bools are only compared, chosen or copied. */
static bool suits_floats(const gh_launch *launch, const formula *about)
{
    bool moves_bools = about->kind != GH_FORMULA_ARITHMETIC && launch->outputs[0].dtype == GH_BOOL;
    for (const gh_array *input = launch->inputs; input < launch->inputs + about->input_count; input++)
        moves_bools &= !input->data || input->dtype == GH_BOOL;
    return !launch->on_integers || moves_bools;
}

static gh_variant formula_variant(const gh_launch *launch, const formula *about, const gh_array *arrays)
{
    if (!suits_floats(launch, about))
        return GH_VARIANT_ANY;
    gh_variant variant = typed_variant(about, arrays);
    if (variant != GH_VARIANT_ANY)
        return variant;
    variant = gh_vec4_with(GH_VARIANT_VEC4, arrays);
    for (const gh_array *input = arrays + 1; input <= arrays + about->input_count; input++)
        if (!is_constant_along_rows(input))
            variant = gh_vec4_with(variant, input);
    return variant;
}

static const char *kernel_name(const formula *about, gh_variant variant)
{
    static const char *const shared[] = {"unary", "binary", "ternary"};
    bool has_own = variant < GH_VARIANT_VEC4 || about->kind == GH_FORMULA_CONVERSION ||
                   (variant == GH_VARIANT_VEC4 && has_bools(about));
    return has_own ? about->name : shared[about->input_count - 1];
}

static bool fills_long_rows(const gh_launch *launch, const gh_array *result)
{
    return launch->kernel == GH_KERNEL_copy && !launch->inputs[0].data && !launch->on_integers &&
           gh_dtype_is_float(result->dtype) && result->rank <= 2 && result->stride[result->rank - 1] == 1 &&
           result->shape[result->rank - 1] >= WARP_THREADS;
}

static gh_status queue_fill(const gh_queue *queue, const gh_cuda_formula *p)
{
    enum { WARPS = GH_CUDA_BLOCK / WARP_THREADS };
    int64_t warps =
        gh_divide_up(p->rows.count, GH_CUDA_FILL_ROWS) * gh_divide_up(p->rows.length, GH_CUDA_FILL_STRETCH);
    gh_grid grid = {gh_divide_up(warps, WARPS), WARP_THREADS, WARPS};
    return GH_QUEUE_KERNEL(queue, formula, "fill_rows", GH_VARIANT_NONE, grid, *p);
}

gh_status gh_queue_formula(const gh_queue *queue, const gh_launch *launch)
{
    const formula *about = &formulas[launch->kernel];
    gh_array arrays[MOST_OPERANDS];
    arrays[0] = launch->outputs[0];
    memcpy(arrays + 1, launch->inputs, (size_t)about->input_count * sizeof *arrays);
    follow_result(arrays, 1 + about->input_count);
    if (launch->kernel == GH_KERNEL_copy && gh_copy_transposes(&arrays[0], &arrays[1]))
        return gh_queue_transpose(queue, &arrays[0], &arrays[1]);

    gh_cuda_formula p = {.rows = gh_rows_of(arrays),
                         .operands = {gh_operand_of(arrays)},
                         .kernel = launch->kernel,
                         .on_integers = launch->on_integers,
                         .blame = gh_blame_of(queue, launch)};
    for (int32_t i = 0; i < about->input_count; i++) {
        p.operands[1 + i] = gh_operand_of(&arrays[1 + i]);
        p.numbers[i] = (float)launch->attrs.formula.scalars[i];
        p.integers[i] = launch->on_integers ? (int64_t)launch->attrs.formula.scalars[i] : 0;
    }
    gh_variant variant = formula_variant(launch, about, arrays);
    if (variant == GH_VARIANT_ANY && fills_long_rows(launch, arrays))
        return queue_fill(queue, &p);
    gh_grid grid = gh_grid_for_items(p.rows.count * gh_packs_in(variant, p.rows.length), GH_CUDA_PACKS);
    return GH_QUEUE_KERNEL(queue, formula, kernel_name(about, variant), variant, grid, p);
}

gh_status gh_queue_copy(const gh_queue *queue, const gh_array *to, const gh_array *from)
{
    gh_launch copy = {.kernel = GH_KERNEL_copy, .outputs = {*to}};
    gh_array *arrays[] = {&copy.outputs[0], &copy.inputs[0]};
    if (from)
        copy.inputs[0] = *from;
    if (gh_arrays_coalesce(arrays, from ? 2 : 1, 0, to->rank) == 0)
        for (int i = 0; i < 2; i++)
            gh_array_insert_unit_axis(arrays[i], 0);
    return gh_queue_formula(queue, &copy);
}

gh_status gh_queue_pack(const gh_queue *queue, const gh_array *from, gh_dtype dtype, gh_array *out)
{
    const gh_array source = *from; /* `out` may be `from`. */
    GH_TRY(gh_scratch_array(queue, dtype, source.rank, source.shape, out));
    return gh_queue_copy(queue, out, &source);
}

gh_status gh_queue_generate(const gh_queue *queue, const gh_launch *launch)
{
    const gh_array *result = &launch->outputs[0];
    gh_array flat = {result->data, result->dtype, 1, {gh_array_numel(result)}, {1}};
    gh_cuda_generation p = {.result = gh_operand_of(&flat),
                            .count = flat.shape[0],
                            .start = launch->inputs[0].data,
                            .seed = (uint64_t)launch->attrs.generate.seed,
                            .draw = (uint64_t)launch->attrs.generate.draw,
                            .alpha = launch->attrs.generate.alpha,
                            .beta = launch->attrs.generate.beta,
                            .kernel = launch->kernel};
    gh_variant variant =
        launch->on_integers ? GH_VARIANT_INTEGERS : gh_variant_with(gh_packed_variant(flat.dtype), &flat);
    return GH_QUEUE_KERNEL(queue, generate, "generate", variant,
                           gh_grid_for_items(gh_packs_in(variant, p.count), 1), p);
}
