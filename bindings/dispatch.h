/* The one way from a script to a kernel. */
#pragma once
#include "bindings/attrs.h"
#include "bindings/attrs_ordering.h"
#include "bindings/attrs_vision.h"

enum { GH_MAX_INPUTS = 9, GH_MAX_OUTPUTS = 4 };

/* Everything a kernel takes besides tensors. A kernel uses the one member that host/device/launch.h gives it.
 */
typedef union gh_attrs {
    gh_formula_attrs formula;
    gh_reduce_attrs reduce;
    gh_along_attrs along;
    gh_matmul_attrs matmul;
    gh_norm_attrs norm;
    gh_rotary_attrs rotary;
    gh_weighted_sum_attrs weighted_sum;
    gh_attention_attrs attention;
    gh_loss_attrs loss;
    gh_generate_attrs generate;
    gh_optimizer_attrs optimizer;
    gh_sort_attrs sort;
    gh_scan_attrs scan;
    gh_scatter_attrs scatter;
    gh_sample_attrs sample;
    gh_convolution_attrs convolution;
    gh_pool_attrs pool;
    gh_batch_norm_attrs batch_norm;
} gh_attrs;

/* The index of the kernel with this name in the operator table, or -1. */
int32_t gh_kernel_find(const char *name);
/* The name of the kernel's member of gh_attrs. */
const char *gh_kernel_attrs_member(int32_t kernel);

/* For a kernel that works on many tensors at once, some slots stand for a whole list each. The members of a
 * list have one type, shape and strides. A list whose first member is NULL is not in use. */
enum { GH_LIST_INPUT_0, GH_LIST_OUTPUT_0, GH_LIST_OUTPUT_1, GH_LISTS, GH_MAX_LISTED = 64 };
typedef struct gh_tensor_lists {
    int32_t count;
    gh_tensor *members[GH_LISTS][GH_MAX_LISTED];
} gh_tensor_lists;

/* Checks, allocates, records and launches. `inputs` has GH_MAX_INPUTS slots and `outputs` GH_MAX_OUTPUTS.
 * An output slot that holds a tensor is written in place; a NULL one that the kernel fills receives a
 * handle that the caller owns. On failure the slots are as they were. `source` is the script line that a
 * bad index is blamed on, should the device find it later. `lists` may be NULL; a slot that stands for
 * a list holds its first member. */
gh_status gh_dispatch(int32_t kernel, gh_tensor *const *inputs, const gh_attrs *attrs, gh_name source,
                      gh_tensor **outputs, const gh_tensor_lists *lists);

/* An operator, as reports show it, is a span that owns the kernels dispatched inside it. A kernel
 * dispatched outside any span gets one of its own. */

/* Interns the shapes of `count` tensors as JSON text, such as "[[2,3],[3]]". */
gh_name gh_op_shapes(gh_tensor *const *tensors, int32_t count);
/* Opens a span on this thread and returns its id, or 0 when neither a trace nor a graph is being captured;
 * either way gh_op_end must follow. `forward_id` is 0, or the operator whose gradient this one computes. */
int64_t gh_op_begin(gh_name name, gh_name shapes, gh_name source, int64_t forward_id);
/* Closes the innermost span. A negative cost means: add up what ran inside. With `computes_on_host`, a
 * span in which nothing was dispatched is itself recorded as a kernel. */
void gh_op_end(int64_t flops, int64_t bytes, bool computes_on_host);
/* Shows what follows, until a call with NULL, as overhead: an operator of this name that no graph keeps. */
void gh_op_set_aside(const char *name);
