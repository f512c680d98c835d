/* Reads one function: its parameters, declarations, scopes and labels. */
#include "device/ptx/decoder.h"

static uint64_t reserve(ptx_decoder *d, uint32_t *used_bytes, const ptx_symbol *symbol, int most_bytes,
                        const char *what)
{
    uint64_t start = *used_bytes + -(uint64_t)*used_bytes % symbol->alignment;
    if (start + symbol->variable.size_bytes > (uint64_t)most_bytes)
        gh_ptx_reject(&d->r, "there are more than %d bytes of %s", most_bytes, what);
    *used_bytes = (uint32_t)(start + symbol->variable.size_bytes);
    return start;
}

static void place(ptx_decoder *d, ptx_symbol *symbol, bool is_kernels_parameter)
{
    ptx_variable *variable = &symbol->variable;
    if (is_kernels_parameter) {
        gh_ptx_kernel *kernel = d->kernel;
        variable->address =
            reserve(d, &kernel->parameter_bytes, symbol, GH_PTX_MAX_PARAMETER_BYTES, "parameters");
        APPEND(&d->r, kernel->parameters, ((ptx_parameter){variable->address, variable->size_bytes}));
    } else if (variable->space == SPACE_LOCAL || variable->space == SPACE_PARAM) {
        variable->space = SPACE_LOCAL; /* Each thread has its own arguments for a call. */
        variable->address =
            reserve(d, &d->function.local_bytes, symbol, GH_PTX_MAX_LOCAL_BYTES, "local memory");
    } else if (variable->space != SPACE_SHARED) {
        gh_ptx_place_variable(&d->r, symbol);
        gh_ptx_initialise_variable(&d->r, symbol);
    }
}

/* A register has SPACE_GENERIC. */
static ptx_symbol take_declaration_start(ptx_reader *r)
{
    bool is_external = gh_ptx_accept(r, ".extern");
    ptx_token word = gh_ptx_take(r);
    ptx_space space = gh_ptx_space_named(word.text + 1, word.length - 1);
    if (word.kind != TOKEN_DIRECTIVE || (!space && !gh_ptx_is(word, ".reg")))
        gh_ptx_reject(r, "no declaration starts with '%.*s'", SHOWN(word));
    ptx_token type = r->token;
    ptx_symbol symbol = gh_ptx_take_variable_type(r, space);
    if (symbol.kind == SYMBOL_OPAQUE || (!space && symbol.variable.size_bytes * 8 > bits_of(symbol.type) + 7))
        gh_ptx_refuse(r, "a %.*s of type %.*s", SHOWN(word), SHOWN(type));
    symbol.kind = space ? SYMBOL_VARIABLE : SYMBOL_REGISTER;
    symbol.variable.size_bytes *= !is_external;
    return symbol;
}

static ptx_token take_declared_name(ptx_decoder *d, ptx_symbol symbol, bool is_kernels_parameter)
{
    ptx_reader *r = &d->r;
    ptx_token name = gh_ptx_take_word(r);
    if (is_kernels_parameter && symbol.variable.space != SPACE_PARAM)
        gh_ptx_reject(r, "a kernel's parameter must be a .param");
    if (symbol.kind == SYMBOL_VARIABLE) {
        gh_ptx_take_dimensions(r, &symbol, name);
        place(d, &symbol, is_kernels_parameter);
    } else if (gh_ptx_accept(r, "<")) {
        symbol.count = (uint32_t)gh_ptx_take_count(r, UINT32_MAX, "the number of registers");
        gh_ptx_expect(r, ">");
    }
    /* %r<9> and %r are different names, so the first is kept apart under its scope's complement. */
    *gh_ptx_declare(r, &d->symbols, symbol.count ? ~d->scope : d->scope, name) = symbol;
    return name;
}

/* A function's go to d->operands. */
static uint32_t read_parameters(ptx_decoder *d)
{
    ptx_reader *r = &d->r;
    uint32_t count = 0;
    if (!gh_ptx_accept(r, "(") || gh_ptx_accept(r, ")"))
        return 0;
    do {
        ptx_token name = take_declared_name(d, take_declaration_start(r), d->is_in_kernel);
        if (!d->is_in_kernel) {
            ptx_operand parameter = gh_ptx_passed(d, name);
            APPEND(r, d->operands, parameter);
            count++;
        }
    } while (gh_ptx_accept(r, ","));
    gh_ptx_expect(r, ")");
    return count;
}

static void read_block_shape(ptx_reader *r, uint32_t shape[3])
{
    shape[1] = shape[2] = 1;
    for (int axis = 0; axis < 3 && (axis == 0 || gh_ptx_accept(r, ",")); axis++)
        shape[axis] = (uint32_t)gh_ptx_take_count(r, 1 << 20, "a block's size");
}

static void read_heading(ptx_decoder *d)
{
    ptx_reader *r = &d->r;
    d->function.result_count = read_parameters(d);
    gh_ptx_take_word(r);
    d->function.argument_count = read_parameters(d);
    while (!gh_ptx_accept(r, "{")) {
        uint32_t most[3];
        if (d->is_in_kernel && gh_ptx_accept(r, ".maxntid")) {
            read_block_shape(r, most);
            d->kernel->max_threads = (uint64_t)most[0] * most[1] * most[2];
        } else if (d->is_in_kernel && gh_ptx_accept(r, ".reqntid")) {
            read_block_shape(r, d->kernel->required_threads);
        } else {
            gh_ptx_take(r); /* The others only guide ptxas. */
        }
    }
}

/* What follows "NAME:" decides what the name is. */
static void read_label(ptx_decoder *d, ptx_token name)
{
    ptx_reader *r = &d->r;
    ptx_symbol symbol = {.kind = SYMBOL_LABEL, .position = (uint32_t)d->kernel->code.count};
    if (gh_ptx_accept(r, ".branchtargets")) {
        symbol = (ptx_symbol){.kind = SYMBOL_TARGETS, .position = (uint32_t)d->listed_targets.count};
        do {
            ptx_token target = gh_ptx_take_word(r);
            gh_ptx_count_name(r);
            APPEND(r, d->listed_targets, target);
            symbol.count++;
        } while (gh_ptx_accept(r, ","));
        gh_ptx_expect(r, ";");
    } else if (gh_ptx_accept(r, ".callprototype") || gh_ptx_accept(r, ".calltargets")) {
        symbol.kind = SYMBOL_OPAQUE;
        gh_ptx_skip_past(r, ";");
    }
    if (gh_ptx_look_up(&d->symbols, d->scope, name))
        gh_ptx_reject(r, "'%.*s' is declared twice", SHOWN(name));
    *gh_ptx_declare(r, &d->symbols, d->scope, name) = symbol;
}

static void read_statement(ptx_decoder *d)
{
    ptx_reader *r = &d->r;
    ptx_token first = r->token;
    if (gh_ptx_accept(r, ".loc")) {
        gh_ptx_read_location(d);
    } else if (gh_ptx_accept(r, ".pragma") || gh_ptx_is(first, ";")) {
        gh_ptx_skip_past(r, ";");
    } else if (first.kind == TOKEN_DIRECTIVE) {
        ptx_symbol common = take_declaration_start(r);
        do
            take_declared_name(d, common, false);
        while (gh_ptx_accept(r, ","));
        gh_ptx_expect(r, ";");
    } else if (gh_ptx_take(r).kind == TOKEN_WORD && gh_ptx_accept(r, ":")) {
        read_label(d, first);
    } else {
        r->token = first;
        gh_ptx_read_instruction(d);
    }
}

static void read_statements(ptx_decoder *d)
{
    ptx_reader *r = &d->r;
    for (int depth = 1; depth > 0;) {
        if (gh_ptx_accept(r, "{")) {
            if (++depth > GH_PTX_MAX_NESTING)
                gh_ptx_reject(r, "scopes are nested more than %d deep", GH_PTX_MAX_NESTING);
            gh_ptx_count_name(r);
            APPEND(r, d->parent_scopes, d->scope);
            d->scope = (uint32_t)d->parent_scopes.count - 1;
        } else if (gh_ptx_accept(r, "}")) {
            d->scope = d->parent_scopes.items[d->scope];
            depth--;
        } else {
            read_statement(d);
        }
    }
}

static void resolve_labels(ptx_decoder *d)
{
    for (size_t at = 0; at < d->label_uses.count; at++) {
        const ptx_label_use *use = &d->label_uses.items[at];
        const ptx_symbol *label = gh_ptx_find(d, use->scope, use->name);
        if (!label || label->kind != SYMBOL_LABEL) {
            d->r.token = use->name;
            d->r.source = (gh_ptx_line){0};
            gh_ptx_reject(&d->r, "there is no label '%.*s'", SHOWN(use->name));
        }
        d->operands.items[use->operand].displacement = label->position;
    }
}

/* Moves the operands to where they will stay. */
static void link_operands(ptx_decoder *d)
{
    size_t size_bytes = d->operands.count * sizeof(ptx_operand);
    /* The zeros after them are what a handler would see of an operand that is not there. */
    ptx_operand *kept = gh_ptx_allocate(&d->r, size_bytes + 2 * sizeof(ptx_operand) * MAX_GROUPS);
    if (size_bytes)
        memcpy(kept, d->operands.items, size_bytes);
    d->function.parameters = kept;
    for (size_t at = 0; at < d->first_operands.count; at++) {
        ptx_instruction *i = &d->kernel->code.items[d->function.first + at];
        i->operands = kept + d->first_operands.items[at];
        if (i->role == ROLE_BRANCH)
            i->target = (uint32_t)group_at(i, i->group_count - 1)->displacement;
    }
}

void gh_ptx_read_function(ptx_decoder *d, const char *end)
{
    ptx_reader *r = &d->r;
    APPEND(r, d->parent_scopes, 0);
    read_heading(d);
    read_statements(d);
    if (r->token.text != end)
        gh_ptx_reject(r, "the braces of a function do not match");
    /* Running off the end is a return. */
    r->token = (ptx_token){TOKEN_WORD, "ret;", strlen("ret"), r->token.line};
    gh_ptx_read_instruction(d);
    d->function.end = (uint32_t)d->kernel->code.count;
    resolve_labels(d);
    link_operands(d);
}
