/* The launch record: everything a device needs to run one kernel, checked and in plain data. */
#pragma once
#include "bindings/dispatch.h"
#include "device/formulas.h"
#include "device/inline.h"
#include "device/launch_attention.h"
#include "device/launch_fused.h"
#include "device/launch_ordering.h"
#include "device/launch_vision.h"

/* The kernels besides the formulas: X(name, rule, member of gh_attrs). The rule (host/tensor/rules_*.c)
 * checks a call, makes its outputs, counts its cost and leaves the operands as described here. Operands may
 * have any strides unless a line says otherwise. "Rows" run along the last axis; "?" marks an operand that
 * may be absent.
 *
 * formulas        a, b, c -> result. One shape for all, with as few axes as the strides allow.
 * sum ... argmin  x -> result (contiguous). x's first attrs.kept axes are kept, the others reduced.
 * index_select    x, index -> result. The indexed axis comes first; rank >= 2; index is contiguous.
 * index_add       base?, index, source -> base with source's slices added. Laid out as index_select.
 * matmul          a, b, c?, bias? -> alpha * a @ b + beta * c + bias, with one rank and the same batch axes.
 *                 c has the result's type, and may be the result. A bias is a vector, and comes with c.
 * softmax ...     x -> result; backward: grad, result -> x's gradient. By rows.
 * layer_norm ...  x, weight?, bias? -> result. By rows.
 *                 backward: grad, x, weight?, addend? -> x's gradient plus the addend, perhaps over it.
 * rotary          x, cos, sin -> result. By rows; the tables' rows are half as long.
 * attention       q, k, v -> result, logsumexp (f32, contiguous). Axes: batch, head, position, channel.
 *                 backward: grad, q, k, v, result, logsumexp -> the gradients of q, k, v and, if wanted,
 *                 the scores (f32, contiguous). Both take the further inputs of launch_attention.h.
 * cross_entropy   logits, targets (contiguous) -> loss, logsumexp of each row, divisor of the sum; all f32.
 *                 backward: grad (contiguous), logits, targets, logsumexp, divisor -> logits' gradient,
 *                 which may be written over the logits.
 * arange          -> result (contiguous).
 * uniform ...     start? -> result (contiguous): draw number attrs.draw from attrs.seed. In a graph, `start`
 *                 holds two i64 that are added to the seed and to that number.
 * sgd, adam       grad, lr, step? -> parameter, state... in place. Laid out as formulas; lr and step are
 *                 single f32 and i64 values.
 * muon_momentum   grads -> momenta in place, a stack of normalised Nesterov directions.
 * muon_update     a stack of directions, lr -> parameters and their lines' second moments (contiguous f32),
 *                 in place. In both, all but the stack and lr are lists with a member for each matrix. */
/* clang-format off */
#define GH_KERNELS(X) \
    X(sum, reduce, reduce) X(mean, reduce, reduce) X(max, reduce, reduce) X(min, reduce, reduce) \
    X(argmax, reduce, reduce) X(argmin, reduce, reduce) \
    X(index_select, index_select, along) X(index_add, index_add, along) \
    X(matmul, matmul, matmul) \
    X(softmax, softmax, along) X(log_softmax, softmax, along) X(softmax_backward, softmax, along) \
    X(layer_norm, norm, norm) X(layer_norm_backward, norm_backward, norm) \
    X(rms_norm, norm, norm) X(rms_norm_backward, norm_backward, norm) \
    X(rotary, rotary, rotary) \
    X(attention, attention, attention) X(attention_backward, attention_backward, attention) \
    X(cross_entropy, cross_entropy, loss) X(cross_entropy_backward, cross_entropy_backward, loss) \
    X(arange, generate, generate) X(uniform, generate, generate) X(normal, generate, generate) \
    X(randint, generate, generate) \
    X(sgd, optimizer, optimizer) X(adam, optimizer, optimizer) \
    X(muon_momentum, muon_momentum, optimizer) X(muon_update, muon_update, optimizer) \
    GH_FUSED_KERNELS(X) GH_ORDERING_KERNELS(X) GH_VISION_KERNELS(X)

#define GH_KERNEL_ID(name, ...) GH_KERNEL_##name,
typedef enum gh_kernel { GH_FORMULAS(GH_KERNEL_ID) GH_KERNELS(GH_KERNEL_ID) GH_KERNEL_COUNT } gh_kernel;
#undef GH_KERNEL_ID
/* clang-format on */

/* Who is to blame for a launch. */
typedef struct gh_origin {
    gh_name op, source;
} gh_origin;

/* The error slot: the first index that a kernel found out of range, and skipped. */
typedef struct gh_fault {
    bool occurred;
    int64_t index, limit;
    gh_origin origin;
} gh_fault;

/* What else than a bad index can be in the error slot. It stands in place of the limit. For weights, the
 * index is their row. */
enum {
    GH_FAULT_ZERO_DIVISOR = -1,
    GH_FAULT_BAD_WEIGHT = -2,
    GH_FAULT_NO_WEIGHT = -3,
    GH_FAULT_KEY_LENGTH = -4
};

/* Where the members of gh_tensor_lists lie. */
typedef struct gh_listed {
    int32_t count; /* 0 for a launch without lists */
    void *data[GH_LISTS][GH_MAX_LISTED];
} gh_listed;

typedef struct gh_launch {
    gh_kernel kernel;
    bool on_integers; /* compute in int64_t rather than float */
    gh_device_modes modes;
    gh_origin origin;
    gh_array inputs[GH_MAX_INPUTS]; /* NULL data: absent, or attrs.scalars[i] in its place */
    gh_array outputs[GH_MAX_OUTPUTS];
    gh_attrs attrs;
    gh_listed listed;
} gh_launch;

/* The slot that stands for a list, as that list's member number `member`. */
static inline gh_array gh_listed_array(const gh_launch *launch, int list, int32_t member)
{
    gh_array array = list == GH_LIST_INPUT_0 ? launch->inputs[0] : launch->outputs[list - GH_LIST_OUTPUT_0];
    array.data = launch->listed.data[list][member];
    return array;
}

static inline bool gh_dtype_is_float(gh_dtype dtype)
{
    return dtype >= GH_F16;
}

/* The product of the sizes of the axes from `first` up to, but not including, `end`. */
static inline int64_t gh_array_count(const gh_array *array, int32_t first, int32_t end)
{
    int64_t count = 1;
    for (int32_t axis = first; axis < end; axis++)
        count *= array->shape[axis];
    return count;
}

static inline int64_t gh_array_numel(const gh_array *array)
{
    return gh_array_count(array, 0, array->rank);
}
