/* Reads what a module declares. The bodies of its functions wait until a kernel needs them. */
#include "base/status.h"
#include "device/ptx/reader.h"

static void skip_line(ptx_reader *r, uint32_t line)
{
    while (r->token.kind != TOKEN_END && r->token.line == line)
        gh_ptx_take(r);
}

/* Undoes the escapes of a string, which are C's. */
static const char *take_string(ptx_reader *r)
{
    if (r->token.kind != TOKEN_STRING)
        gh_ptx_reject(r, "expected a string before '%.*s'", SHOWN(r->token));
    ptx_token token = gh_ptx_take(r);
    char *text = gh_ptx_allocate(r, token.length), *to = text;
    for (const char *at = token.text + 1, *end = token.text + token.length - 1; at < end; to++) {
        bool is_escaped = *at == '\\' && at + 1 < end;
        at += is_escaped;
        if (is_escaped && end - at >= 3 && strspn(at, "01234567") >= 3) {
            *to = (char)((at[0] - '0') << 6 | (at[1] - '0') << 3 | (at[2] - '0'));
            at += 3;
        } else {
            *to = *at++;
        }
    }
    return text;
}

static void read_file(ptx_reader *r)
{
    gh_ptx_module *module = r->module;
    uint64_t number = gh_ptx_take_count(r, UINT32_MAX, "a file's number");
    const char *path = take_string(r);
    gh_ptx_count_name(r);
    uint32_t index =
        GH_LIST_GROW(module->files) ? gh_intern(&module->file_numbers, &number, sizeof number) : 0;
    if (!index)
        gh_ptx_lack_memory(r);
    if (index > module->files.count)
        module->files.items[module->files.count++] = gh_ptx_file_at(path);
    while (gh_ptx_accept(r, ",")) /* its time and size */
        gh_ptx_take(r);
}

static void read_function(ptx_reader *r, bool is_kernel)
{
    ptx_token heading = r->token;
    if (gh_ptx_accept(r, "("))
        gh_ptx_skip_past(r, ")");
    ptx_symbol *symbol = gh_ptx_declare(r, &r->module->symbols, 0, gh_ptx_take_word(r));
    if (symbol->kind != SYMBOL_FUNCTION)
        *symbol = (ptx_symbol){.kind = SYMBOL_FUNCTION};
    while (!gh_ptx_is(r->token, "{")) {
        if (gh_ptx_accept(r, ".pragma"))
            gh_ptx_skip_past(r, ";");
        else if (gh_ptx_is(gh_ptx_take(r), ";"))
            return;
    }
    symbol->text = heading;
    symbol->is_kernel = is_kernel;
    gh_ptx_skip_block(r);
    symbol->end = r->token.text;
}

static void read_variables(ptx_reader *r, ptx_space space, bool is_external)
{
    ptx_symbol common = gh_ptx_take_variable_type(r, space);
    do {
        ptx_symbol symbol = common;
        ptx_token name = gh_ptx_take_word(r);
        gh_ptx_take_dimensions(r, &symbol, name);
        if (space == SPACE_SHARED)
            symbol.variable.size_bytes *= !is_external;
        else if (is_external || (space != SPACE_GLOBAL && space != SPACE_CONST))
            symbol.kind = SYMBOL_OPAQUE;
        else if (symbol.kind == SYMBOL_VARIABLE)
            gh_ptx_place_variable(r, &symbol);
        if (symbol.kind == SYMBOL_OPAQUE && gh_ptx_accept(r, "=") && gh_ptx_is(r->token, "{"))
            gh_ptx_skip_block(r);
        *gh_ptx_declare(r, &r->module->symbols, 0, name) = symbol;
    } while (gh_ptx_accept(r, ","));
    gh_ptx_expect(r, ";");
}

static void read_declaration(ptx_reader *r)
{
    bool is_external = gh_ptx_accept(r, ".extern");
    (void)(gh_ptx_accept(r, ".visible") || gh_ptx_accept(r, ".weak") || gh_ptx_accept(r, ".common"));
    ptx_token word = r->token;
    ptx_space space = word.kind == TOKEN_DIRECTIVE ? gh_ptx_space_named(word.text + 1, word.length - 1) : 0;
    if (gh_ptx_accept(r, ".version")) {
        gh_ptx_take(r);
    } else if (gh_ptx_accept(r, ".target")) {
        do
            gh_ptx_take_word(r);
        while (gh_ptx_accept(r, ","));
    } else if (gh_ptx_accept(r, ".address_size")) {
        if (!gh_ptx_accept(r, "64"))
            gh_ptx_refuse(r, "code with 32-bit addresses");
    } else if (gh_ptx_accept(r, ".file")) {
        read_file(r);
    } else if (gh_ptx_accept(r, ".loc")) {
        skip_line(r, word.line);
    } else if (gh_ptx_accept(r, ".section")) {
        while (!gh_ptx_is(r->token, "{"))
            gh_ptx_take(r);
        gh_ptx_skip_block(r);
    } else if (gh_ptx_accept(r, ".pragma") || gh_ptx_accept(r, ".alias")) {
        gh_ptx_skip_past(r, ";");
    } else if (gh_ptx_accept(r, ".entry") || gh_ptx_accept(r, ".func")) {
        read_function(r, gh_ptx_is(word, ".entry"));
    } else if (space || gh_ptx_is(word, ".tex")) {
        gh_ptx_take(r);
        read_variables(r, space, is_external);
    } else {
        gh_ptx_reject(r, "no declaration starts with '%.*s'", SHOWN(word));
    }
}

/* A NUL ends the text, so what follows one would be missed. */
static void require_plain_text(ptx_reader *r, size_t size_bytes)
{
    const char *text = r->module->text, *end = text + strlen(text);
    if (memcmp(end, end + 1, size_bytes - (size_t)(end - text)) == 0)
        return;
    for (const char *at = text; at < end; at++)
        r->token.line += *at == '\n';
    gh_ptx_reject(r, "the text has a NUL byte");
}

static gh_status read_module(ptx_reader *r, const char *text, size_t size_bytes, const char *path)
{
    if (setjmp(r->escape))
        return r->status;
    gh_ptx_module *module = r->module;
    module->path = gh_ptx_copy_text(r, path, strlen(path));
    module->text = memcpy(gh_ptx_allocate(r, size_bytes + 1), text, size_bytes);
    r->token = (ptx_token){TOKEN_MARK, module->text, 0, 1};
    require_plain_text(r, size_bytes);
    gh_ptx_take(r);
    while (r->token.kind != TOKEN_END)
        read_declaration(r);
    for (size_t i = 0; i < module->symbols.list.count; i++)
        if (module->symbols.list.items[i].kind == SYMBOL_VARIABLE)
            gh_ptx_initialise_variable(r, &module->symbols.list.items[i]);
    return GH_OK;
}

gh_status gh_ptx_module_read(const char *text, size_t size_bytes, const char *path, gh_ptx_module **out)
{
    *out = NULL;
    if (size_bytes > GH_PTX_MAX_TEXT_BYTES)
        return gh_fail(GH_ERR_FORMAT, "%s has more than %d bytes of PTX", path, GH_PTX_MAX_TEXT_BYTES);
    ptx_reader reader = {.module = calloc(1, sizeof(gh_ptx_module))};
    if (!reader.module)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory to read PTX");
    gh_status status = read_module(&reader, text, size_bytes, path);
    if (status == GH_OK)
        *out = reader.module;
    else
        gh_ptx_module_destroy(reader.module);
    return status;
}

void gh_ptx_module_destroy(gh_ptx_module *module)
{
    if (!module)
        return;
    for (gh_ptx_kernel *kernel = module->kernels; kernel; kernel = kernel->next) {
        free(kernel->code.items);
        free(kernel->functions.items);
        free(kernel->lines.items);
        free(kernel->parameters.items);
        free(kernel->variables.items);
    }
    for (size_t i = 0; i < module->allocations.count; i++)
        free(module->allocations.items[i]);
    gh_ptx_symbols_clear(&module->symbols);
    gh_intern_clear(&module->file_numbers);
    free(module->files.items);
    free(module->variables.items);
    free(module->allocations.items);
    free(module);
}
