/* Arithmetic on shapes and strides. Nothing here touches memory. */
#pragma once
#include "base/status.h"
#include "device/launch.h"

/* Such as "[2, 3]", for messages. */
gh_short_text gh_sizes_text(int32_t rank, const int64_t *sizes);
gh_short_text gh_shape_text(const gh_array *array);

/* Refuses too many axes, negative sizes, and sizes whose product could overflow. */
gh_status gh_shape_check(int32_t rank, const int64_t *shape);

/* A row-major array with no data. The shape must have passed gh_shape_check. */
gh_array gh_array_row_major(gh_dtype dtype, int32_t rank, const int64_t *shape);

bool gh_array_same_shape(const gh_array *a, const gh_array *b);
bool gh_array_is_contiguous(const gh_array *array);
/* Whether some element appears at several positions. */
bool gh_array_is_broadcast(const gh_array *array);
/* The size of the array's distinct elements: the least that a kernel must move. 0 if it has no data. */
int64_t gh_array_bytes(const gh_array *array);

/* Widens the shape of `result` to cover `operand`'s; false if they do not broadcast. */
bool gh_array_broadcast_shape(gh_array *result, const gh_array *operand);
/* Gives the array that shape, by zero strides; false, with the array unchanged, if it cannot have it. */
bool gh_array_expand(gh_array *array, int32_t rank, const int64_t *shape);

/* One position of the first axis, without that axis. */
gh_array gh_array_at(const gh_array *array, int64_t position);
/* Moves one axis and keeps the order of the others. */
void gh_array_move_axis(gh_array *array, int32_t from, int32_t to);
/* The array must have fewer than GH_MAX_RANK axes. */
void gh_array_insert_unit_axis(gh_array *array, int32_t axis);

/* Among the axes from `first` up to `end`, which must have equal sizes in all the arrays, drops those of
 * size 1 and merges neighbours that every array can walk as one. Returns how many of them remain. */
int32_t gh_arrays_coalesce(gh_array *const *arrays, int32_t count, int32_t first, int32_t end);
