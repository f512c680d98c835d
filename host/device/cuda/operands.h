/* From arrays to what the kernels take (kernels/parameters.h): operands, variants and grids. */
#pragma once
#include "device/cuda/kernels/parameters.h"
#include "device/cuda/modules.h"
#include "device/layout.h"

static inline int64_t gh_divide_up(int64_t dividend, int64_t divisor)
{
    return (dividend + divisor - 1) / divisor;
}

/* The array must have an axis. */
gh_cuda_rows gh_rows_of(const gh_array *array);
/* An absent array gives an absent operand. */
gh_cuda_operand gh_operand_of(const gh_array *array);
gh_cuda_indices gh_indices_of(const gh_array *array);
gh_cuda_blame gh_blame_of(const gh_queue *queue, const gh_launch *launch);

/* Merges what it can of the leading axes of the arrays that are present; the first must be. */
void gh_coalesce_rows(gh_array *arrays, int32_t count);

/* The variant that moves packs of this type; GH_VARIANT_ANY if it is no float. */
gh_variant gh_packed_variant(gh_dtype dtype);
/* `variant` if the array is absent or suits it, as a main or as a side operand; otherwise GH_VARIANT_ANY. */
gh_variant gh_variant_with(gh_variant variant, const gh_array *array);
gh_variant gh_variant_with_side(gh_variant variant, const gh_array *array);

/* How many of the variant's packs cover a row of this length. */
int64_t gh_packs_in(gh_variant variant, int64_t length);

/* Full blocks with a thread for every `per_thread` items. */
gh_grid gh_grid_for_items(int64_t items, int64_t per_thread);
/* A team for each row, sized for the row's packs. */
gh_grid gh_grid_for_teams(int64_t rows, int64_t packs);

/* A row-major array in scratch memory. */
gh_status gh_scratch_array(const gh_queue *queue, gh_dtype dtype, int32_t rank, const int64_t *shape,
                           gh_array *out);
