/* As gpu_scratch.c, for the kernels of launch_ordering.h. */
#include "device/dry/dry.h"
#include "device/gpu_ordering.h"

static int64_t sorted_index_bytes(const gh_launch *launch)
{
    if (gh_array_numel(&launch->inputs[0]) == 0 || !gh_scatter_sorts(launch))
        return 0;
    const gh_array rows = gh_scatter_distinct_rows(&launch->inputs[0], launch->attrs.scatter.axis);
    return gh_array_numel(&rows) * (gh_dtype_size(rows.dtype) + gh_dtype_size(GH_I64)) +
           2 * gh_sort_buffer_bytes(&rows, rows.shape[rows.rank - 1]);
}

int64_t gh_dry_gpu_ordering_scratch_bytes(const gh_launch *launch)
{
    const gh_array *x = &launch->inputs[0];
    switch (launch->kernel) {
    case GH_KERNEL_sort:
    case GH_KERNEL_topk:
        return 2 * gh_sort_buffer_bytes(x, launch->attrs.sort.count);
    case GH_KERNEL_scatter:
    case GH_KERNEL_scatter_add:
    case GH_KERNEL_index_copy:
        return sorted_index_bytes(launch);
    case GH_KERNEL_multinomial:
        if (launch->attrs.sample.replacement)
            return gh_array_numel(x) * gh_dtype_size(GH_I64);
        return gh_array_numel(x) * gh_dtype_size(GH_F32) +
               2 * gh_sort_buffer_bytes(x, launch->attrs.sample.count);
    default:
        return 0;
    }
}
