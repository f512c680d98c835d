#include "store/import/json_scan.h"

#include <stdlib.h>

enum { MAX_LOOKAHEAD = 1 << 16, MAX_KEY_BYTES = 128 };

static bool fail_at(gh_json_scanner *scanner, const char *at)
{
    if (!scanner->problem)
        scanner->problem = at >= scanner->end ? GH_JSON_ENDS : GH_JSON_BROKEN;
    return false;
}

/* Whether a string could end just before `at`: the next key follows, or the end of an object. */
static bool could_follow(const char *at, const char *end, bool is_in_list)
{
    at = gh_json_skip_space(at);
    bool has_closed = *at == '}' || *at == ']';
    while (*at == '}' || *at == ']')
        at = gh_json_skip_space(at + 1);
    if (*at != ',')
        return at >= end;
    at = gh_json_skip_space(at + 1);
    if (*at != '"')
        return at >= end || (has_closed && (*at == '{' || *at == '[')) || *at == '}';
    size_t key_bytes = strcspn(at + 1, "\"\n");
    at += key_bytes + 1;
    return is_in_list || at + 1 >= end ||
           (key_bytes < MAX_KEY_BYTES && *at == '"' && *gh_json_skip_space(at + 1) == ':');
}

static bool take_string(gh_json_scanner *scanner, const char *quote, bool has_escapes, gh_json_value *value)
{
    *value = (gh_json_value){scanner->at + 1, (uint32_t)(quote - scanner->at - 1), true, has_escapes};
    scanner->at = quote + 1;
    return true;
}

static bool scan_strict_string(gh_json_scanner *scanner, gh_json_value *value)
{
    bool has_escapes = false;
    for (const char *at = scanner->at + 1; at < scanner->end; at += 1 + (*at == '\\')) {
        at += strcspn(at, "\"\\");
        if (*at == '"')
            return take_string(scanner, at, has_escapes, value);
        has_escapes = true;
    }
    return fail_at(scanner, scanner->end);
}

/* It stays within its line, or damage would swallow the events after it. */
static bool scan_lenient_string(gh_json_scanner *scanner, bool is_in_list, gh_json_value *value)
{
    const char *at = scanner->at + 1;
    for (; at < scanner->end && *at != '\n'; at++)
        if (*at == '"' && could_follow(at + 1, scanner->end, is_in_list))
            return take_string(scanner, at, true, value);
    return fail_at(scanner, at);
}

static bool scan_word(gh_json_scanner *scanner, gh_json_value *value)
{
    static const bool ends_word[256] = {
        [0] = 1, [','] = 1, ['}'] = 1, [']'] = 1, ['{'] = 1, ['"'] = 1, ['\n'] = 1};
    const char *first = scanner->at, *last = first;
    while (!ends_word[(unsigned char)*last])
        last++;
    if (last >= scanner->end)
        return fail_at(scanner, last);
    scanner->at = last;
    while (last > first && (unsigned char)last[-1] <= ' ')
        last--;
    *value = (gh_json_value){.text = first, .size_bytes = (uint32_t)(last - first)};
    return true;
}

bool gh_json_enter(gh_json_scanner *scanner, char bracket)
{
    scanner->at = gh_json_skip_space(scanner->at);
    bool is_there = !scanner->problem && *scanner->at == bracket;
    scanner->at += is_there;
    return is_there;
}

/* Every value is checked for what follows it, so here a comma is only stepped over. */
static inline bool next_member(gh_json_scanner *scanner, char closing)
{
    if (scanner->problem)
        return false;
    const char *at = gh_json_skip_space(scanner->at);
    if (*at == ',')
        at = gh_json_skip_space(at + 1);
    scanner->at = at + (*at == closing);
    return *at != closing;
}

bool gh_json_next_item(gh_json_scanner *scanner)
{
    /* At a brace, the item would be an empty word, and the scanner would never move on. */
    return next_member(scanner, ']') && (*scanner->at != '}' || fail_at(scanner, scanner->at));
}

bool gh_json_next_key(gh_json_scanner *scanner, gh_json_value *key)
{
    if (!next_member(scanner, '}'))
        return false;
    if (*scanner->at != '"')
        return fail_at(scanner, scanner->at);
    if (!scan_strict_string(scanner, key))
        return false;
    return gh_json_enter(scanner, ':') || fail_at(scanner, scanner->at);
}

static bool scan_value(gh_json_scanner *scanner, int depth, bool is_in_list, gh_json_value *value)
{
    const char *first = scanner->at = gh_json_skip_space(scanner->at);
    if (*first == '"') {
        if (!(scanner->is_lenient ? scan_lenient_string(scanner, is_in_list, value)
                                  : scan_strict_string(scanner, value)))
            return false;
    } else if (*first != '{' && *first != '[') {
        if (!scan_word(scanner, value))
            return false;
    } else if (depth == GH_JSON_MAX_DEPTH) {
        scanner->problem = GH_JSON_TOO_DEEP;
    } else {
        scanner->at++;
        while (*first == '{' ? gh_json_next_key(scanner, value) : gh_json_next_item(scanner))
            scan_value(scanner, depth + 1, *first == '[', value);
        *value = (gh_json_value){.text = first, .size_bytes = (uint32_t)(scanner->at - first)};
    }
    const char *next = gh_json_skip_space(scanner->at);
    bool is_closed = *next == (is_in_list ? ']' : '}') || (depth == 0 && *next == ']' && next > first);
    return !scanner->problem && (*next == ',' || is_closed || fail_at(scanner, next));
}

bool gh_json_scan_value(gh_json_scanner *scanner, gh_json_value *value)
{
    return !scanner->problem && scan_value(scanner, 0, false, value);
}

bool gh_json_scan_until(gh_json_scanner *scanner, const char *follower, gh_json_value *value)
{
    scanner->at = gh_json_skip_space(scanner->at);
    if (scanner->is_lenient && !scanner->problem && *scanner->at == '"') {
        size_t left = (size_t)(scanner->end - scanner->at - 1),
               size_bytes = left < MAX_LOOKAHEAD ? left : MAX_LOOKAHEAD;
        const char *quote = memmem(scanner->at + 1, size_bytes, follower, strlen(follower));
        const char *next_event = memmem(scanner->at, size_bytes, "\"ph\":", 5);
        if (quote && (!next_event || quote < next_event))
            return take_string(scanner, quote, true, value);
    }
    return gh_json_scan_value(scanner, value);
}

gh_json_scanner gh_json_inside(gh_json_value value)
{
    bool is_container = value.text && !value.is_string && (*value.text == '{' || *value.text == '[');
    if (!is_container)
        return (gh_json_scanner){.at = "", .problem = GH_JSON_BROKEN};
    return (gh_json_scanner){.at = value.text + 1, .end = value.text + value.size_bytes};
}

bool gh_json_number(gh_json_value value, int decimals, int64_t *number)
{
    if (!value.size_bytes)
        return false;
    const char *at = value.text + (*value.text == '-'), *end = value.text + value.size_bytes, *first = at;
    const char *point = NULL;
    for (; at < end && ((*at >= '0' && *at <= '9') || (*at == '.' && !point)); at++)
        point = *at == '.' ? at : point;
    const char *last = at;
    long exponent = 0;
    if (at + 1 < end && (*at == 'e' || *at == 'E'))
        exponent = strtol(at + 1, (char **)&at, 10);
    if (at != end || last - first == (point != NULL) || exponent > 400 || exponent < -400)
        return false;

    int64_t magnitude = 0;
    long wanted = (point ? point : last) - first + exponent + decimals;
    for (at = first; wanted >= 0; wanted--) {
        at += at == point;
        int digit = at < last ? *at++ - '0' : 0;
        if (magnitude > (INT64_MAX - 9) / (wanted ? 10 : 1))
            return false;
        magnitude = wanted ? 10 * magnitude + digit : magnitude + (digit >= 5);
    }
    *number = *value.text == '-' ? -magnitude : magnitude;
    return true;
}

/* The code of the \uXXXX at `at`, or -1. */
static long code_at(const char *at, const char *end)
{
    char digits[5] = "";
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
        return -1;
    memcpy(digits, at + 2, 4);
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? strtol(digits, NULL, 16) : -1;
}

static char *write_utf8(char *out, long code)
{
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = (char)(more ? (0xFF80 >> more) | code >> 6 * more : code ? code : '?');
    while (more--)
        *out++ = (char)(0x80 | (code >> 6 * more & 0x3F));
    return out;
}

static bool unescape(const char *at, const char *end, bool knows_escapes, char *out)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    while (at < end) {
        long code = knows_escapes ? code_at(at, end) : -1;
        if (*at != '\\' || !knows_escapes) {
            *out++ = (char)(*at ? *at : '?');
            at++;
        } else if (code >= 0) {
            long low = code >> 10 == 0xD800 >> 10 ? code_at(at + 6, end) : -1;
            bool is_pair = low >= 0xDC00 && low <= 0xDFFF;
            code = is_pair ? 0x10000 + ((code & 0x3FF) << 10) + (low & 0x3FF) : code;
            out = write_utf8(out, code >= 0xD800 && code <= 0xDFFF ? 0xFFFD : code);
            at += is_pair ? 12 : 6;
        } else {
            const char *letter = at + 1 < end && at[1] ? strchr(letters, at[1]) : NULL;
            if (!letter)
                return false;
            *out++ = meanings[letter - letters];
            at += 2;
        }
    }
    *out = '\0';
    return true;
}

void gh_json_unescape(gh_json_value value, char *out)
{
    if (!value.has_escapes) {
        memcpy(out, value.text, value.size_bytes);
        out[value.size_bytes] = '\0';
    } else if (!unescape(value.text, value.text + value.size_bytes, true, out)) {
        unescape(value.text, value.text + value.size_bytes, false, out);
    }
}
