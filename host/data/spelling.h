/* A vocabulary's file spells each byte as one printable character: a printable byte as the code point of the
 * same number, and the others in order from U+0100. */
#pragma once
#include "data/encoding.h"

/* Writes at most two bytes for each of `bytes`, and gives their count. gh_token_unspell undoes it. */
size_t gh_spell(gh_slice bytes, char *name);
