/* Reads operands, and gives registers, constants and shared variables their places. */
#include "device/ptx/decoder.h"
#include "device/ptx/special.h"

ptx_symbol *gh_ptx_find(ptx_decoder *d, uint32_t scope, ptx_token name)
{
    ptx_token stem = name;
    while (stem.length > 1 && stem.text[stem.length - 1] >= '0' && stem.text[stem.length - 1] <= '9')
        stem.length--;
    for (;; scope = d->parent_scopes.items[scope]) {
        ptx_symbol *symbol = stem.length < name.length ? gh_ptx_look_up(&d->symbols, ~scope, stem) : NULL;
        if (!symbol || strtoull(name.text + stem.length, NULL, 10) >= symbol->count)
            symbol = gh_ptx_look_up(&d->symbols, scope, name);
        if (symbol || scope == 0)
            return symbol ? symbol : gh_ptx_look_up(&d->r.module->symbols, 0, name);
    }
}

static uint8_t width_of(ptx_type type)
{
    return type == TYPE_pred ? 0 : bits_of(type) > 32 ? 8 : 4;
}

static uint32_t new_slot(ptx_decoder *d, uint32_t size_bytes)
{
    d->function.register_bytes += size_bytes;
    if (d->function.register_bytes > GH_PTX_MAX_REGISTER_BYTES)
        gh_ptx_reject(&d->r, "a warp's registers take more than %d bytes", GH_PTX_MAX_REGISTER_BYTES);
    return d->function.register_bytes - size_bytes;
}

/* Registers lie in the order of their first use, which keeps those of one stretch of code together. */
static uint32_t slot_of(ptx_decoder *d, const ptx_symbol *symbol, ptx_token name, unsigned half)
{
    uint32_t digits = name.length;
    while (symbol->count && digits > 0 && name.text[digits - 1] >= '0' && name.text[digits - 1] <= '9')
        digits--;
    uint64_t index = symbol->count ? strtoull(name.text + digits, NULL, 10) : 0;
    uint8_t width = width_of(symbol->type);
    uint64_t *slot = gh_ptx_map_at(d, &d->register_slots, (uint64_t)(symbol - d->symbols.list.items),
                                   index << 8 | width | half);
    if (!*slot && width) {
        *slot = new_slot(d, width * LANES);
    } else if (!*slot) {
        if (d->next_predicate_slot % 128 == 0)
            d->next_predicate_slot = new_slot(d, 128);
        *slot = d->next_predicate_slot;
        d->next_predicate_slot += sizeof(uint32_t);
    }
    return (uint32_t)*slot;
}

static ptx_operand register_named(ptx_decoder *d, const ptx_symbol *symbol, ptx_token name, ptx_type type)
{
    uint8_t width = width_of(symbol->type);
    if (symbol->type == TYPE_b128)
        gh_ptx_reject(&d->r, "%.*s has 128 bits, which only mov, ld, st and atom take", SHOWN(name));
    if (type && ((type == TYPE_pred) != (width == 0) || bits_of(symbol->type) < bits_of(type)))
        gh_ptx_reject(&d->r, "%.*s is a .%s, where a .%s is needed", SHOWN(name),
                      gh_ptx_types[symbol->type].name, gh_ptx_types[type].name);
    return (ptx_operand){
        .offset = slot_of(d, symbol, name, 0), .width = width, .type = type ? type : symbol->type};
}

ptx_operand gh_ptx_constant(ptx_decoder *d, uint64_t value, ptx_type type)
{
    uint8_t width = width_of(type);
    uint64_t repeated = width == 8   ? value
                        : width == 4 ? (value & UINT32_MAX) * 0x100000001
                        : value      ? UINT64_MAX
                                     : 0;
    uint64_t *end = gh_ptx_map_at(d, &d->constant_slots, repeated, 0);
    for (int lane = 0; !*end && lane < LANES; lane++)
        APPEND(&d->r, d->constants, repeated);
    if (d->constants.count / LANES > GH_PTX_MAX_CONSTANTS)
        gh_ptx_reject(&d->r, "the kernel has more than %d different constants", GH_PTX_MAX_CONSTANTS);
    *end = *end ? *end : d->constants.count;
    return (ptx_operand){.offset = (uint32_t)((*end - LANES) * sizeof repeated),
                         .bank = BANK_CONSTANTS,
                         .width = width,
                         .type = type};
}

/* Its number in the kernel, from 1. A shared variable gets its place at its first use. */
static uint32_t use_variable(ptx_decoder *d, const ptx_symbol *symbol)
{
    gh_ptx_kernel *kernel = d->kernel;
    ptx_variable variable = symbol->variable;
    uint64_t *number = gh_ptx_map_at(d, &d->variable_numbers, (uintptr_t)variable.name, 0);
    if (*number)
        return (uint32_t)*number;
    if (variable.space == SPACE_SHARED && variable.size_bytes == 0) {
        variable.address = DYNAMIC_SHARED_START;
    } else if (variable.space == SPACE_SHARED) {
        variable.address = STATIC_SHARED_START + kernel->static_shared_bytes;
        variable.address += -variable.address % symbol->alignment;
        uint64_t size_bytes = variable.address + variable.size_bytes - STATIC_SHARED_START;
        if (size_bytes > GH_PTX_MAX_SHARED_BYTES)
            gh_ptx_reject(&d->r, "there are more than %d bytes of shared memory", GH_PTX_MAX_SHARED_BYTES);
        kernel->static_shared_bytes = (uint32_t)size_bytes;
    }
    APPEND(&d->r, kernel->variables, variable);
    *number = kernel->variables.count;
    return (uint32_t)*number;
}

static ptx_operand special_register(ptx_decoder *d, int number, ptx_type type)
{
    d->kernel->special_registers |= UINT64_C(1) << number;
    return (ptx_operand){.offset = number * SPECIAL_SLOT_BYTES,
                         .bank = BANK_SPECIAL,
                         .width = number < FIRST_WIDE_SPECIAL ? 4 : 8,
                         .type = type};
}

/* The address of a local variable or a parameter is a register with a displacement. */
static ptx_operand variable_address(ptx_decoder *d, const ptx_symbol *symbol, uint64_t displacement,
                                    ptx_type type)
{
    ptx_operand operand = {.offset = SLOT_LOCAL_BASE, .width = 8, .type = type};
    if (symbol->variable.space == SPACE_PARAM) {
        operand = special_register(d, SPECIAL_PARAMETERS, type);
    } else if (symbol->variable.space != SPACE_LOCAL) {
        uint32_t number = use_variable(d, symbol);
        operand = gh_ptx_constant(d, d->kernel->variables.items[number - 1].address + displacement, type);
        operand.variable = number;
        return operand;
    }
    operand.displacement = (int64_t)(symbol->variable.address + displacement);
    return operand;
}

/* For a name that is not declared, and that PTX may yet give a meaning. */
static void refuse_if_valid(ptx_reader *r, ptx_token name)
{
    static const char *const specials[] = {"cluster",       "%pm",    "%envreg",       "%clock_hi",
                                           "%globaltimer_", "_smem_", "%current_graph"};
    for (size_t at = 0; name.text[0] == '%' && at < sizeof specials / sizeof *specials; at++)
        if (memmem(name.text, name.length, specials[at], strlen(specials[at])))
            gh_ptx_refuse(r, "%.*s", SHOWN(name));
    if (memmem(name.text, name.length, ".b", 2) || memmem(name.text, name.length, ".h", 2))
        gh_ptx_refuse(r, "the part of a register %.*s", SHOWN(name));
}

static const ptx_symbol *declared(ptx_decoder *d, ptx_token name)
{
    const ptx_symbol *symbol = gh_ptx_find(d, d->scope, name);
    if (!symbol) {
        refuse_if_valid(&d->r, name);
        gh_ptx_reject(&d->r, "'%.*s' is not declared", SHOWN(name));
    }
    if (symbol->kind == SYMBOL_OPAQUE)
        gh_ptx_refuse(&d->r, "'%.*s', which is a texture or a variable of another module,", SHOWN(name));
    return symbol;
}

ptx_operand gh_ptx_take_source(ptx_decoder *d, ptx_type type)
{
    ptx_reader *r = &d->r;
    bool is_negated = gh_ptx_accept(r, "!");
    ptx_operand operand;
    if (r->token.kind != TOKEN_WORD || gh_ptx_is(r->token, "WARP_SZ")) {
        type = type ? type : TYPE_b32;
        operand = gh_ptx_constant(d, gh_ptx_take_literal_as(r, type), type);
    } else if (r->token.text[0] == '%' && !gh_ptx_find(d, d->scope, r->token)) {
        int number = gh_ptx_special_named(r->token.text, r->token.length);
        if (number < 0)
            refuse_if_valid(r, r->token);
        if (number < 0 || type == TYPE_pred)
            gh_ptx_reject(r, "'%.*s' is not declared", SHOWN(r->token));
        gh_ptx_take(r);
        operand = special_register(d, number, type);
    } else {
        ptx_token name = gh_ptx_take(r);
        const ptx_symbol *symbol = declared(d, name);
        if (symbol->kind == SYMBOL_REGISTER) {
            operand = register_named(d, symbol, name, type);
        } else if (symbol->kind == SYMBOL_VARIABLE && type != TYPE_pred) {
            operand = variable_address(d, symbol, gh_ptx_take_displacement(r), type);
        } else if (symbol->kind == SYMBOL_FUNCTION) {
            if (symbol->text.text && !symbol->is_kernel)
                gh_ptx_need_function(d, symbol);
            operand = gh_ptx_constant(d, gh_ptx_function_address(r->module, symbol), type);
        } else {
            gh_ptx_reject(r, "'%.*s' has no value", SHOWN(name));
        }
    }
    if (is_negated && operand.width)
        gh_ptx_reject(r, "only a predicate can be negated");
    operand.is_negated = is_negated;
    return operand;
}

ptx_operand gh_ptx_take_destination(ptx_decoder *d, ptx_type type)
{
    ptx_token name = gh_ptx_take_word(&d->r);
    ptx_operand operand = {.offset = SLOT_SINK, .width = width_of(type), .type = type};
    if (!gh_ptx_is(name, "_")) {
        const ptx_symbol *symbol = declared(d, name);
        if (symbol->kind != SYMBOL_REGISTER)
            gh_ptx_reject(&d->r, "'%.*s' is no register", SHOWN(name));
        operand = register_named(d, symbol, name, type);
    }
    operand.is_written = true;
    return operand;
}

ptx_operand gh_ptx_half_of(ptx_decoder *d, ptx_token name, unsigned half, bool is_written)
{
    const ptx_symbol *symbol = declared(d, name);
    if (symbol->kind != SYMBOL_REGISTER || symbol->type != TYPE_b128)
        gh_ptx_reject(&d->r, "'%.*s' is no register of 128 bits", SHOWN(name));
    return (ptx_operand){
        .offset = slot_of(d, symbol, name, half), .width = 8, .type = TYPE_b64, .is_written = is_written};
}

ptx_operand gh_ptx_take_address(ptx_decoder *d, uint8_t *space)
{
    ptx_reader *r = &d->r;
    gh_ptx_expect(r, "[");
    const ptx_symbol *symbol = r->token.kind == TOKEN_WORD ? declared(d, r->token) : NULL;
    if (symbol && symbol->kind == SYMBOL_VARIABLE)
        *space = symbol->variable.space;
    ptx_operand operand =
        gh_ptx_take_source(d, symbol && symbol->kind == SYMBOL_REGISTER ? NO_TYPE : TYPE_u64);
    if (!operand.width)
        gh_ptx_reject(r, "a predicate is no address");
    operand.displacement = (int64_t)((uint64_t)operand.displacement + gh_ptx_take_displacement(r));
    operand.is_address = true;
    operand.number = d->kernel->address_count++;
    gh_ptx_expect(r, "]");
    return operand;
}

ptx_operand gh_ptx_passed(ptx_decoder *d, ptx_token name)
{
    const ptx_symbol *symbol = declared(d, name);
    if (symbol->kind == SYMBOL_REGISTER)
        return register_named(d, symbol, name, NO_TYPE);
    if (symbol->kind != SYMBOL_VARIABLE || symbol->variable.space != SPACE_LOCAL ||
        !symbol->variable.size_bytes)
        gh_ptx_reject(&d->r, "a call cannot pass '%.*s'", SHOWN(name));
    ptx_operand operand = variable_address(d, symbol, 0, TYPE_u64);
    operand.number = (uint32_t)symbol->variable.size_bytes;
    return operand;
}
