/* What counts as a secret. Nothing here is thread-safe. */
#pragma once
#include "bindings/secrets.h"

#include <stddef.h>

#define GH_WITHHELD_START "<withheld:"

typedef struct gh_slice {
    const char *text;
    size_t size_bytes;
} gh_slice;

/* Where a name and a value stand together, from where a secret is likeliest to where it is least so. */
typedef enum gh_setting { GH_AS_ARGUMENT, GH_AS_ASSIGNMENT, GH_AS_NUMBER_IN_CODE, GH_AS_PROSE } gh_setting;

gh_status gh_rules_prepare(void);

bool gh_rules_say_secret(gh_slice name, gh_slice value, gh_setting setting);

/* Whether a value is unlikely to turn up by chance, so that it can be withheld wherever it does. */
bool gh_rules_is_distinctive(gh_slice value, gh_setting setting);

/* Whether a distinctive value could still be part of a longer word or number by chance. */
bool gh_rules_may_be_in_a_word(gh_slice value);

typedef struct gh_finding {
    size_t start, end;
    gh_slice name;
    bool is_distinctive; /* and only its context gave it away */
} gh_finding;

/* Calls `found` for each secret in the text. They come in no order, and may overlap. */
gh_status gh_rules_search(gh_slice text, gh_text_kind kind, gh_status (*found)(void *, const gh_finding *),
                          void *context);

/* The first home folder from `from` on, as a finding's start and end; both are 0 if there is none. */
gh_status gh_rules_find_home(gh_slice text, size_t from, bool is_anyones, gh_finding *out);
