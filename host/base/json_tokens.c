#include "bindings/json.h"

#include "base/list.h"
#include "base/status.h"

#include <setjmp.h>
#include <yajl/yajl_parse.h>

enum { MAX_DEPTH = 100, MAX_TOKENS = 4 * 1000 * 1000 };

struct gh_json {
    GH_LIST(gh_json_token) tokens;
};

typedef struct parser {
    gh_json *json;
    yajl_handle reader;
    const char *text;
    size_t size_bytes;
    size_t counted_bytes; /* those whose line breaks `line` includes */
    int32_t line;
    int depth;
    jmp_buf without_memory;
    gh_status refusal; /* of a document beyond the limits */
} parser;

/* Moves to the line of the last byte before `end`. A line ends in LF, CRLF or CR. */
static void advance(parser *p, size_t end)
{
    for (; p->counted_bytes + 1 < end && p->counted_bytes + 1 < p->size_bytes; p->counted_bytes++) {
        const char *at = p->text + p->counted_bytes;
        p->line += at[0] == '\n' || (at[0] == '\r' && at[1] != '\n');
    }
}

/* Returns 0, which cancels the parse, at a limit or when host memory runs out. */
static int add(parser *p, int32_t kind, const void *text, size_t size_bytes)
{
    p->depth += (kind == GH_JSON_ARRAY || kind == GH_JSON_OBJECT) - (kind == GH_JSON_CLOSE);
    if (p->depth > MAX_DEPTH)
        p->refusal = gh_fail(GH_ERR_FORMAT, "values are nested more than %d deep", MAX_DEPTH);
    else if (p->json->tokens.count == MAX_TOKENS)
        p->refusal = gh_fail(GH_ERR_FORMAT, "it has more than 4,000,000 keys, values and brackets");
    if (p->refusal != GH_OK || !GH_LIST_GROW(p->json->tokens))
        return 0;
    char *copy = malloc(size_bytes + 1);
    if (!copy)
        return 0;
    memcpy(copy, text, size_bytes);
    copy[size_bytes] = '\0';
    advance(p, yajl_get_bytes_consumed(p->reader));
    p->json->tokens.items[p->json->tokens.count++] =
        (gh_json_token){kind, p->line, (int32_t)size_bytes, copy};
    return 1;
}

#define ON_PUNCTUATION(name, kind)                                                                           \
    static int name(void *context)                                                                           \
    {                                                                                                        \
        return add(context, kind, "", 0);                                                                    \
    }
#define ON_WORD(name, kind, character)                                                                       \
    static int name(void *context, const character *text, size_t size_bytes)                                 \
    {                                                                                                        \
        return add(context, kind, text, size_bytes);                                                         \
    }
ON_PUNCTUATION(on_null, GH_JSON_NULL)
ON_PUNCTUATION(on_array, GH_JSON_ARRAY)
ON_PUNCTUATION(on_object, GH_JSON_OBJECT)
ON_PUNCTUATION(on_close, GH_JSON_CLOSE)
ON_WORD(on_number, GH_JSON_NUMBER, char)
ON_WORD(on_string, GH_JSON_STRING, unsigned char)
ON_WORD(on_key, GH_JSON_KEY, unsigned char)

static int on_boolean(void *context, int value)
{
    return add(context, value ? GH_JSON_TRUE : GH_JSON_FALSE, "", 0);
}

static gh_status out_of_memory(void)
{
    return gh_fail(GH_ERR_HOST_MEMORY, "no host memory to read the JSON");
}

/* yajl does not check its allocations, so one that fails must not return to it. */
static void *resize(void *context, void *block, size_t size_bytes)
{
    void *resized = realloc(block, size_bytes);
    if (!resized)
        longjmp(((parser *)context)->without_memory, 1);
    return resized;
}

static void *allocate(void *context, size_t size_bytes)
{
    return resize(context, NULL, size_bytes);
}

static void release(void *context, void *block)
{
    free(block);
}

static gh_status syntax_error(yajl_handle reader)
{
    unsigned char *message = yajl_get_error(reader, 0, NULL, 0);
    const char *reason = (const char *)message, *label_end = strstr(reason, " error: ");
    if (label_end)
        reason = label_end + strlen(" error: ");
    gh_set_error("not valid JSON: %.*s", (int)strcspn(reason, ".\n"), reason);
    yajl_free_error(reader, message);
    return GH_ERR_FORMAT;
}

static gh_status read_tokens(parser *p)
{
    static const yajl_callbacks callbacks = {on_null,   on_boolean, NULL,     NULL,     on_number, on_string,
                                             on_object, on_key,     on_close, on_array, on_close};
    if (setjmp(p->without_memory))
        return out_of_memory();
    p->reader = yajl_alloc(&callbacks, &(yajl_alloc_funcs){allocate, resize, release, p}, p);
    yajl_status result = yajl_parse(p->reader, (const unsigned char *)p->text, p->size_bytes);
    size_t end = result == yajl_status_ok ? p->size_bytes : yajl_get_bytes_consumed(p->reader);
    if (end > 0 && end < p->size_bytes && (p->text[end - 1] == '\n' || p->text[end - 1] == '\r'))
        end++; /* yajl stops before some bad characters, and after others. */
    advance(p, end);
    if (result == yajl_status_ok)
        result = yajl_complete_parse(p->reader);
    if (result == yajl_status_client_canceled)
        return p->refusal != GH_OK ? p->refusal : out_of_memory();
    return result == yajl_status_ok ? GH_OK : syntax_error(p->reader);
}

gh_status gh_json_parse(const char *text, int32_t size_bytes, gh_json **out, int32_t *error_line)
{
    parser p = {
        .json = calloc(1, sizeof(gh_json)), .text = text, .size_bytes = (size_t)size_bytes, .line = 1};
    gh_status status = p.json ? read_tokens(&p) : out_of_memory();
    if (p.reader)
        yajl_free(p.reader);
    if (status != GH_OK)
        gh_json_destroy(p.json);
    *out = status == GH_OK ? p.json : NULL;
    *error_line = p.line;
    return status;
}

void gh_json_destroy(gh_json *json)
{
    if (!json)
        return;
    for (size_t i = 0; i < json->tokens.count; i++)
        free(json->tokens.items[i].text);
    free(json->tokens.items);
    free(json);
}

const gh_json_token *gh_json_token_at(const gh_json *json, int32_t index)
{
    return index >= 0 && (size_t)index < json->tokens.count ? &json->tokens.items[index] : NULL;
}
