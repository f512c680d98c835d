/* How a GPU runs a sort and a scatter. A dry run needs to know too, for the scratch memory. */
#pragma once
#include "device/cuda/kernels/ordering_parameters.h"
#include "device/layout.h"

/* How many sorted runs a pass joins. Short ones are quick to search, so they need fewer passes. */
static inline int64_t gh_sort_ways(int64_t wanted)
{
    enum { MOST_IN_SHORT_RUN = 128, SHORT_WAYS = 16, LONG_WAYS = 4 };
    return wanted <= MOST_IN_SHORT_RUN ? SHORT_WAYS : LONG_WAYS;
}

/* The room for one row's items while its runs have this length. */
static inline int64_t gh_sort_row_items(int64_t length, int64_t wanted, int64_t run_length)
{
    return (length + run_length - 1) / run_length * (wanted < run_length ? wanted : run_length);
}

/* The size of each of the two buffers between which the passes move the items of x's rows. */
static inline int64_t gh_sort_buffer_bytes(const gh_array *x, int64_t wanted)
{
    int64_t length = x->shape[x->rank - 1], most = 0;
    for (int64_t run_length = GH_CUDA_TILE_LENGTH; run_length < length; run_length *= gh_sort_ways(wanted)) {
        int64_t items = gh_sort_row_items(length, wanted, run_length);
        most = items > most ? items : most;
    }
    return gh_array_count(x, 0, x->rank - 1) * most * (gh_dtype_is_float(x->dtype) ? 8 : 16);
}

/* The longest indices in which a block, or a single thread, looks for repeats by reading all of it. */
enum { GH_MOST_SLICES_UNSORTED = 16384, GH_MOST_ELEMENTS_UNSORTED = 32 };

/* Whether it cannot matter which of several elements gets to one place last. */
static inline bool gh_scatter_has_no_rivals(const gh_launch *launch)
{
    return launch->attrs.scatter.is_unique || !launch->inputs[1].data;
}

static inline bool gh_scatter_copies_slices(const gh_launch *launch)
{
    return launch->kernel == GH_KERNEL_index_copy &&
           launch->inputs[0].shape[launch->attrs.scatter.axis] <= GH_MOST_SLICES_UNSORTED;
}

static inline bool gh_scatter_sorts(const gh_launch *launch)
{
    return !gh_scatter_has_no_rivals(launch) && !gh_scatter_copies_slices(launch) &&
           launch->inputs[0].shape[launch->attrs.scatter.axis] > GH_MOST_ELEMENTS_UNSORTED;
}

/* The index with `axis` last, and without the rows that it only repeats. */
static inline gh_array gh_scatter_distinct_rows(const gh_array *index, int32_t axis)
{
    gh_array rows = *index;
    gh_array_move_axis(&rows, axis, rows.rank - 1);
    for (int32_t i = 0; i < rows.rank - 1; i++)
        rows.shape[i] = rows.stride[i] == 0 && rows.shape[i] > 0 ? 1 : rows.shape[i];
    return rows;
}
