/* Cuts text into the pieces within which GPT-2 merges bytes. They are the matches of
 *
 *     's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
 *
 * which most models use, and which is several times as fast by hand. */
#pragma once
#include <stddef.h>

/* The length of the first piece of a text that is not empty. */
size_t gh_gpt2_first_piece(const char *text, size_t size_bytes);
