/* What the basic kernels take besides tensors: a struct for each kind of kernel. All zero is the default. */
#pragma once
#include "bindings/tensor.h"

enum { GH_FORMULA_INPUTS = 3 };

typedef struct gh_formula_attrs {
    double scalars[GH_FORMULA_INPUTS]; /* stands in for input i where that is NULL */
    bool has_dtype;                    /* whether `dtype` replaces the inferred result type */
    gh_dtype dtype;
} gh_formula_attrs;

typedef struct gh_reduce_attrs {
    uint32_t axes; /* one bit for each reduced axis */
    bool keepdim;
    bool has_dtype;
    gh_dtype dtype;
    double correction; /* var: what is taken from the count that it divides by */
    int32_t kept;      /* set by the rule: how many of the operand's first axes are not reduced */
} gh_reduce_attrs;

/* For a kernel that needs nothing but an axis. */
typedef struct gh_along_attrs {
    int32_t axis;
} gh_along_attrs;

/* alpha * a @ b + beta * c + bias */
typedef struct gh_matmul_attrs {
    double alpha, beta;
    bool transposes_b; /* b is a linear layer's weight; the rule turns it, so that kernels need not */
    bool symmetric;    /* the caller promises a symmetric result, so half of it may be mirrored */
    bool is_wide;      /* the result is f32, whatever the factors are */
} gh_matmul_attrs;

typedef struct gh_norm_attrs {
    double eps;
    bool has_dtype;
    gh_dtype dtype;
} gh_norm_attrs;

typedef struct gh_rotary_attrs {
    bool inverse;     /* turn the other way */
    double eps, gain; /* of the norm, if there is one */
} gh_rotary_attrs;

typedef struct gh_weighted_sum_attrs {
    double scalars[2]; /* stands in for weight i where that is NULL */
    double eps;        /* of the norm, if there is one */
} gh_weighted_sum_attrs;

typedef struct gh_attention_attrs {
    double scale;
    bool causal;
    bool has_window;
    bool wants_mask_grad;
    int64_t window;
    double dropout;
    double mean_key_length; /* for the cost alone, where the host cannot read the lengths; 0 if unknown */
} gh_attention_attrs;

enum { GH_REDUCE_MEAN, GH_REDUCE_SUM, GH_REDUCE_NONE };

typedef struct gh_loss_attrs {
    int32_t reduction;
    int64_t ignore_index;
    double softcap;
} gh_loss_attrs;

/* Each element is alpha * draw + beta. */
typedef struct gh_generate_attrs {
    double alpha, beta;
    int64_t seed, draw; /* see host/device/launch.h */
} gh_generate_attrs;

typedef struct gh_optimizer_attrs {
    double beta1, beta2, eps, weight_decay, lr_scale;
    bool nesterov;
    bool decoupled; /* Adam: decay the weights rather than add to the gradient */
} gh_optimizer_attrs;
