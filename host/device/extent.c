#include "device/extent.h"

#include <inttypes.h>
#include <stdio.h>

gh_ptx_memory gh_array_extent(const gh_array *array, int32_t parameter, const char *role, int32_t number)
{
    char shape[GH_MAX_RANK * 24] = "";
    int64_t span = 1, count = 1, element_bytes = gh_dtype_size(array->dtype);
    for (int32_t axis = 0, length = 0; axis < array->rank; axis++) {
        span += (array->shape[axis] - 1) * array->stride[axis];
        count *= array->shape[axis];
        length += snprintf(shape + length, sizeof shape - (size_t)length, "%s%" PRId64, axis ? ", " : "",
                           array->shape[axis]);
    }
    gh_ptx_memory extent = {(uintptr_t)array->data,
                            count ? (uint64_t)(span * element_bytes) : 0,
                            parameter,
                            (int32_t)element_bytes,
                            "",
                            array->dtype == GH_I32 || array->dtype == GH_I64};
    snprintf(extent.name, sizeof extent.name, "%.16s %d (%.8s [%.56s])", role, number,
             gh_dtype_name(array->dtype), shape);
    return extent;
}
