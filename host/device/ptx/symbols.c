/* Names in their scopes, and the declarations of variables. */
#include "device/ptx/reader.h"

#include <xxhash.h>

#define X(name, bits, kind, element) {#name, KIND_##kind, bits, TYPE_##element},
const ptx_type_facts gh_ptx_types[TYPE_COUNT] = {{"", KIND_BITS, 32, NO_TYPE}, PTX_TYPES(X)};
#undef X

enum { MAX_ALIGNMENT = 1 << 16 };

/* A name stands for its 128-bit hash, since a template's can take kilobytes. */
typedef struct key {
    XXH128_hash_t name;
    uint64_t scope;
} key;

static key key_of(uint32_t scope, ptx_token name)
{
    return (key){XXH3_128bits(name.text, name.length), scope};
}

void gh_ptx_count_name(ptx_reader *r)
{
    if (++r->name_count > GH_PTX_MAX_NAMES)
        gh_ptx_reject(r, "there are more than %d names and scopes", GH_PTX_MAX_NAMES);
}

ptx_symbol *gh_ptx_declare(ptx_reader *r, ptx_symbols *symbols, uint32_t scope, ptx_token name)
{
    gh_ptx_count_name(r);
    key wanted = key_of(scope, name);
    uint32_t number = GH_LIST_GROW(symbols->list) ? gh_intern(&symbols->names, &wanted, sizeof wanted) : 0;
    if (!number)
        gh_ptx_lack_memory(r);
    if (number > symbols->list.count)
        symbols->list.items[symbols->list.count++] = (ptx_symbol){.kind = SYMBOL_OPAQUE};
    return &symbols->list.items[number - 1];
}

ptx_symbol *gh_ptx_look_up(const ptx_symbols *symbols, uint32_t scope, ptx_token name)
{
    key wanted = key_of(scope, name);
    uint32_t number = gh_intern_find(&symbols->names, &wanted, sizeof wanted);
    return number ? &symbols->list.items[number - 1] : NULL;
}

void gh_ptx_symbols_clear(ptx_symbols *symbols)
{
    gh_intern_clear(&symbols->names);
    free(symbols->list.items);
    *symbols = (ptx_symbols){0};
}

static bool equals(const char *name, const char *text, size_t length)
{
    return strncmp(name, text, length) == 0 && !name[length];
}

ptx_type gh_ptx_type_named(const char *text, size_t length)
{
    for (int type = 1; type < TYPE_COUNT; type++)
        if (equals(gh_ptx_types[type].name, text, length))
            return type;
    return NO_TYPE;
}

ptx_space gh_ptx_space_named(const char *text, size_t length)
{
    static const char *const names[] = {"", "global", "shared", "local", "const", "param"};
    const char *colon = memchr(text, ':', length);
    for (ptx_space space = SPACE_GLOBAL; space <= SPACE_PARAM; space++)
        if (equals(names[space], text, colon ? (size_t)(colon - text) : length))
            return space;
    return SPACE_GENERIC;
}

ptx_symbol gh_ptx_take_variable_type(ptx_reader *r, ptx_space space)
{
    ptx_symbol symbol = {.kind = SYMBOL_VARIABLE, .variable = {.space = space, .size_bytes = 1}};
    bool is_pointer = false; /* What follows .ptr is about its target. */
    while (r->token.kind == TOKEN_DIRECTIVE) {
        ptx_token word = gh_ptx_take(r);
        ptx_type type = gh_ptx_type_named(word.text + 1, word.length - 1);
        if (type) {
            symbol.type = type;
        } else if (gh_ptx_is(word, ".align")) {
            uint64_t alignment = gh_ptx_take_count(r, MAX_ALIGNMENT, "an alignment");
            if (alignment & (alignment - 1))
                gh_ptx_reject(r, "an alignment must be a power of two");
            symbol.alignment = is_pointer ? symbol.alignment : alignment;
        } else if (gh_ptx_is(word, ".v2") || gh_ptx_is(word, ".v4")) {
            symbol.variable.size_bytes = word.text[2] - '0';
        } else if (gh_ptx_is(word, ".attribute")) {
            gh_ptx_skip_past(r, ")");
        } else if (gh_ptx_is(word, ".ptr") || is_pointer) {
            is_pointer = true;
        } else { /* Such as .texref. Using it is refused. */
            symbol.kind = SYMBOL_OPAQUE;
            symbol.type = TYPE_b64;
        }
    }
    if (!symbol.type)
        gh_ptx_reject(r, "expected a type before '%.*s'", SHOWN(r->token));
    symbol.variable.size_bytes *= (bits_of(symbol.type) + 7) / 8;
    symbol.alignment = symbol.alignment ? symbol.alignment : symbol.variable.size_bytes;
    return symbol;
}

/* The last part of a mangled name, such as "tile" of _ZZ9transposePfE4tile or of _ZZ1kvE4tile_0. */
static ptx_token source_name(ptx_token name)
{
    for (uint32_t at = name.length; strncmp(name.text, "_Z", 2) == 0 && at-- > 2 && name.length - at < 256;) {
        char *start;
        if (name.text[at] < '1' || name.text[at] > '9')
            continue;
        uint64_t length = strtoull(name.text + at, &start, 10), room = name.text + name.length - start;
        uint64_t rest = room - length;
        if (length <= room &&
            (rest == 0 || (rest == 1 && start[length] == 'E') || (rest == 2 && start[length] == '_')))
            return (ptx_token){.text = start, .length = (uint32_t)length};
    }
    return name;
}

void gh_ptx_take_dimensions(ptx_reader *r, ptx_symbol *symbol, ptx_token name)
{
    ptx_token shown = source_name(name);
    symbol->variable.name = gh_ptx_copy_text(r, shown.text, shown.length);
    while (gh_ptx_accept(r, "[")) {
        symbol->variable.size_bytes *=
            gh_ptx_is(r->token, "]") ? 0 : gh_ptx_take_count(r, GH_PTX_MAX_VARIABLE_BYTES, "an array's size");
        if (symbol->variable.size_bytes > GH_PTX_MAX_VARIABLE_BYTES)
            gh_ptx_reject(r, "'%.*s' has more than %d bytes", SHOWN(shown), GH_PTX_MAX_VARIABLE_BYTES);
        gh_ptx_expect(r, "]");
    }
}
