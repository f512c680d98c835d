/* Strict JSON, small enough to hold in memory, as a list of tokens that know their lines. */
#pragma once
#include "bindings/base.h"

typedef struct gh_json gh_json;

enum {
    GH_JSON_NULL,
    GH_JSON_FALSE,
    GH_JSON_TRUE,
    GH_JSON_NUMBER,
    GH_JSON_STRING,
    GH_JSON_KEY,
    GH_JSON_ARRAY,
    GH_JSON_OBJECT,
    GH_JSON_CLOSE /* of an array or an object */
};

typedef struct gh_json_token {
    int32_t kind;
    int32_t line; /* from 1 */
    int32_t text_bytes;
    char *text; /* a number as written, or a string or key with its escapes resolved; otherwise empty */
} gh_json_token;

/* Takes exactly one value, in UTF-8, within the limits of docs/reference/limits.md. On failure *out is NULL
 * and *error_line is where reading stopped. */
gh_status gh_json_parse(const char *text, int32_t size_bytes, gh_json **out, int32_t *error_line);
/* Accepts NULL. */
void gh_json_destroy(gh_json *json);

/* Returns NULL past the last token. */
const gh_json_token *gh_json_token_at(const gh_json *json, int32_t index);
