#include "tensor/free_tree.h"

#include <stddef.h>

static bool precedes(const gh_block *a, const gh_block *b)
{
    return a->segment_serial != b->segment_serial ? a->segment_serial < b->segment_serial
                                                  : a->memory < b->memory;
}

/* A scrambled address is random enough to keep the tree shallow. */
static uint64_t priority(const gh_block *block)
{
    uint64_t bits = (uintptr_t)block->memory * 0x9E3779B97F4A7C15u;
    return (bits ^ bits >> 32) * 0x9E3779B97F4A7C15u;
}

static gh_block *refresh(gh_block *node)
{
    node->largest_bytes = node->size_bytes;
    if (node->left && node->left->largest_bytes > node->largest_bytes)
        node->largest_bytes = node->left->largest_bytes;
    if (node->right && node->right->largest_bytes > node->largest_bytes)
        node->largest_bytes = node->right->largest_bytes;
    return node;
}

static void split(gh_block *tree, const gh_block *at, gh_block **earlier, gh_block **later)
{
    if (!tree) {
        *earlier = *later = NULL;
    } else if (precedes(tree, at)) {
        split(tree->right, at, &tree->right, later);
        *earlier = refresh(tree);
    } else {
        split(tree->left, at, earlier, &tree->left);
        *later = refresh(tree);
    }
}

static gh_block *join(gh_block *earlier, gh_block *later)
{
    if (!earlier || !later)
        return earlier ? earlier : later;
    if (priority(earlier) > priority(later)) {
        earlier->right = join(earlier->right, later);
        return refresh(earlier);
    }
    later->left = join(earlier, later->left);
    return refresh(later);
}

void gh_free_tree_insert(gh_block **root, gh_block *block)
{
    if (!*root || priority(block) > priority(*root)) {
        split(*root, block, &block->left, &block->right);
        *root = block;
    } else {
        gh_free_tree_insert(precedes(block, *root) ? &(*root)->left : &(*root)->right, block);
    }
    refresh(*root);
}

void gh_free_tree_remove(gh_block **root, gh_block *block)
{
    if (*root == block) {
        *root = join(block->left, block->right);
    } else {
        gh_free_tree_remove(precedes(block, *root) ? &(*root)->left : &(*root)->right, block);
        refresh(*root);
    }
}

gh_block *gh_free_tree_first_fit(gh_block *root, int64_t size_bytes)
{
    while (root && root->largest_bytes >= size_bytes) {
        if (root->left && root->left->largest_bytes >= size_bytes)
            root = root->left;
        else if (root->size_bytes >= size_bytes)
            return root;
        else
            root = root->right;
    }
    return NULL;
}
