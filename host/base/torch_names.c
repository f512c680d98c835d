#include "base/torch_names.h"

#include <string.h>

static bool skip(const char **at, const char *expected)
{
    size_t size_bytes = strlen(expected);
    bool is_there = strncmp(*at, expected, size_bytes) == 0;
    *at += is_there ? size_bytes : 0;
    return is_there;
}

/* -1 if there is no digit. */
static int64_t take_number(const char **at)
{
    int64_t number = -1;
    for (int digits = 0; **at >= '0' && **at <= '9' && digits < 18; digits++, (*at)++)
        number = (number < 0 ? 0 : 10 * number) + (**at - '0');
    return number;
}

/* The end of the nested list of whole numbers that starts here, or NULL. */
static const char *end_of_list(const char *at)
{
    for (size_t depth = 0; depth > 0 || *at == '['; at++) {
        if (*at == '[')
            depth++;
        else if (*at == ']' && --depth == 0)
            return at + 1;
        else if (*at != ']' && *at != ',' && *at != ' ' && *at != '-' && (*at < '0' || *at > '9'))
            return NULL;
    }
    return NULL;
}

static bool parse_parts(const char *at, gh_torch_name *out)
{
    if (skip(&at, ", seq = ") && (out->sequence = take_number(&at)) < 0)
        return false;
    if (skip(&at, ", op_id = ") && take_number(&at) < 0)
        return false;
    if (skip(&at, ", sizes = ")) {
        out->sizes = at;
        if (!(at = end_of_list(at)))
            return false;
        out->sizes_bytes = (size_t)(at - out->sizes);
    }
    return !*at || skip(&at, ", input_op_ids = ");
}

bool gh_torch_name_parse(const char *text, gh_torch_name *out)
{
    for (const char *comma = strchr(text, ','); comma; comma = strchr(comma + 1, ',')) {
        *out = (gh_torch_name){.name_bytes = (size_t)(comma - text), .sequence = -1};
        if (comma > text && parse_parts(comma, out))
            return true;
        if (out->sizes) /* Looking on from each of its commas would take quadratic time. */
            return false;
    }
    return false;
}

bool gh_torch_has_namespace(const char *name)
{
    size_t namespace_bytes = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_");
    return namespace_bytes > 0 && strncmp(name + namespace_bytes, "::", 2) == 0;
}

bool gh_torch_name_is_operator(const char *text, const gh_torch_name *parts)
{
    return parts->sequence >= 0 || parts->sizes || gh_torch_has_namespace(text);
}

void gh_torch_name_mark(const char *text, const gh_torch_name *parts, char *out)
{
    *out++ = GH_OPERATOR_MARK[0];
    out = mempcpy(out, text, parts->name_bytes);
    *out++ = GH_OPERATOR_MARK[0];
    for (size_t i = 0; i < parts->sizes_bytes; i++) {
        *out = parts->sizes[i];
        out += *out != ' ';
    }
    *out = '\0';
}

const char *gh_torch_wrapped_node(const char *name)
{
    return skip(&name, "autograd::engine::evaluate_function: ") ? name : NULL;
}
