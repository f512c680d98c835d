/* The memory of global and constant variables, which lasts as long as their module. */
#include "device/ptx/reader.h"

uint64_t gh_ptx_function_address(const gh_ptx_module *module, const ptx_symbol *function)
{
    return FUNCTION_WINDOW + (uint64_t)(function - module->symbols.list.items);
}

/* Returns the most values that it can hold. */
static uint64_t skip_initialiser(ptx_reader *r)
{
    uint64_t count = 1;
    for (size_t depth = 0; depth > 0 || !(gh_ptx_is(r->token, ";") || gh_ptx_is(r->token, ","));) {
        ptx_token token = gh_ptx_take(r);
        depth += gh_ptx_is(token, "{") - gh_ptx_is(token, "}");
        count += gh_ptx_is(token, ",");
    }
    return count;
}

void gh_ptx_place_variable(ptx_reader *r, ptx_symbol *symbol)
{
    ptx_variable *variable = &symbol->variable;
    if (gh_ptx_accept(r, "=")) {
        symbol->text = r->token;
        uint64_t count = skip_initialiser(r);
        if (variable->size_bytes == 0)
            variable->size_bytes = count * bits_of(symbol->type) / 8;
    }
    r->module->variable_bytes +=
        variable->size_bytes > symbol->alignment ? variable->size_bytes : symbol->alignment;
    if (r->module->variable_bytes > GH_PTX_MAX_VARIABLE_BYTES)
        gh_ptx_reject(r, "its variables have more than %d bytes", GH_PTX_MAX_VARIABLE_BYTES);
    uint64_t alignment = symbol->alignment > 32 ? symbol->alignment : 32; /* so that sectors count the same */
    uintptr_t start = (uintptr_t)gh_ptx_allocate(r, variable->size_bytes + alignment);
    variable->address = start + -start % alignment;
    APPEND(r, r->module->variables, *variable);
}

/* NAME, generic(NAME), and either with a displacement. */
static uint64_t take_address(ptx_reader *r)
{
    bool is_generic = gh_ptx_accept(r, "generic");
    if (is_generic)
        gh_ptx_expect(r, "(");
    ptx_token name = gh_ptx_take_word(r);
    ptx_symbol *symbol = gh_ptx_look_up(&r->module->symbols, 0, name);
    if (!symbol)
        gh_ptx_reject(r, "'%.*s' is not declared", SHOWN(name));
    if (is_generic)
        gh_ptx_expect(r, ")");
    symbol->is_address_taken = true;
    uint64_t address = symbol->kind == SYMBOL_FUNCTION ? gh_ptx_function_address(r->module, symbol)
                                                       : symbol->variable.address;
    return address + gh_ptx_take_displacement(r);
}

static uint64_t take_value(ptx_reader *r, ptx_type type)
{
    if (r->token.kind == TOKEN_WORD)
        return take_address(r);
    uint64_t value = gh_ptx_take_literal_as(r, type);
    if (value && gh_ptx_accept(r, "(")) { /* It was a mask, which picks one byte of an address. */
        value = (take_address(r) & value) >> __builtin_ctzll(value);
        gh_ptx_expect(r, ")");
    }
    return value;
}

void gh_ptx_initialise_variable(ptx_reader *r, const ptx_symbol *symbol)
{
    if (!symbol->text.text)
        return;
    ptx_token resumed = r->token;
    r->token = symbol->text;
    char *memory = (char *)(uintptr_t)symbol->variable.address; // NOLINT(performance-no-int-to-ptr)
    size_t depth = 0, filled = 0, size_bytes = (bits_of(symbol->type) + 7) / 8;
    do {
        while (gh_ptx_accept(r, "{"))
            depth++;
        if (depth > 1)
            gh_ptx_refuse(r, "an initialiser with several dimensions");
        if (!gh_ptx_is(r->token, "}")) {
            unsigned __int128 value = take_value(r, symbol->type);
            if (filled + size_bytes > symbol->variable.size_bytes)
                gh_ptx_reject(r, "'%s' has more initial values than elements", symbol->variable.name);
            memcpy(memory + filled, &value, size_bytes);
            filled += size_bytes;
        }
    } while (depth > 0 && gh_ptx_accept(r, ","));
    if (depth > 0)
        gh_ptx_expect(r, "}");
    r->token = resumed;
}

bool gh_ptx_variable_find(const gh_ptx_module *module, const char *symbol, void **memory, size_t *size_bytes)
{
    const ptx_symbol *found =
        gh_ptx_look_up(&module->symbols, 0, (ptx_token){.text = symbol, .length = strlen(symbol)});
    if (!found || found->kind != SYMBOL_VARIABLE || found->variable.space == SPACE_SHARED)
        return false;
    *memory = (void *)(uintptr_t)found->variable.address; // NOLINT(performance-no-int-to-ptr)
    *size_bytes = found->variable.size_bytes;
    return true;
}
