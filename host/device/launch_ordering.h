/* The kernels that sort, scan, sample, and move single elements by index, listed as in launch.h.
 *
 * sort, topk      x -> the first attrs.count values in order, their positions (i64). By rows; stable.
 * cumsum          x -> result. By rows.
 * gather          x, index -> result. All have the index's shape, except that x has any size along
 * attrs.axis. scatter ...     index, source? -> target, in place. Laid out as gather. Of the elements that go
 * to one place the last is kept, or all are added in their order. The rule expands index_copy's index.
 * multinomial     weights (a matrix), start? -> samples (i64, contiguous). The draw is as uniform's.
 * dropout         x (contiguous), start? -> result (contiguous). Keeps where uniform's f32 draw is at least
 * p. var             as sum. */
#pragma once

/* clang-format off */
#define GH_ORDERING_KERNELS(X) \
    X(sort, sort, sort) X(topk, sort, sort) X(cumsum, cumsum, scan) \
    X(gather, gather, scatter) \
    X(scatter, scatter, scatter) X(scatter_add, scatter, scatter) X(index_copy, scatter, scatter) \
    X(multinomial, multinomial, sample) X(dropout, dropout, sample) \
    X(var, reduce, reduce)
/* clang-format on */
