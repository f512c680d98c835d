/* Finds added tokens, such as <|im_start|>, in a text: the leftmost first, and of those the longest. */
#pragma once
#include "base/intern.h"
#include "bindings/tokenizer.h"
#include "data/encoding.h"

/* A trie of their contents. All zero is empty. */
typedef struct gh_added_tokens {
    gh_intern_table nodes;        /* numbered by their parent's number, 0 for the root, and their byte */
    GH_LIST(gh_added_token) ends; /* by a node's number less 1: the token that ends there, or an id of -1 */
    bool is_first_byte[256];
} gh_added_tokens;

gh_status gh_added_tokens_add(gh_added_tokens *tokens, gh_slice content, const gh_added_token *token);
void gh_added_tokens_clear(gh_added_tokens *tokens);

typedef struct gh_added_search {
    const gh_added_tokens *tokens;
    gh_slice text;
    bool parses_special;
    int32_t *special_as_text; /* if it is -1, gets the id of a special token that is passed over */
    size_t at;                /* where the search goes on */
    size_t taken;             /* the end of what has been given out */
} gh_added_search;

/* Gives the next token's id and the text before it; or -1 and the rest of the text. */
int32_t gh_added_search_next(gh_added_search *search, gh_slice *before);
