/* Which keys a query of attention sees, for every device. A query that sees none gives zeros, and its
 * logsumexp is plus infinity, so that the backward pass finds weights of zero. */
#pragma once
#include "bindings/attrs.h"
#include "device/philox.h"

/* The inputs that may be absent, in both directions. */
enum {
    GH_ATTENTION_MASK = 6, /* bool, or floats to add; expanded to [batch, heads, queries, keys] */
    GH_ATTENTION_LENGTHS,  /* i32 or i64, expanded to [batch]: the keys from there on are never read */
    GH_ATTENTION_SEED,     /* one i64, if attrs.dropout is not 0 */
};

/* The keys, from *first to *last inclusive, that one query sees. The queries are the last of the keys'
 * positions, so with fewer keys than queries *last can be negative. */
GH_INLINE void gh_attention_span(const gh_attention_attrs *attrs, int64_t query, int64_t queries,
                                 int64_t keys, int64_t *first, int64_t *last)
{
    *last = attrs->causal ? query + keys - queries : keys - 1;
    *first = attrs->has_window && *last > attrs->window ? *last - attrs->window : 0;
}

/* What dropout multiplies a weight by. Key k takes word k % 4 of gh_philox(seed, row, k / 4), where `row`
 * numbers the queries of all heads and sequences. */
GH_INLINE float gh_attention_keep(uint32_t word, float dropout)
{
    return gh_random_unit(word, 24) >= dropout ? 1 / (1 - dropout) : 0;
}
