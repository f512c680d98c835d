/* Cuts text into the pieces within which GPT-2 joins bytes. They are the matches of
 *
 *     's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
 *
 * where a byte that is not part of valid UTF-8 is a character of none of the three classes. */
#pragma once
#include "bindings/base.h"

#include <stddef.h>

typedef struct gh_splitter gh_splitter;

gh_status gh_splitter_create(gh_splitter **out);
/* Accepts NULL. */
void gh_splitter_destroy(gh_splitter *splitter);

/* The length of the first piece of a text that is not empty. */
size_t gh_splitter_first(gh_splitter *splitter, const char *text, size_t size_bytes);
