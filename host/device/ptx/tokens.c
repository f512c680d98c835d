/* Cuts PTX text into tokens, and reports what is wrong with it. */
#include "base/status.h"
#include "device/ptx/reader.h"

#include <stdarg.h>
#include <stdio.h>

enum { MAX_TOKEN_BYTES = 1 << 16 };

static void set_message(ptx_reader *r, const char *before, const char *after, const char *format,
                        va_list values)
{
    char what[512];
    vsnprintf(what, sizeof what, format, values);
    gh_ptx_line at = r->source.file ? r->source : (gh_ptx_line){r->module->path, (int32_t)r->token.line};
    gh_set_error("%s:%d: %s%s%s", at.file, at.number, before, what, after);
}

void gh_ptx_reject(ptx_reader *r, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    char where[48] = "";
    if (r->source.file)
        snprintf(where, sizeof where, " (line %u of the PTX)", r->token.line);
    set_message(r, "bad PTX: ", where, format, values);
    va_end(values);
    r->status = GH_ERR_FORMAT;
    longjmp(r->escape, 1);
}

void gh_ptx_refuse(ptx_reader *r, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    set_message(r, "", " cannot be run on the CPU", format, values);
    va_end(values);
    r->status = GH_ERR_DEVICE;
    longjmp(r->escape, 1);
}

void gh_ptx_lack_memory(ptx_reader *r)
{
    r->status = gh_fail(GH_ERR_HOST_MEMORY, "no host memory to read PTX");
    longjmp(r->escape, 1);
}

void *gh_ptx_allocate(ptx_reader *r, size_t size_bytes)
{
    size_t alignment = size_bytes < 256 ? 8 : 256;
    char *memory = GH_LIST_GROW(r->module->allocations) ? calloc(1, size_bytes + alignment) : NULL;
    if (!memory)
        gh_ptx_lack_memory(r);
    r->module->allocations.items[r->module->allocations.count++] = memory;
    return memory + -(uintptr_t)memory % alignment;
}

const char *gh_ptx_copy_text(ptx_reader *r, const char *text, size_t length)
{
    return memcpy(gh_ptx_allocate(r, length + 1), text, length);
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_in_word(char c)
{
    return ((c | 32) >= 'a' && (c | 32) <= 'z') || is_digit(c) || c == '_' || c == '$' || c == '%';
}

/* Returns `at` if no comment starts there. */
static const char *skip_comment(const char *at, uint32_t *line)
{
    if (at[0] == '/' && at[1] == '/')
        return strchrnul(at, '\n');
    if (at[0] != '/' || at[1] != '*')
        return at;
    for (at += 2; *at && !(at[0] == '*' && at[1] == '/'); at++)
        *line += *at == '\n';
    return *at ? at + 2 : at;
}

static const char *skip_string(const char *at)
{
    for (at++; *at && *at != '"' && *at != '\n'; at++)
        at += at[0] == '\\' && at[1];
    return at + (*at == '"');
}

static const char *skip_number(const char *start)
{
    bool is_decimal = start[0] != '0' || !start[1] || !strchr("xXfFdDbB", start[1]);
    const char *at = start + 1;
    while (is_in_word(*at) || *at == '.' ||
           (is_decimal && (*at == '+' || *at == '-') && (at[-1] | 32) == 'e'))
        at++;
    return at;
}

static void scan(ptx_reader *r, const char *at, uint32_t line)
{
    for (const char *before = NULL; at != before; at = skip_comment(at, &line))
        for (before = at; *at == ' ' || (*at >= '\t' && *at <= '\r'); at++)
            line += *at == '\n';
    ptx_token token = {*at ? TOKEN_MARK : TOKEN_END, at, 0, line};
    const char *end = at + (*at != '\0');
    if (is_digit(at[0]) || (at[0] == '.' && is_digit(at[1]))) {
        token.kind = TOKEN_NUMBER;
        end = skip_number(at);
    } else if (is_in_word(*at) || *at == '.') {
        token.kind = *at == '.' ? TOKEN_DIRECTIVE : TOKEN_WORD;
        while (is_in_word(*end) || (*end == '.' && *at != '.') || (end[0] == ':' && end[1] == ':'))
            end += *end == ':' ? 2 : 1;
    } else if (*at == '"') {
        token.kind = TOKEN_STRING;
        end = skip_string(at);
    } else if ((*at == '<' || *at == '>') && at[1] == *at) {
        end++;
    }
    token.length = (uint32_t)(end - at);
    r->token = token;
    if (token.length > MAX_TOKEN_BYTES)
        gh_ptx_reject(r, "a word is longer than %d bytes", MAX_TOKEN_BYTES);
}

ptx_token gh_ptx_take(ptx_reader *r)
{
    ptx_token taken = r->token;
    if (taken.kind == TOKEN_END)
        gh_ptx_reject(r, "the text ends too soon");
    scan(r, taken.text + taken.length, taken.line);
    return taken;
}

bool gh_ptx_is(ptx_token token, const char *text)
{
    return token.text[0] == text[0] && strncmp(token.text, text, token.length) == 0 && !text[token.length];
}

bool gh_ptx_accept(ptx_reader *r, const char *text)
{
    if (!gh_ptx_is(r->token, text))
        return false;
    gh_ptx_take(r);
    return true;
}

void gh_ptx_expect(ptx_reader *r, const char *text)
{
    if (!gh_ptx_accept(r, text))
        gh_ptx_reject(r, "expected '%s' before '%.*s'", text, SHOWN(r->token));
}

ptx_token gh_ptx_take_word(ptx_reader *r)
{
    if (r->token.kind != TOKEN_WORD)
        gh_ptx_reject(r, "expected a name before '%.*s'", SHOWN(r->token));
    return gh_ptx_take(r);
}

/* By characters, since most of a module is kernels that are never launched. */
void gh_ptx_skip_block(ptx_reader *r)
{
    const char *at = r->token.text;
    uint32_t line = r->token.line;
    size_t depth = 0;
    do {
        at += strcspn(at, "{}\"/\n");
        if (!*at)
            gh_ptx_reject(r, "this '{' is never closed");
        const char *after = *at == '"' ? skip_string(at) : skip_comment(at, &line);
        line += *at == '\n';
        depth += (*at == '{') - (*at == '}');
        at = after > at ? after : at + 1;
    } while (depth > 0);
    scan(r, at, line);
}

void gh_ptx_skip_past(ptx_reader *r, const char *mark)
{
    while (!gh_ptx_accept(r, mark))
        gh_ptx_take(r);
}
