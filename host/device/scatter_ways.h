/* How a GPU runs a scatter. A dry run needs to know too, for the scratch memory. */
#pragma once
#include "device/layout.h"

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
