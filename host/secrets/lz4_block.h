/* LZ4 blocks that are changed in place. It is not liblz4 because that cannot fill an exact size. */
#pragma once
#include "base/status.h"

#include <stddef.h>

typedef struct gh_region {
    uint8_t *at, *end;
} gh_region;

static inline size_t gh_region_bytes(gh_region region)
{
    return (size_t)(region.end - region.at);
}

/* Whether this is a block of that decoded size. `text` may be NULL. */
bool gh_lz4_decode(gh_region block, uint8_t *text, size_t size_bytes);

/* Makes the block, whose size stays, decode to `text`. On failure the block is as it was. */
gh_status gh_lz4_refill(gh_region block, const uint8_t *text, size_t size_bytes);
