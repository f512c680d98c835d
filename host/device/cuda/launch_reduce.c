/* Reductions. How they are cut into parts depends on the shape alone, so results repeat on any GPU. */
#include "device/cuda/launches.h"

enum {
    WANTED_BLOCKS = 1024, /* enough to fill the largest GPU */
    LEAST_PART_PACKS = 8 * GH_CUDA_BLOCK,
    LEAST_RUN = 8,
    WARP_THREADS = 32,
    FINISHED_RESULTS = 8, /* by one block; their partial results fill a sector */
    LONGEST_RUN = 1024,   /* of additions by one thread, which bounds the rounding error */
};

typedef struct reducer {
    const char *along, *across, *finish;
} reducer;

static const reducer sums = {"sum_along", "sum_across", "sum_finish"},
                     extremes = {"extreme_along", "extreme_across", "extreme_finish"},
                     variances = {"var_along", "var_across", "var_finish"};

static int64_t clamp(int64_t value, int64_t least, int64_t most)
{
    return value > most ? (most > least ? most : least) : value < least ? least : value;
}

/* The axes from `first` up to `end`. With `has_rows` the last of them runs along the rows. */
static void describe_axes(const gh_array *x, int32_t first, int32_t end, bool has_rows, gh_cuda_rows *rows,
                          gh_cuda_operand *operand)
{
    gh_array part = {x->data, x->dtype, end - first, {0}, {0}};
    memcpy(part.shape, x->shape + first, (size_t)part.rank * sizeof *part.shape);
    memcpy(part.stride, x->stride + first, (size_t)part.rank * sizeof *part.stride);
    *operand = gh_operand_of(&part);
    if (has_rows && part.rank > 0) {
        *rows = gh_rows_of(&part);
    } else {
        *rows = (gh_cuda_rows){.count = gh_array_numel(&part), .length = 1, .axes = part.rank};
        memcpy(rows->shape, part.shape, sizeof rows->shape);
    }
}

/* Sets the parts, and gives the grid. */
static gh_grid cut_along(gh_cuda_reduction *p, gh_variant variant)
{
    int64_t packs = p->reduced.count * gh_packs_in(variant, p->reduced.length);
    int64_t parts = clamp(packs / LEAST_PART_PACKS, 1 + packs / ((int64_t)LONGEST_RUN * GH_CUDA_BLOCK),
                          WANTED_BLOCKS / p->results);
    p->part_length = packs ? gh_divide_up(packs, parts) : 1;
    p->parts = packs ? gh_divide_up(packs, p->part_length) : 1;
    return gh_grid_for_teams(p->results * p->parts, p->part_length);
}

static gh_grid cut_across(gh_cuda_reduction *p, gh_variant variant)
{
    int64_t packs = p->kept.count * gh_packs_in(variant, p->kept.length), length = p->reduced.count;
    gh_grid grid = gh_grid_for_columns(length, packs, WARP_THREADS, GH_CUDA_ROW_BATCH);
    int64_t run = length / grid.threads_y;
    int64_t parts = clamp(run / LEAST_RUN, 1 + run / LONGEST_RUN, WANTED_BLOCKS / grid.blocks);
    p->part_length = length ? gh_divide_up(length, parts) : 1;
    p->parts = length ? gh_divide_up(length, p->part_length) : 1;
    p->part_blocks = grid.blocks;
    grid.blocks *= p->parts;
    return grid;
}

/* x's first `kept` axes are kept. `p` has what is not about layout. */
static gh_status reduce(const gh_queue *queue, gh_cuda_reduction p, const gh_array *x, int32_t kept,
                        const gh_array *result, const reducer *kernels, bool on_integers)
{
    bool is_across =
        kept > 0 && (kept == x->rank || (x->stride[kept - 1] == 1 && x->stride[x->rank - 1] != 1));
    describe_axes(x, 0, kept, is_across, &p.kept, &p.by_kept);
    describe_axes(x, kept, x->rank, !is_across, &p.reduced, &p.by_reduced);
    p.results = gh_array_numel(result);
    p.result = (gh_cuda_operand){
        .data = result->data, .step_bytes = gh_dtype_size(result->dtype), .dtype = result->dtype};

    gh_array by_rows = *x;
    if (is_across)
        gh_array_move_axis(&by_rows, kept - 1, x->rank - 1);
    gh_variant single = on_integers ? GH_VARIANT_INTEGERS : GH_VARIANT_ANY;
    gh_variant variant =
        on_integers || x->rank == 0 ? single : gh_variant_with(gh_packed_variant(x->dtype), &by_rows);
    gh_grid grid = is_across ? cut_across(&p, variant) : cut_along(&p, variant);
    if (p.parts > 1) {
        gh_array partials;
        GH_TRY(gh_scratch_array(queue, GH_BOOL, 3, (int64_t[]){p.parts, p.results, GH_CUDA_PARTIAL_BYTES},
                                &partials));
        p.partials = partials.data;
    }
    GH_TRY(GH_QUEUE_KERNEL(queue, reduce, is_across ? kernels->across : kernels->along, variant, grid, p));
    grid = gh_grid_for_columns(p.parts, p.parts > 1 ? p.results : 0, FINISHED_RESULTS, GH_CUDA_ROW_BATCH);
    GH_TRY(GH_QUEUE_KERNEL(queue, reduce, kernels->finish, single, grid, p));
    if (p.partials)
        queue->scratch->give_back(queue->scratch);
    return GH_OK;
}

gh_status gh_queue_reduce(const gh_queue *queue, const gh_launch *launch)
{
    const gh_array *x = &launch->inputs[0];
    gh_kernel kernel = launch->kernel;
    gh_cuda_reduction p = {.count = (double)gh_array_count(x, launch->attrs.reduce.kept, x->rank),
                           .divisor = 1,
                           .seeks_largest = kernel == GH_KERNEL_max || kernel == GH_KERNEL_argmax,
                           .gives_position = kernel == GH_KERNEL_argmax || kernel == GH_KERNEL_argmin};
    double correction = launch->attrs.reduce.correction;
    if (kernel == GH_KERNEL_mean || kernel == GH_KERNEL_var)
        p.divisor = p.count > correction ? p.count - correction : 0;
    const reducer *kernels = kernel == GH_KERNEL_var                               ? &variances
                             : kernel == GH_KERNEL_sum || kernel == GH_KERNEL_mean ? &sums
                                                                                   : &extremes;
    return reduce(queue, p, x, launch->attrs.reduce.kept, &launch->outputs[0], kernels, launch->on_integers);
}

gh_status gh_queue_row_energies(const gh_queue *queue, const gh_array *matrices, const gh_array *energies)
{
    return reduce(queue, (gh_cuda_reduction){.divisor = 1, .squares = true}, matrices, matrices->rank - 1,
                  energies, &sums, false);
}
