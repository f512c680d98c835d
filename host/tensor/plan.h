/* A call on its way to becoming a launch, and the rules that take it there. */
#pragma once
#include "base/event.h"
#include "device/layout.h"
#include "tensor/tensor.h"

typedef struct gh_plan {
    gh_device *device;
    gh_tensor *outputs[GH_MAX_OUTPUTS]; /* the caller's, then also those that the rule made */
    gh_launch launch;                   /* starts with the caller's tensors as they are */
    /* Bytes start unknown, which means: every operand once. */
    gh_cost cost;
    bool has_unknown_cost; /* it depends on values that the host cannot read */
    bool is_product;       /* the FLOPs are those of matrix products */
    gh_dtype dtype;        /* the type in the kernel's name; starts as the first input's */
} gh_plan;

/* Checks the call, provides its outputs, sets the cost and arranges the operands as device/launch.h says. */
typedef gh_status gh_rule(gh_plan *plan);

typedef struct gh_kernel_info {
    const char *name;
    gh_rule *rule;
    const char *attrs_member;
    int32_t input_count; /* this and the rest: formulas only */
    gh_formula_kind kind;
    int32_t flops_per_element;
} gh_kernel_info;

extern const gh_kernel_info gh_kernel_table[GH_KERNEL_COUNT];

#define GH_DECLARE_RULE(name, rule, ...) gh_rule gh_rule_##rule;
gh_rule gh_rule_formula;
GH_KERNELS(GH_DECLARE_RULE)
#undef GH_DECLARE_RULE

/* Makes a row-major output, or checks that the caller's has this type and shape. */
gh_status gh_plan_output(gh_plan *plan, int32_t index, gh_dtype dtype, int32_t rank, const int64_t *shape);

/* Makes a dense channels-last output with four axes, or checks the caller's likewise. */
gh_status gh_plan_channels_last_output(gh_plan *plan, int32_t index, gh_dtype dtype, const int64_t *shape);

/* Gives every input below `input_count` that is present, and every output, the first output's shape, with as
 * few axes as possible but at least one. The inputs must broadcast to it. */
void gh_plan_flatten(gh_plan *plan, int32_t input_count);

/* Each fails, naming the operand as `role`, unless it is present and as the name says. */
gh_status gh_require_rank(const gh_array *array, const char *role, int32_t least, int32_t most);
gh_status gh_require_float(const gh_array *array, const char *role);
gh_status gh_require_indices(const gh_array *array, const char *role); /* contiguous i32 or i64 */
gh_status gh_require_same_dtype(const gh_array *array, const char *role, const gh_array *other);
gh_status gh_require_float_of_shape(const gh_array *array, const char *role, int32_t rank,
                                    const int64_t *shape);
gh_status gh_require_dense(const gh_array *array, const char *role, gh_dtype dtype, int64_t numel);
gh_status gh_require_axis(const gh_array *array, int32_t axis);
