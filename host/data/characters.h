/* Unicode as Hugging Face's tokenizers sees it, whichever version the system's libraries follow. A code of -1
 * is a byte that is not part of valid UTF-8, and belongs to no class. */
#pragma once
#include "data/encoding.h"

typedef enum gh_character_class { GH_LETTER, GH_NUMBER, GH_SPACE, GH_OTHER_CHARACTER } gh_character_class;

/* In a pattern, the first three are \p{L}, \p{N} and \s. */
gh_character_class gh_class_of(int32_t code);
/* Whether the Digits pre-tokenizer splits it off. */
bool gh_is_numeral(int32_t code);
/* Whether it is part of a word, for an added token that must be a whole word. */
bool gh_is_in_word(int32_t code);

/* The text to show a regular expression: valid UTF-8 of the same length, in which a character that the
 * library may not know gives way to an older one of the same category. *copy is NULL if the text itself will
 * do; otherwise the caller frees it. */
gh_status gh_text_for_patterns(gh_slice text, char **copy);

/* Gives `sink` the text in NFC, in one call. Invalid bytes stay as they are. */
gh_status gh_with_composed(gh_slice text, gh_slice_sink *sink, void *context);
