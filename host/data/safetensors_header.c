#include "data/safetensors_header.h"

#include "device/layout.h"

#include <errno.h>
#include <inttypes.h>
#include <yajl/yajl_parse.h>

typedef enum place { START, TOP, METADATA, ENTRY, SHAPE, OFFSETS, END } place;
typedef enum token { OBJECT, ARRAY, CLOSE, KEY, STRING, NUMBER, LITERAL } token;

typedef struct parser {
    gh_safetensors_header *header;
    place at;
    const char *key;   /* the latest one read */
    int ignored_depth; /* inside a field that we do not know */
    gh_safetensors_entry entry;
    bool has_shape;
    int offset_count;
    gh_status status;
} parser;

const char *gh_safetensors_dtype_name(gh_dtype dtype)
{
    static const char *const names[GH_DTYPE_COUNT] = {"BOOL", "I32", "I64", "F16", "BF16", "F32"};
    return names[dtype];
}

static gh_status out_of_memory(void)
{
    return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for its header");
}

static gh_status keep_text(parser *p, const char *text, size_t size_bytes, const char **kept)
{
    if (memchr(text, '\0', size_bytes))
        return gh_fail(GH_ERR_FORMAT, "its header has a NUL character after '%.80s'", text);
    *kept = gh_intern_key(&p->header->texts, gh_intern(&p->header->texts, text, size_bytes));
    return *kept ? GH_OK : out_of_memory();
}

static gh_status malformed_entry(const parser *p)
{
    return gh_fail(GH_ERR_FORMAT, "tensor '%s' needs a dtype, a shape of sizes and two data_offsets",
                   p->entry.name);
}

static gh_status begin_entry(parser *p, token kind)
{
    size_t known = p->header->names.entries.count;
    uint32_t id = gh_intern(&p->header->names, p->key, strlen(p->key));
    if (id == 0)
        return out_of_memory();
    if (id <= known)
        return gh_fail(GH_ERR_FORMAT, "it lists '%s' twice", p->key);
    bool is_metadata = strcmp(p->key, "__metadata__") == 0;
    if (is_metadata && kind == LITERAL)
        return GH_OK;
    if (kind != OBJECT)
        return gh_fail(GH_ERR_FORMAT, "'%s' in its header is not an object", p->key);
    p->at = is_metadata ? METADATA : ENTRY;
    p->entry = (gh_safetensors_entry){.name = p->key, .dtype = -1};
    p->has_shape = false;
    p->offset_count = 0;
    return GH_OK;
}

static gh_status check_size(const gh_safetensors_entry *entry)
{
    if (gh_shape_check(entry->rank, entry->shape) != GH_OK)
        return gh_fail(GH_ERR_FORMAT, "tensor '%s': %s", entry->name, gh_last_error());
    gh_array array = gh_array_row_major(entry->dtype, entry->rank, entry->shape);
    int64_t size_bytes = gh_array_numel(&array) * gh_dtype_size(entry->dtype);
    if (entry->end - entry->begin != size_bytes)
        return gh_fail(GH_ERR_FORMAT,
                       "tensor '%s' is %s %s, or %" PRId64 " bytes, but its offsets span %" PRId64,
                       entry->name, gh_dtype_name(entry->dtype), gh_shape_text(&array).text, size_bytes,
                       entry->end - entry->begin);
    return GH_OK;
}

static gh_status end_entry(parser *p)
{
    const gh_safetensors_entry *entry = &p->entry;
    if (entry->dtype < 0 || !p->has_shape || p->offset_count != 2 || entry->end < entry->begin)
        return malformed_entry(p);
    if (entry->dtype < GH_DTYPE_COUNT)
        GH_TRY(check_size(entry));
    p->at = TOP;
    return GH_LIST_APPEND(p->header->entries, *entry) ? GH_OK : out_of_memory();
}

static gh_status read_field(parser *p, token kind, const char *text)
{
    bool is_shape = strcmp(p->key, "shape") == 0;
    if (is_shape || strcmp(p->key, "data_offsets") == 0) {
        if (kind != ARRAY || (is_shape && p->has_shape))
            return malformed_entry(p);
        p->has_shape |= is_shape;
        p->at = is_shape ? SHAPE : OFFSETS;
    } else if (strcmp(p->key, "dtype") == 0) {
        if (kind != STRING)
            return malformed_entry(p);
        p->entry.dtype_name = text;
        p->entry.dtype = 0;
        while (p->entry.dtype < GH_DTYPE_COUNT &&
               strcmp(text, gh_safetensors_dtype_name(p->entry.dtype)) != 0)
            p->entry.dtype++;
    } else {
        p->ignored_depth = kind == OBJECT || kind == ARRAY;
    }
    return GH_OK;
}

static gh_status read_size(parser *p, token kind, const char *text)
{
    char *end;
    errno = 0;
    int64_t size = kind == NUMBER ? strtoll(text, &end, 10) : -1;
    if (size < 0 || errno || *end || (p->at == OFFSETS && p->offset_count == 2))
        return malformed_entry(p);
    if (p->at == OFFSETS)
        *(p->offset_count++ ? &p->entry.end : &p->entry.begin) = size;
    else if (p->entry.rank < GH_MAX_RANK)
        p->entry.shape[p->entry.rank++] = size;
    else
        return gh_fail(GH_ERR_FORMAT, "tensor '%s' has more than %d axes", p->entry.name, GH_MAX_RANK);
    return GH_OK;
}

static gh_status read_token(parser *p, token kind, const char *raw, size_t size_bytes)
{
    if (p->ignored_depth > 0) {
        p->ignored_depth += (kind == OBJECT || kind == ARRAY) - (kind == CLOSE);
        return GH_OK;
    }
    const char *text;
    GH_TRY(keep_text(p, raw, size_bytes, &text));
    if (kind == KEY) {
        p->key = text;
        return GH_OK;
    }
    if (kind == CLOSE) {
        if (p->at == ENTRY)
            return end_entry(p);
        p->at = p->at == TOP ? END : p->at == METADATA ? TOP : ENTRY;
        return GH_OK;
    }
    switch (p->at) {
    case TOP:
        return begin_entry(p, kind);
    case METADATA:
        if (kind != STRING)
            return gh_fail(GH_ERR_FORMAT, "its metadata '%s' is not a string", p->key);
        return GH_LIST_APPEND(p->header->metadata, ((gh_text_pair){p->key, text})) ? GH_OK : out_of_memory();
    case ENTRY:
        return read_field(p, kind, text);
    case SHAPE:
    case OFFSETS:
        return read_size(p, kind, text);
    default:
        p->at = TOP;
        return kind == OBJECT ? GH_OK : gh_fail(GH_ERR_FORMAT, "its header is not a JSON object");
    }
}

static int feed(void *context, token kind, const void *text, size_t size_bytes)
{
    parser *p = context;
    p->status = read_token(p, kind, text, size_bytes);
    return p->status == GH_OK;
}

#define PUNCTUATION(name, kind)                                                                              \
    static int name(void *context)                                                                           \
    {                                                                                                        \
        return feed(context, kind, "", 0);                                                                   \
    }
#define WORD(name, kind, character)                                                                          \
    static int name(void *context, const character *text, size_t size_bytes)                                 \
    {                                                                                                        \
        return feed(context, kind, text, size_bytes);                                                        \
    }
PUNCTUATION(on_null, LITERAL)
PUNCTUATION(on_object, OBJECT)
PUNCTUATION(on_array, ARRAY)
PUNCTUATION(on_close, CLOSE)
WORD(on_key, KEY, unsigned char)
WORD(on_string, STRING, unsigned char)
WORD(on_number, NUMBER, char)

static int on_boolean(void *context, int value)
{
    return on_null(context);
}

gh_status gh_safetensors_header_parse(const char *json, size_t size_bytes, gh_safetensors_header *header)
{
    static const yajl_callbacks callbacks = {on_null,   on_boolean, NULL,     NULL,     on_number, on_string,
                                             on_object, on_key,     on_close, on_array, on_close};
    parser p = {.header = header};
    yajl_handle reader = yajl_alloc(&callbacks, NULL, &p);
    if (!reader)
        return out_of_memory();
    yajl_status result = yajl_parse(reader, (const unsigned char *)json, size_bytes);
    size_t consumed = yajl_get_bytes_consumed(reader);
    if (result == yajl_status_ok)
        result = yajl_complete_parse(reader);
    yajl_free(reader);
    if (p.status == GH_OK && result != yajl_status_ok)
        return gh_fail(GH_ERR_FORMAT, "its header is not valid JSON, near byte %zu", consumed);
    return p.status;
}

void gh_safetensors_header_clear(gh_safetensors_header *header)
{
    free(header->entries.items);
    free(header->metadata.items);
    gh_intern_clear(&header->names);
    gh_intern_clear(&header->texts);
    *header = (gh_safetensors_header){0};
}
