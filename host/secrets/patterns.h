/* The regular expressions by which secrets are told. Nothing here is thread-safe. */
#pragma once
#include "secrets/rules.h"

/* patterns.c says what each matches. */
enum {
    SHAPES,
    HINT,
    NAMED,
    VALUE,
    NEXT_STRING,
    LISTED_VALUE,
    LITERAL,
    ALWAYS,
    LIKELY,
    SHORT,
    DOUBTFULLY,
    POSSIBLY,
    PASSWORD,
    PIN,
    NUMERAL,
    PLAIN_WORD,
    PASSWORD_LIKE,
    SIZE_OR_PATH,
    PLACEHOLDER,
    OWN_HOME,
    EVERY_HOME,
    PATTERN_COUNT
};

/* The groups of NAMED, and those of VALUE. */
enum { DASHES = 1, NAME, SEPARATOR, LATER_NAMES, BLANK, GROUP_COUNT };
enum { LEAD = 1, QUOTED, BARE };

/* Fills in the groups. One that took no part, or all if there is no match, have a null `text`. */
gh_status gh_pattern_search(int which, gh_slice text, size_t from, gh_slice groups[GROUP_COUNT]);

/* A search that fails counts as no match. */
bool gh_pattern_matches(int which, gh_slice text);

/* The label of the latest match of SHAPES, and where that began, which may be before the secret. */
const char *gh_pattern_label(size_t *start);

static inline size_t count_of(gh_slice value, int (*is_counted)(int))
{
    size_t count = 0;
    for (size_t i = 0; i < value.size_bytes; i++)
        count += is_counted((unsigned char)value.text[i]) != 0;
    return count;
}
