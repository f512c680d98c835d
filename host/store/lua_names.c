#include "store/lua_names.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

static const char keyword[] = "function";

static bool is_in_name(char c)
{
    return isalnum((unsigned char)c) || (c & 0x80) || c == '_' || c == '.' || c == ':';
}

/* To Lua, each of \n, \r, \r\n and \n\r ends one line. */
static const char *find_line(const char *at, int32_t line)
{
    while (--line > 0 && *(at += strcspn(at, "\r\n")))
        at += 1 + (at[1] == (at[0] == '\n' ? '\r' : '\n'));
    return at;
}

static const char *find_keyword(const char *line, const char *from)
{
    const char *at = strstr(from, keyword);
    while (at && ((at > line && is_in_name(at[-1])) || is_in_name(at[strlen(keyword)])))
        at = strstr(at + 1, keyword);
    return at;
}

static const char *skip_blanks_back(const char *line, const char *end)
{
    while (end > line && isblank((unsigned char)end[-1]))
        end--;
    return end;
}

gh_name gh_lua_function_name(const char *source, int32_t line)
{
    char text[512], name[sizeof text];
    const char *whole = find_line(source, line);
    snprintf(text, sizeof text, "%.*s", (int)strcspn(whole, "\r\n"), whole);
    char *comment = strstr(text, "--");
    if (comment)
        *comment = '\0';
    const char *found = find_keyword(text, text);
    if (!found || find_keyword(text, found + 1))
        return 0;

    const char *start = found + strlen(keyword), *end;
    end = start += strspn(start, " \t");
    while (is_in_name(*end))
        end++;
    const char *before = skip_blanks_back(text, found);
    if (start == end && before > text && before[-1] == '=')
        for (start = end = skip_blanks_back(text, before - 1); start > text && is_in_name(start[-1]);)
            start--;
    snprintf(name, sizeof name, "%.*s", (int)(end - start), start);
    return name[0] ? gh_name_intern(name) : 0;
}
