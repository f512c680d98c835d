/* What C needs of withholding, beside bindings/secrets.h. */
#pragma once
#include "secrets/rules.h"

/* How a run file keeps each kind of text. */
#define GH_STORED_NAME (&(gh_text_form){.kind = GH_TEXT_PLAIN, .home = GH_HOME_TILDE})
#define GH_STORED_JSON (&(gh_text_form){.kind = GH_TEXT_JSON, .home = GH_HOME_TILDE})
#define GH_STORED_SOURCE (&(gh_text_form){.kind = GH_TEXT_SOURCE, .home = GH_HOME_MARKED})
gh_text_form gh_stored_fact_form(const char *key);

/* Points *text, which may be NULL, at what can be shared, or at NULL on failure. That lasts until `held`
 * is freed. */
gh_status gh_make_shareable(const char **text, const gh_text_form *form, gh_shareable *held);

/* The secrets that a text gives away by itself, none of which this process remembers. `previous` is the word
 * before a word, or "". On success the caller frees *out. */
gh_status gh_secrets_find(gh_slice text, gh_text_kind kind, gh_slice previous, gh_finding **out,
                          size_t *count);

/* Fills each known secret in any bytes with one character. Gives whether there was any. */
bool gh_secrets_overwrite(char *bytes, size_t size_bytes, char filling);

/* Grows whenever a text that was shareable may have ceased to be. */
size_t gh_secrets_generation(void);
