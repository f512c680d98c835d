/* Finds JSON values in text without copying or converting them. It is not yajl because profilers write broken
 * JSON: unescaped quotes and backslashes, bytes that are no UTF-8, and bare words such as N/A. */
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { GH_JSON_MAX_DEPTH = 64 };

/* A string without its quotes and with its escapes, or any other value whole. `text` is NULL if there is
 * none. */
typedef struct gh_json_value {
    const char *text;
    uint32_t size_bytes;
    bool is_string, has_escapes;
} gh_json_value;

typedef enum gh_json_problem { GH_JSON_FINE, GH_JSON_ENDS, GH_JSON_BROKEN, GH_JSON_TOO_DEEP } gh_json_problem;

/* There must be a NUL at `end`. Once there is a problem, every function returns false. */
typedef struct gh_json_scanner {
    const char *at, *end;
    bool is_lenient; /* a quote ends a string only if what follows could follow one */
    gh_json_problem problem;
} gh_json_scanner;

#define GH_JSON_IS(value, literal)                                                                           \
    ((value).size_bytes == sizeof(literal) - 1 && !memcmp((value).text, literal, sizeof(literal) - 1))

static inline const char *gh_json_skip_space(const char *at)
{
    while (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t')
        at++;
    return at;
}

/* Steps into an object or list if `bracket` comes next. */
bool gh_json_enter(gh_json_scanner *scanner, char bracket);
/* Steps over the next key and its colon, or out of the object, and then returns false. */
bool gh_json_next_key(gh_json_scanner *scanner, gh_json_value *key);
/* Steps to the next item, or out of the list, and then returns false. */
bool gh_json_next_item(gh_json_scanner *scanner);
bool gh_json_scan_value(gh_json_scanner *scanner, gh_json_value *value);
/* As gh_json_scan_value, but a lenient scanner takes a string up to `follower`, if its line has that. */
bool gh_json_scan_until(gh_json_scanner *scanner, const char *follower, gh_json_value *value);

/* A scanner for what is inside a value, which must still lie in the text that it was found in. */
gh_json_scanner gh_json_inside(gh_json_value value);

/* A number, or a string that is one, times 10^decimals and rounded. False if it is none or does not fit. */
bool gh_json_number(gh_json_value value, int decimals, int64_t *number);

/* Writes a string's text and a NUL, in at most size_bytes + 1 bytes. A NUL within it becomes '?'. If any
 * escape is invalid, the writer knew none, and all backslashes stay. */
void gh_json_unescape(gh_json_value value, char *out);
