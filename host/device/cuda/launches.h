/* Turning launch records (device/launch.h) into kernels on a stream. */
#pragma once
#include "device/cuda/operands.h"

typedef gh_status gh_launcher(const gh_queue *queue, const gh_launch *launch);

/* Any kernel, and then those of each rule. */
gh_launcher gh_queue_launch;
#define GH_DECLARE_LAUNCHER(name, rule, ...) gh_launcher gh_queue_##rule;
gh_launcher gh_queue_formula;
GH_KERNELS(GH_DECLARE_LAUNCHER)
#undef GH_DECLARE_LAUNCHER

/* Whether a copy suits gh_queue_transpose: `to` has its last axis adjacent, and `from` another. */
bool gh_copy_transposes(const gh_array *to, const gh_array *from);
gh_status gh_queue_transpose(const gh_queue *queue, const gh_array *to, const gh_array *from);

/* Copies between float arrays of one shape, converting the type. A NULL `from` writes zeros. */
gh_status gh_queue_copy(const gh_queue *queue, const gh_array *to, const gh_array *from);
/* A row-major copy in scratch memory, with elements of `dtype`. */
gh_status gh_queue_pack(const gh_queue *queue, const gh_array *from, gh_dtype dtype, gh_array *out);

/* The sum of the squares of each row of some matrices, into contiguous f32 values. */
gh_status gh_queue_row_energies(const gh_queue *queue, const gh_array *matrices, const gh_array *energies);
