/* The free blocks of a pool, ordered by age of segment and then address, for first fit in O(log n). */
#pragma once
#include "bindings/tensor.h"

typedef struct gh_segment gh_segment;

/* What the tensors over one piece of memory share. It lies in its block, or without one on the heap. */
struct gh_storage {
    gh_device *device;
    struct gh_block *block; /* NULL: the memory is another library's */
    int64_t references;
    uint32_t version;
};

/* A stretch of a segment, in use or free. */
typedef struct gh_block {
    char *memory;
    int64_t size_bytes;
    gh_segment *segment;
    int64_t segment_serial;
    struct gh_block *before, *after; /* neighbours in the segment */
    bool is_free;

    /* In use. */
    gh_storage storage;
    gh_tensor first_handle; /* those of views are on the heap */
    int64_t allocation_id, requested_bytes;
    bool is_lent;                  /* the script has had its address */
    uint64_t other_streams;        /* one bit for each stream but its pool's that has used it */
    struct gh_block *next_waiting; /* once released, until those streams are done with it */

    /* Free: a node of a treap that knows the largest block below each node. */
    struct gh_block *left, *right;
    int64_t largest_bytes;
} gh_block;

/* A block's address and size must not change while it is in the tree. */
void gh_free_tree_insert(gh_block **root, gh_block *block);
void gh_free_tree_remove(gh_block **root, gh_block *block);

/* The first block of at least this size, or NULL. */
gh_block *gh_free_tree_first_fit(gh_block *root, int64_t size_bytes);
