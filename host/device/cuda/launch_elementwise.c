/* The formulas, copies and generators. */
#include "device/cuda/launches.h"

typedef struct formula {
    const char *name;
    int32_t input_count;
    gh_formula_kind kind;
} formula;

#define FORMULA(name, inputs, kind, ...) {#name, inputs, GH_FORMULA_##kind},
static const formula formulas[] = {GH_FORMULAS(FORMULA)};

static bool is_constant_along_rows(const gh_array *input, gh_variant variant)
{
    return input->data && input->stride[input->rank - 1] == 0 &&
           (input->dtype == GH_F32 || gh_packed_variant(input->dtype) == variant);
}

static gh_variant formula_variant(const gh_launch *launch, const formula *about)
{
    const gh_array *result = &launch->outputs[0], *inputs = launch->inputs;
    if (launch->on_integers || about->kind == GH_FORMULA_COMPARISON || about->kind == GH_FORMULA_SELECTION)
        return GH_VARIANT_ANY;
    if (about->kind == GH_FORMULA_CONVERSION) {
        gh_variant variant =
            gh_packed_variant(inputs->data && result->dtype == GH_F32 ? inputs->dtype : result->dtype);
        variant = gh_variant_with_side(variant, result);
        return is_constant_along_rows(inputs, variant) ? variant : gh_variant_with_side(variant, inputs);
    }
    gh_variant variant = gh_variant_with(gh_packed_variant(result->dtype), result);
    for (int32_t i = 0; i < about->input_count; i++)
        if (!is_constant_along_rows(&inputs[i], variant))
            variant = gh_variant_with(variant, &inputs[i]);
    return variant;
}

gh_status gh_queue_formula(const gh_queue *queue, const gh_launch *launch)
{
    const formula *about = &formulas[launch->kernel];
    gh_cuda_formula p = {.rows = gh_rows_of(&launch->outputs[0]),
                         .on_integers = launch->on_integers,
                         .blame = gh_blame_of(queue, launch)};
    p.operands[0] = gh_operand_of(&launch->outputs[0]);
    for (int32_t i = 0; i < about->input_count; i++) {
        p.operands[1 + i] = gh_operand_of(&launch->inputs[i]);
        p.numbers[i] = (float)launch->attrs.formula.scalars[i];
        p.integers[i] = launch->on_integers ? (int64_t)launch->attrs.formula.scalars[i] : 0;
    }
    gh_variant variant = formula_variant(launch, about);
    gh_grid grid = gh_grid_for_items(p.rows.count * gh_packs_in(variant, p.rows.length), GH_CUDA_PACKS);
    return GH_QUEUE_KERNEL(queue, formula, about->name, variant, grid, p);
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
                           gh_grid_for_items(p.count, GH_CUDA_RANDOM_GROUP), p);
}
