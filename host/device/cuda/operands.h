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
/* Each gives `variant` if the array is absent or suits it, and otherwise GH_VARIANT_ANY. The first is for the
 * variants of one type, and the second for vec4, whose kernel must take the array's type if it is bool. */
gh_variant gh_variant_with(gh_variant variant, const gh_array *array);
gh_variant gh_vec4_with(gh_variant variant, const gh_array *array);
/* The first of bf16, vec4 and `any` that suits all the arrays. */
gh_variant gh_mixed_variant(const gh_array *arrays, int32_t count);

/* How many of the variant's packs cover a row of this length. */
int64_t gh_packs_in(gh_variant variant, int64_t length);

/* Full blocks with a thread for every `per_thread` items. */
gh_grid gh_grid_for_items(int64_t items, int64_t per_thread);
/* A team for each row, sized for the row's packs. */
gh_grid gh_grid_for_teams(int64_t rows, int64_t packs);

/* One block that is one team, for a kernel with GH_CUDA_LONE_BLOCK as its bound. */
gh_grid gh_grid_for_lone_team(int64_t items);
/* A full block of columns (kernels/columns.cuh) over a table, `wanted` columns wide if the table is neither
 * narrower nor so short that threads would get fewer than `thread_rows` rows. The blocks cover one row. */
gh_grid gh_grid_for_columns(int64_t rows, int64_t columns, uint32_t wanted, int64_t thread_rows);

/* A row-major array in scratch memory. */
gh_status gh_scratch_array(const gh_queue *queue, gh_dtype dtype, int32_t rank, const int64_t *shape,
                           gh_array *out);
